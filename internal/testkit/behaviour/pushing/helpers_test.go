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
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// These tests mostly wait, so more of them run at once than there are cores. -parallel still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "12"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// scene is a stage whose messages are numbered from 0, in their bodies.
type scene struct {
	*stage.Stage
	sent    int
	padding int // the least size of a body
}

func newScene(t *testing.T, queues int) *scene { return &scene{Stage: stage.New(t, queues)} }

func sceneOn(t testing.TB, bed *testbed.Bed, queues int) *scene {
	return &scene{Stage: stage.On(t, bed, queues)}
}

// newGroup returns a scene in which another group reads the topic.
func (s *scene) newGroup(topic string) *scene {
	return &scene{Stage: &stage.Stage{Bed: s.Bed, T: s.T, Topic: topic, Group: s.Bed.Group(s.T), ClientOptions: s.ClientOptions}}
}

// send stores the next n messages, changed by edit, and returns their numbers.
func (s *scene) send(n int, edit ...func(number int, m *rocketmq.Message)) []int {
	s.T.Helper()
	numbers := span(s.sent, s.sent+n)
	s.sent += n
	for chunk := range slices.Chunk(numbers, min(max(n/32, 1), 500)) {
		var batch []*rocketmq.Message
		for _, number := range chunk {
			digits := strconv.Itoa(number)
			m := &rocketmq.Message{Topic: s.Topic, Body: []byte(strings.Repeat("0", max(s.padding-len(digits), 0)) + digits)}
			for _, edit := range edit {
				edit(number, m)
			}
			batch = append(batch, m)
		}
		_, err := s.Producer().SendBatch(s.Context(s.T), batch)
		require.NoError(s.T, err)
	}
	return numbers
}

// preload is send for a new topic. It waits until the end of each queue shows
// the messages, which Apache's brokers index after they have acknowledged them.
func (s *scene) preload(n int) []int {
	s.T.Helper()
	numbers := s.send(n)
	s.Until("the messages to be indexed", func() bool {
		var stats protocol.TopicOffsets
		require.NoError(s.T, protocol.DecodeBody(s.Operate(protocol.ReqTopicOffsets, &protocol.TopicRequest{Topic: s.Topic}), &stats))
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

// deadLetters waits for n messages in the group's dead-letter queue.
func (s *scene) deadLetters(n int) []int {
	s.T.Helper()
	reader := s.newGroup(protocol.DeadLetterTopic(s.Group))
	if s.IsApache() {
		// A topic that the broker makes while others are being created can stay out of the routes.
		s.CreateTopic(s.T, reader.Topic, 1)
	}
	var got stage.Log[int]
	reader.start(collect(&got))
	s.Until("the dead letters", func() bool { return got.Len() >= n })
	return got.All()
}

// member is a push consumer on a client of its own.
type member struct {
	*consumer.PushConsumer
	scene  *scene
	client *rocketmq.Client
	events stage.Log[rocketmq.Event]
	stop   func() error // returns what Run did
}

// member starts at the first message, unless options say otherwise. It is not yet running.
func (s *scene) member(options ...consumer.PushOption) *member {
	s.T.Helper()
	m := &member{scene: s, client: s.NewClient()}
	defaults := []consumer.PushOption{consumer.WithStart(consumer.FromFirst()), consumer.WithEventHandler(m.events.Add)}
	var err error
	m.PushConsumer, err = consumer.NewPush(m.client, s.Group, append(defaults, options...)...)
	require.NoError(s.T, err)
	return m
}

// start runs a new member that subscribes to the whole topic.
func (s *scene) start(handler consumer.Handler, options ...consumer.PushOption) *member {
	s.T.Helper()
	m := s.member(options...)
	require.NoError(s.T, m.Subscribe(s.Topic, rocketmq.All(), handler))
	return m.run()
}

func (m *member) run() *member {
	t := m.scene.T
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- m.Run(ctx) }()
	m.stop = sync.OnceValue(func() error { cancel(); return <-result })
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("member %s\nqueues: %v\ntopics: %+v\nevents: %+v", m.client.ID(), m.Status().Queues, m.Status().Topics, m.events.Last(8))
		}
		_ = m.stop() // tests that care have looked
	})
	return m
}

func (m *member) ready() *member {
	t := m.scene.T
	t.Helper()
	require.NoError(t, m.WaitReady(m.scene.Context(t)))
	return m
}

// queues returns the status of the member's queues of the scene's topic.
func (m *member) queues() []consumer.QueueStatus {
	return slices.DeleteFunc(m.Status().Queues, func(q consumer.QueueStatus) bool { return q.Queue.Topic != m.scene.Topic })
}

// reads reports whether the member has just n queues, and a position in each.
func (m *member) reads(n int) bool {
	queues := m.queues()
	return len(queues) == n && !slices.ContainsFunc(queues, func(q consumer.QueueStatus) bool {
		return q.Offset < 0 || q.State == consumer.StateReleasing
	})
}

func (m *member) awaitState(state consumer.State) consumer.QueueStatus {
	m.scene.T.Helper()
	return m.scene.AwaitState(func() consumer.Status { return consumer.Status{Queues: m.queues()} }, state)
}

func (m *member) eventsOf(kind rocketmq.EventKind) []rocketmq.Event {
	return slices.DeleteFunc(m.events.All(), func(e rocketmq.Event) bool { return e.Kind != kind })
}

func (m *member) awaitEvent(kind rocketmq.EventKind) rocketmq.Event {
	m.scene.T.Helper()
	m.scene.Until("the event "+string(kind), func() bool { return len(m.eventsOf(kind)) > 0 })
	return m.eventsOf(kind)[0]
}

// awaitStall waits for a stall to be explained with the given text.
func (m *member) awaitStall(text string) {
	m.scene.T.Helper()
	m.scene.Until("a stall that names "+text, func() bool {
		return slices.ContainsFunc(m.eventsOf(consumer.EventStalled), func(e rocketmq.Event) bool { return strings.Contains(e.Detail, text) })
	})
}

func collect(got *stage.Log[int]) consumer.Handler {
	return func(_ context.Context, d *rocketmq.Delivery) error {
		got.Add(numberOf(d))
		return nil
	}
}

func sorted(got *stage.Log[int]) []int { return slices.Sorted(slices.Values(got.All())) }

// expectOnce waits for as many numbers as are wanted, which must be those.
func (s *scene) expectOnce(got *stage.Log[int], want []int) {
	s.T.Helper()
	s.Await(func() bool { return got.Len() >= len(want) })
	require.Equal(s.T, want, sorted(got))
}

// expectAll is expectOnce where repeats are allowed.
func (s *scene) expectAll(got *stage.Log[int], want []int) {
	s.T.Helper()
	s.Await(func() bool { return got.Len() >= len(want) && len(slices.Compact(sorted(got))) >= len(want) })
	require.Equal(s.T, want, slices.Compact(sorted(got)))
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
