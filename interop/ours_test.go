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
	"github.com/rocketmqgo/rocketmq-go/internal/testbed"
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

// member is a running push consumer that records what it gets.
type member struct {
	*consumer.PushConsumer
	stop func() // drains and leaves; the end of the test does so too

	mu         sync.Mutex
	deliveries []*rocketmq.Delivery
}

// join starts a member that reads topic from its first message. handler may be nil.
func (o ours) join(group, topic string, handler consumer.Handler, options ...consumer.PushOption) *member {
	o.t.Helper()
	push, err := consumer.NewPush(o.Client, group, append(options, consumer.WithStart(consumer.FromFirst()))...)
	require.NoError(o.t, err)
	m := &member{PushConsumer: push}
	require.NoError(o.t, push.Subscribe(topic, rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
		m.mu.Lock()
		m.deliveries = append(m.deliveries, d)
		m.mu.Unlock()
		if handler == nil {
			return nil
		}
		return handler(ctx, d)
	}))

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- push.Run(ctx) }()
	m.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(o.t, <-ended)
	})
	o.t.Cleanup(m.stop)
	return m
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
