// Package pushing_test checks the push consumer through its public API, on whichever broker testbed gives it.
package pushing_test

import (
	"context"
	"flag"
	"log"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// These tests mostly wait, so more of them run at once than there are cores. -parallel still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "12"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// scene is one topic and one group. Its messages are numbered from 0, in their bodies.
type scene struct {
	*testbed.Bed
	t             testing.TB
	topic, group  string
	clientOptions []rocketmq.Option
	cluster       *rmqtest.Cluster // nil unless the test needs faults
	producer      *producer.DefaultProducer
	sent          int
	padding       int // the least size of a body
}

func newScene(t *testing.T, queues int) *scene {
	t.Parallel()
	return sceneOn(t, testbed.Get(t), queues)
}

func sceneOn(t testing.TB, bed *testbed.Bed, queues int) *scene {
	return &scene{Bed: bed, t: t, topic: bed.Topic(t, queues), group: bed.Group(t)}
}

func (s *scene) newClient() *rocketmq.Client {
	if s.cluster != nil {
		return s.cluster.Client(s.clientOptions...)
	}
	return s.Client(s.t, s.clientOptions...)
}

// send stores the next n messages, changed by edit, and returns their numbers.
func (s *scene) send(n int, edit ...func(number int, m *rocketmq.Message)) []int {
	s.t.Helper()
	if s.producer == nil {
		var err error
		s.producer, err = producer.New(s.newClient())
		require.NoError(s.t, err)
	}
	numbers := span(s.sent, s.sent+n)
	s.sent += n
	for chunk := range slices.Chunk(numbers, min(max(n/32, 1), 500)) {
		var batch []*rocketmq.Message
		for _, number := range chunk {
			digits := strconv.Itoa(number)
			m := &rocketmq.Message{Topic: s.topic, Body: []byte(strings.Repeat("0", max(s.padding-len(digits), 0)) + digits)}
			for _, edit := range edit {
				edit(number, m)
			}
			batch = append(batch, m)
		}
		_, err := s.producer.SendBatch(s.Context(s.t), batch)
		require.NoError(s.t, err)
	}
	return numbers
}

// preload is send for a new topic. It waits until the end of each queue shows
// the messages, which Apache's brokers index after they have acknowledged them.
func (s *scene) preload(n int) []int {
	s.t.Helper()
	numbers := s.send(n)
	s.until("the messages to be indexed", func() bool {
		var stats protocol.TopicOffsets
		require.NoError(s.t, protocol.DecodeBody(s.ask(protocol.ReqTopicOffsets, &protocol.TopicRequest{Topic: s.topic}), &stats))
		var stored int64
		for _, q := range stats.Queues {
			stored += q.MaxOffset
		}
		return stored == int64(s.sent)
	})
	return numbers
}

func span(from, to int) []int {
	numbers := make([]int, 0, to-from)
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func numberOf(d *rocketmq.Delivery) int {
	n, err := strconv.Atoi(string(d.Body))
	if err != nil {
		panic(err)
	}
	return n
}

func (s *scene) until(what string, done func() bool) {
	s.t.Helper()
	s.Eventually(s.t, what, done)
}

func (s *scene) committed() int { return int(s.Committed(s.t, s.group, s.topic)) }

// ask sends a request to the first master, as an operator's tool would.
func (s *scene) ask(code int32, header protocol.Header) []byte {
	s.t.Helper()
	response, err := s.Call(s.t, s.Masters(s.t)[0], protocol.NewRequest(code, header, nil))
	require.NoError(s.t, err)
	return response.Body
}

// deadLetters waits for n messages in the group's dead-letter queue.
func (s *scene) deadLetters(n int) []int {
	s.t.Helper()
	reader := &scene{Bed: s.Bed, t: s.t, topic: protocol.DeadLetterTopic(s.group), group: s.Group(s.t), clientOptions: s.clientOptions}
	if s.IsApache() {
		// A topic that the broker makes while others are being created can stay out of the routes.
		s.CreateTopic(s.t, reader.topic, 1)
	}
	var got record[int]
	reader.start(collect(&got))
	s.until("the dead letters", func() bool { return got.len() >= n })
	return got.all()
}

// member is a push consumer on a client of its own.
type member struct {
	*consumer.PushConsumer
	scene  *scene
	client *rocketmq.Client
	events record[rocketmq.Event]
	stop   func() error // returns what Run did
}

// member starts at the first message, unless options say otherwise. It is not yet running.
func (s *scene) member(options ...consumer.PushOption) *member {
	s.t.Helper()
	m := &member{scene: s, client: s.newClient()}
	defaults := []consumer.PushOption{consumer.WithStart(consumer.FromFirst()), consumer.WithEventHandler(m.events.add)}
	var err error
	m.PushConsumer, err = consumer.NewPush(m.client, s.group, append(defaults, options...)...)
	require.NoError(s.t, err)
	return m
}

// start runs a new member that subscribes to the whole topic.
func (s *scene) start(handler consumer.Handler, options ...consumer.PushOption) *member {
	s.t.Helper()
	m := s.member(options...)
	require.NoError(s.t, m.Subscribe(s.topic, rocketmq.All(), handler))
	return m.run()
}

func (m *member) run() *member {
	t := m.scene.t
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- m.Run(ctx) }()
	m.stop = sync.OnceValue(func() error { cancel(); return <-result })
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("member %s\nqueues: %v\ntopics: %+v\nevents: %+v", m.client.ID(), m.Status().Queues, m.Status().Topics, m.events.last(8))
		}
		_ = m.stop() // tests that care have looked
	})
	return m
}

func (m *member) ready() *member {
	t := m.scene.t
	t.Helper()
	require.NoError(t, m.WaitReady(m.scene.Context(t)))
	return m
}

// queues returns the status of the member's queues of the scene's topic.
func (m *member) queues() []consumer.QueueStatus {
	return slices.DeleteFunc(m.Status().Queues, func(q consumer.QueueStatus) bool { return q.Queue.Topic != m.scene.topic })
}

// reads reports whether the member has just n queues, and a position in each.
func (m *member) reads(n int) bool {
	queues := m.queues()
	return len(queues) == n && !slices.ContainsFunc(queues, func(q consumer.QueueStatus) bool {
		return q.Offset < 0 || q.State == consumer.StateReleasing
	})
}

func (m *member) awaitState(state consumer.State) (found consumer.QueueStatus) {
	m.scene.t.Helper()
	m.scene.until("a queue in state "+string(state), func() bool {
		return slices.ContainsFunc(m.queues(), func(q consumer.QueueStatus) bool { found = q; return q.State == state })
	})
	return found
}

func (m *member) eventsOf(kind rocketmq.EventKind) []rocketmq.Event {
	return slices.DeleteFunc(m.events.all(), func(e rocketmq.Event) bool { return e.Kind != kind })
}

func (m *member) awaitEvent(kind rocketmq.EventKind) rocketmq.Event {
	m.scene.t.Helper()
	m.scene.until("the event "+string(kind), func() bool { return len(m.eventsOf(kind)) > 0 })
	return m.eventsOf(kind)[0]
}

// awaitStall waits for a stall to be explained with the given text.
func (m *member) awaitStall(text string) {
	m.scene.t.Helper()
	m.scene.until("a stall that names "+text, func() bool {
		return slices.ContainsFunc(m.eventsOf(consumer.EventStalled), func(e rocketmq.Event) bool { return strings.Contains(e.Detail, text) })
	})
}

// record is a list that goroutines can share.
type record[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *record[T]) add(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
}

func (r *record[T]) len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.items)
}

func (r *record[T]) all() []T { return r.last(r.len()) }

func (r *record[T]) last(n int) []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items[max(len(r.items)-n, 0):])
}

func collect(got *record[int]) consumer.Handler {
	return func(_ context.Context, d *rocketmq.Delivery) error {
		got.add(numberOf(d))
		return nil
	}
}

func sorted(got *record[int]) []int { return slices.Sorted(slices.Values(got.all())) }

// expectOnce waits for as many numbers as are wanted, which must be those.
func (s *scene) expectOnce(got *record[int], want []int) {
	s.t.Helper()
	s.Await(func() bool { return got.len() >= len(want) })
	require.Equal(s.t, want, sorted(got))
}

// expectAll is expectOnce where repeats are allowed.
func (s *scene) expectAll(got *record[int], want []int) {
	s.t.Helper()
	s.Await(func() bool { return got.len() >= len(want) && len(slices.Compact(sorted(got))) >= len(want) })
	require.Equal(s.t, want, slices.Compact(sorted(got)))
}

// gate holds handlers until it is opened, at the latest when the test ends.
type gate struct {
	opened chan struct{}
	open   func()
}

func newGate(t testing.TB) *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) wait() { <-g.opened }
