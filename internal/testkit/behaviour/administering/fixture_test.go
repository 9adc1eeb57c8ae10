package administering

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

type fixture struct {
	*admin.Admin
	t       *testing.T
	bed     *testbed.Bed
	ctx     context.Context
	options []rocketmq.Option
	sender  *producer.DefaultProducer

	producerGroup string
}

func setUp(t *testing.T, options ...rocketmq.Option) *fixture {
	t.Parallel()
	return setUpAlone(t, options...)
}

// setUpAlone is for tests that change an existing topic. Apache's NameServer can miss
// that while the broker creates another topic, since both then carry one data version.
func setUpAlone(t *testing.T, options ...rocketmq.Option) *fixture {
	return setUpOn(t, testbed.Get(t), options...)
}

func setUpOn(t *testing.T, bed *testbed.Bed, options ...rocketmq.Option) *fixture {
	client := bed.Client(t, options...)
	group := testbed.Name(t)
	// The tests count on an even spread, which a detour after a slow send would spoil.
	sender, err := producer.New(client, producer.WithGroup(group), producer.WithoutFaultTolerance())
	require.NoError(t, err)
	return &fixture{Admin: admin.New(client), t: t, bed: bed, ctx: t.Context(), options: options, sender: sender, producerGroup: group}
}

func (f *fixture) topic(queues int) string {
	name := testbed.Name(f.t)
	require.NoError(f.t, f.CreateTopic(f.ctx, name, admin.TopicConfig{WriteQueues: queues}))
	return name
}

func (f *fixture) group() string {
	name := testbed.Name(f.t)
	require.NoError(f.t, f.CreateGroup(f.ctx, name, admin.GroupConfig{}))
	return name
}

// send gives each message its body as a key and a property.
func (f *fixture) send(topic string, bodies ...string) (results []producer.Result) {
	for _, body := range bodies {
		result, err := f.sender.Send(f.ctx, &rocketmq.Message{
			Topic: topic, Tag: "t", Keys: []string{"all", body}, Properties: map[string]string{"body": body}, Body: []byte(body),
		})
		require.NoError(f.t, err)
		results = append(results, result)
	}
	// Apache's brokers index a message shortly after they acknowledge it.
	f.bed.Eventually(f.t, "the messages to be readable", func() bool {
		for _, result := range results {
			if _, err := f.FindByOffset(f.ctx, result.Queue, result.Offset); err != nil {
				return false
			}
		}
		return true
	})
	return results
}

// member is a running consumer that remembers what its handler accepted.
type member struct {
	id   string
	stop func()

	mu      sync.Mutex
	handled []*rocketmq.Delivery
}

type runnable interface {
	Subscribe(topic string, filter rocketmq.Filter, handler consumer.Handler) error
	Run(ctx context.Context) error
	WaitReady(ctx context.Context) error
}

func (f *fixture) push(group, topic string, filter rocketmq.Filter, handler consumer.Handler, options ...consumer.PushOption) *member {
	client := f.bed.Client(f.t, f.options...)
	push, err := consumer.NewPush(client, group, append(options, consumer.WithStart(consumer.FromFirst()), consumer.WithCommitInterval(commitInterval))...)
	require.NoError(f.t, err)
	return f.run(client, push, topic, filter, handler)
}

const commitInterval = 100 * time.Millisecond

func (f *fixture) run(client *rocketmq.Client, c runnable, topic string, filter rocketmq.Filter, handler consumer.Handler) *member {
	m := &member{id: client.ID()}
	require.NoError(f.t, c.Subscribe(topic, filter, func(ctx context.Context, d *rocketmq.Delivery) error {
		if handler != nil {
			if err := handler(ctx, d); err != nil {
				return err
			}
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.handled = append(m.handled, d)
		return nil
	}))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- c.Run(ctx) }()
	m.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(f.t, <-ended)
	})
	f.t.Cleanup(m.stop)
	require.NoError(f.t, c.WaitReady(f.bed.Context(f.t)))
	return m
}

func (m *member) seen() []*rocketmq.Delivery {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.handled)
}

func (f *fixture) await(m *member, n int) []*rocketmq.Delivery {
	f.t.Helper()
	require.True(f.t, f.bed.Await(func() bool { return len(m.seen()) >= n }), "want %d messages", n)
	return m.seen()
}

func (f *fixture) awaitLag(group string, want int64) {
	f.t.Helper()
	var lag admin.Lag
	var err error
	reached := f.bed.Await(func() bool {
		lag, err = f.Lag(f.ctx, group)
		return len(lag.Queues) > 0 && lag.Total == want
	})
	require.True(f.t, reached, "want a lag of %d, and have %+v (%v)", want, lag, err)
}

func (f *fixture) collect(messages iter.Seq2[*rocketmq.Delivery, error]) (all []*rocketmq.Delivery) {
	for d, err := range messages {
		require.NoError(f.t, err)
		all = append(all, d)
	}
	return all
}

func bodies(deliveries []*rocketmq.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, string(d.Body))
	}
	return all
}

func numbers(n int) (all []string) {
	for i := range n {
		all = append(all, strconv.Itoa(i))
	}
	return all
}
