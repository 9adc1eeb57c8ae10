package interop

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// ours is a client of this SDK on one cluster. Its methods fail the test on any error.
type ours struct {
	*rocketmq.Client
	t   *testing.T
	bed *testbed.Bed
}

func oursOn(t *testing.T, bed *testbed.Bed, options ...rocketmq.Option) ours {
	return ours{Client: bed.Client(t, options...), t: t, bed: bed}
}

func (o ours) producer(options ...producer.Option) *producer.DefaultProducer {
	o.t.Helper()
	p, err := producer.New(o.Client, options...)
	require.NoError(o.t, err)
	return p
}

func (o ours) send(p *producer.DefaultProducer, m rocketmq.Message) producer.Result {
	o.t.Helper()
	result, err := p.Send(o.bed.Context(o.t), &m)
	require.NoError(o.t, err)
	return result
}

// committer runs a transactional producer that commits whatever it is asked about, until the test ends.
func (o ours) committer(group, topic string) *producer.TransactionalProducer {
	o.t.Helper()
	tx, err := producer.NewTransactional(o.Client, group, []string{topic}, func(context.Context, *rocketmq.Delivery) (producer.State, error) {
		return producer.Commit, nil
	})
	require.NoError(o.t, err)
	ended := make(chan error, 1)
	go func() { ended <- tx.Run(o.t.Context()) }()
	o.t.Cleanup(func() { assert.NoError(o.t, <-ended) })
	return tx
}

// member is a running consumer that records what it gets.
type member struct {
	Status func() consumer.Status
	stop   func() // drains and leaves; the end of the test does so too

	mu         sync.Mutex
	deliveries []*rocketmq.Delivery
}

// join starts a member that reads topic from its first message. handler may be nil.
func (o ours) join(group, topic string, handler consumer.Handler, options ...consumer.PushOption) *member {
	o.t.Helper()
	push, err := consumer.NewPush(o.Client, group, append(options, consumer.WithStart(consumer.FromFirst()))...)
	require.NoError(o.t, err)
	return o.listen(push, push.Status, topic, handler)
}

// joinPopping is join for a pop consumer.
func (o ours) joinPopping(group, topic string, handler consumer.Handler) *member {
	o.t.Helper()
	pop, err := consumer.NewPop(o.Client, group, consumer.WithStart(consumer.FromFirst()))
	require.NoError(o.t, err)
	return o.listen(pop, pop.Status, topic, handler)
}

// joinPolling is join for a poller.
func (o ours) joinPolling(group, topic string) *member {
	o.t.Helper()
	poller, err := consumer.NewPoller(o.Client, group, consumer.WithStart(consumer.FromFirst()))
	require.NoError(o.t, err)
	require.NoError(o.t, poller.Subscribe(topic, rocketmq.All()))
	m := &member{Status: poller.Status}
	return o.run(m, func(ctx context.Context) error {
		for d, err := range poller.Messages(ctx) {
			if err == nil {
				m.record(d)
			}
		}
		return poller.Close(context.WithoutCancel(ctx))
	})
}

func (o ours) listen(subscriber consumer.Subscriber, status func() consumer.Status, topic string, handler consumer.Handler) *member {
	o.t.Helper()
	m := &member{Status: status}
	require.NoError(o.t, subscriber.Subscribe(topic, rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
		m.record(d)
		if handler == nil {
			return nil
		}
		return handler(ctx, d)
	}))
	return o.run(m, subscriber.Run)
}

func (o ours) run(m *member, run func(context.Context) error) *member {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	m.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(o.t, <-ended)
	})
	o.t.Cleanup(m.stop)
	return m
}

func (m *member) record(d *rocketmq.Delivery) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.deliveries = append(m.deliveries, d)
}

func (m *member) got() []*rocketmq.Delivery {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clip(m.deliveries)
}

// await returns m's deliveries once there are n or more.
func (o ours) await(m *member, n int) []*rocketmq.Delivery {
	o.t.Helper()
	if !o.bed.Await(func() bool { return len(m.got()) >= n }) {
		o.t.Fatalf("our consumer on %s got %d of %d messages: %+v", o.bed.Kind, len(m.got()), n, m.Status())
	}
	return m.got()
}

// receive reads n messages from the start of topic, in a new group.
func (o ours) receive(topic string, n int) []*rocketmq.Delivery {
	o.t.Helper()
	return o.await(o.join(o.bed.Group(o.t), topic, nil), n)
}

func bodyOf(d *rocketmq.Delivery) string { return string(d.Body) }
