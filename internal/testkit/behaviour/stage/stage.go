// Package stage sets up the tests of consumers: a topic, a group and messages named by their bodies.
package stage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// CollidingTag has the same hash as Tag, so brokers cannot tell the two apart.
const Tag, CollidingTag = "Aa", "BB"

type Stage struct {
	*testbed.Bed
	T             testing.TB
	Topic, Group  string
	ClientOptions []rocketmq.Option
	// Cluster is set by Faulty.
	Cluster *rmqtest.Cluster
	Events  Log[rocketmq.Event]

	producer *producer.DefaultProducer
}

// New makes t parallel and gives it a topic and a group on the broker under test, if that has the features.
func New(t *testing.T, queues int, features ...testbed.Feature) *Stage {
	t.Parallel()
	bed := testbed.Get(t)
	bed.Require(t, features...)
	return On(t, bed, queues)
}

func On(t testing.TB, bed *testbed.Bed, queues int, attributes ...string) *Stage {
	s := &Stage{Bed: bed, T: t, Topic: bed.Topic(t, queues, attributes...), Group: bed.Group(t)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("last events: %+v", s.Events.Last(50))
		}
	})
	return s
}

// Faulty is New on a bundled cluster that the test can break.
func Faulty(t *testing.T, queues int, options ...rmqtest.Option) *Stage {
	t.Parallel()
	cluster := rmqtest.Start(t, options...)
	s := On(t, testbed.At(cluster.NameServer(), testbed.Bundled), queues)
	s.Cluster = cluster
	return s
}

// Expired is Faulty with one queue, of which the group has read 1 message and retention has deleted all 5.
func Expired(t *testing.T) *Stage {
	const logBytes = 1 << 20
	s := Faulty(t, 1, rmqtest.WithSetting("maxCommitLogBytes", strconv.Itoa(logBytes)))
	s.SendTo(s.Queue(0), Names("m", 5)...)
	pull, err := consumer.NewPull(s.NewClient(), s.Group)
	require.NoError(t, err)
	require.NoError(t, errors.Join(pull.UpdateOffset(s.Queue(0), 1), pull.Commit(s.Context(t))))

	filler := make([]byte, logBytes/16)
	_, _ = rand.Read(filler) // It never fails. Random bytes do not compress.
	s.Cluster.Seed("filler", slices.Repeat([]string{string(filler)}, 48)...)
	s.Until("retention", func() bool {
		first, err := pull.MinOffset(s.Context(t), s.Queue(0))
		return err == nil && first == 5
	})
	return s
}

// InNamespace moves the stage to a new topic and group in a namespace.
func (s *Stage) InNamespace(namespace string, queues int) {
	s.Topic, s.Group = testbed.Name(s.T), testbed.Name(s.T)
	s.CreateTopic(s.T, namespace+"%"+s.Topic, queues)
	s.ClientOptions = []rocketmq.Option{rocketmq.WithNamespace(namespace)}
}

// NewClient returns a client whose events go to s.Events.
func (s *Stage) NewClient() *rocketmq.Client {
	options := append(slices.Clip(s.ClientOptions), rocketmq.WithEventHandler(s.Events.Add))
	if s.Cluster != nil {
		return s.Cluster.Client(options...)
	}
	return s.Client(s.T, options...)
}

// NewGRPCClient is NewClient for the cluster's gRPC port.
func (s *Stage) NewGRPCClient() *rocketmq.Client {
	return s.GRPCClient(s.T, append(slices.Clip(s.ClientOptions), rocketmq.WithEventHandler(s.Events.Add))...)
}

// ConfigureGroup replaces the group's settings on every master with the defaults, as changed.
func (s *Stage) ConfigureGroup(change func(*protocol.GroupConfig)) {
	s.T.Helper()
	config := protocol.NewGroupConfig(s.Group)
	change(&config)
	for _, master := range s.Masters(s.T) {
		_, err := s.Call(s.T, master, protocol.NewRequest(protocol.ReqCreateGroup, nil, protocol.EncodeBody(config)))
		require.NoError(s.T, err)
	}
}

// Queue names a queue of the topic on the first broker.
func (s *Stage) Queue(id int) rocketmq.Queue {
	return rocketmq.Queue{Topic: s.Topic, Broker: "broker-a", ID: id}
}

func (s *Stage) Producer() *producer.DefaultProducer {
	if s.producer == nil {
		var err error
		s.producer, err = producer.New(s.NewClient())
		require.NoError(s.T, err)
	}
	return s.producer
}

// Send stores one message per body, spread over the queues.
func (s *Stage) Send(bodies ...string) {
	s.T.Helper()
	for _, body := range bodies {
		s.SendMessage(rocketmq.Message{Body: []byte(body)})
	}
}

// SendTo stores the bodies in one queue, in order.
func (s *Stage) SendTo(q rocketmq.Queue, bodies ...string) {
	s.T.Helper()
	batch := make([]*rocketmq.Message, len(bodies))
	for i, body := range bodies {
		batch[i] = &rocketmq.Message{Topic: s.Topic, Body: []byte(body)}
	}
	_, err := s.Producer().SendBatch(s.Context(s.T), batch, producer.ToQueue(q))
	require.NoError(s.T, err)
}

func (s *Stage) SendMessage(m rocketmq.Message) producer.Result {
	s.T.Helper()
	m.Topic = s.Topic
	result, err := s.Producer().Send(s.Context(s.T), &m)
	require.NoError(s.T, err)
	return result
}

// Backlog stores n messages of 1 KiB, spread over so many queues.
func (s *Stage) Backlog(n, queues int) {
	s.T.Helper()
	const chunk = 500
	bodies := slices.Repeat([]string{strings.Repeat("x", 1024)}, chunk)
	for sent := 0; sent < n; sent += chunk {
		s.SendTo(s.Queue(sent/chunk%queues), bodies[:min(chunk, n-sent)]...)
	}
}

// SendCompressible stores, in queue 0, one tiny message and then n that are far smaller on the wire than their size.
func (s *Stage) SendCompressible(n, size int) {
	s.T.Helper()
	p, err := producer.New(s.NewClient(), producer.WithMaxBodySize(size))
	require.NoError(s.T, err)
	s.SendTo(s.Queue(0), "tiny")
	large := &rocketmq.Message{Topic: s.Topic, Body: make([]byte, size)}
	for range n {
		_, err := p.Send(s.Context(s.T), large, producer.ToQueue(s.Queue(0)))
		require.NoError(s.T, err)
	}
	s.AwaitEnd(s.Queue(0), int64(n+1))
}

// SendUndecodable stores, in queue 0, a record that claims to be compressed and is not.
func (s *Stage) SendUndecodable() {
	s.T.Helper()
	request := protocol.NewRequest(protocol.ReqSendV2, nil, []byte("not zlib"))
	header := protocol.SendRequest{
		ProducerGroup: []byte("stage"), Topic: []byte(s.Topic), DefaultTopic: []byte(protocol.TemplateTopic), DefaultTopicQueues: 1,
		SysFlag: protocol.SysFlagCompressed, BornTime: 1, Properties: protocol.AppendProperty(nil, protocol.PropWait, "true"),
	}
	header.Encode(&request.Fields)
	_, err := s.Call(s.T, s.Masters(s.T)[0], request)
	require.NoError(s.T, err)
}

// AwaitEnd waits for the broker's index, which Apache builds after it has answered the send.
func (s *Stage) AwaitEnd(q rocketmq.Queue, end int64) {
	s.T.Helper()
	pull, err := consumer.NewPull(s.NewClient(), s.Group)
	require.NoError(s.T, err)
	s.Until("the queue's end", func() bool {
		got, err := pull.MaxOffset(s.Context(s.T), q)
		return err == nil && got == end
	})
}

// Until waits for a condition.
func (s *Stage) Until(what string, done func() bool) {
	s.T.Helper()
	s.Eventually(s.T, what, done)
}

// Stored is the sum of the group's offsets on the brokers.
func (s *Stage) Stored() int { return int(s.Committed(s.T, s.Group, s.Topic)) }

// AwaitEvent returns the first event of a kind.
func (s *Stage) AwaitEvent(kind rocketmq.EventKind) (found rocketmq.Event) {
	s.T.Helper()
	s.Until("the event "+string(kind), func() bool {
		return slices.ContainsFunc(s.Events.All(), func(e rocketmq.Event) bool { found = e; return e.Kind == kind })
	})
	return found
}

// AwaitState returns the first queue that status shows in a state.
func (s *Stage) AwaitState(status func() consumer.Status, state consumer.State) (found consumer.QueueStatus) {
	s.T.Helper()
	s.Until("a queue that is "+string(state), func() bool {
		return slices.ContainsFunc(status().Queues, func(q consumer.QueueStatus) bool { found = q; return q.State == state })
	})
	return found
}

// Operate sends a request to the first master, as an operator's tool would.
func (s *Stage) Operate(code int32, header protocol.Header) []byte {
	s.T.Helper()
	reply, err := s.Call(s.T, s.Masters(s.T)[0], protocol.NewRequest(code, header, nil))
	require.NoError(s.T, err)
	return reply.Body
}

// RunningInfo asks the broker about a member, with its stacks.
func (s *Stage) RunningInfo(member string) protocol.RunningInfo {
	s.T.Helper()
	request := &protocol.RunningInfoRequest{Group: s.Group, ClientID: member, Stacks: true}
	info, err := protocol.DecodeRunningInfo(s.Operate(protocol.ReqRunningInfo, request))
	require.NoError(s.T, err)
	return info
}

// DeadLetters waits until the group's dead-letter queue holds n records, and returns what a pull makes of them.
func (s *Stage) DeadLetters(n int) (result consumer.PullResult) {
	s.T.Helper()
	pull, err := consumer.NewPull(s.NewClient(), testbed.Name(s.T))
	require.NoError(s.T, err)
	q := rocketmq.Queue{Topic: protocol.DeadLetterTopic(s.Group), Broker: "broker-a"}
	if s.IsApache() {
		// A topic that the broker makes while others are being created can stay out of the routes.
		s.CreateTopic(s.T, q.Topic, 1)
	}
	s.Until("the dead letters", func() bool {
		result, err = pull.Pull(s.Context(s.T), q, rocketmq.All(), 0, 32)
		return err == nil && result.NextOffset >= int64(n)
	})
	return result
}

// Names returns prefix0, prefix1 and so on.
func Names(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

func Bodies(deliveries []*rocketmq.Delivery) []string {
	bodies := make([]string, len(deliveries))
	for i, d := range deliveries {
		bodies[i] = string(d.Body)
	}
	return bodies
}

// Log is a list that goroutines can share.
type Log[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (l *Log[T]) Add(entry T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry)
}

func (l *Log[T]) All() []T { return l.Last(math.MaxInt) }

// Last returns up to n of the newest entries, oldest first.
func (l *Log[T]) Last(n int) []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries[max(len(l.entries)-n, 0):])
}

func (l *Log[T]) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries)
}
