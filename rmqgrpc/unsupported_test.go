package rmqgrpc_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

// offline returns a client that fails the test if it dials.
func offline(t *testing.T) *rocketmq.Client {
	return newClient(t, "127.0.0.1:1", rocketmq.WithDialer(func(context.Context, string, string) (net.Conn, error) {
		t.Error("it dialled")
		return nil, net.ErrClosed
	}))
}

func errOf[T any](_ T, err error) error { return err }

func TestWhatTheProtocolLacksFailsAtOnceAndIsNamed(t *testing.T) {
	t.Parallel()
	client, ctx := offline(t), t.Context()
	p, queue := newProducer(t, client), rocketmq.Queue{Topic: "orders", Broker: "broker-a"}
	failures := map[string]error{
		"WithMessageTrace":  errOf(rmqgrpc.NewClient("127.0.0.1:1", rocketmq.WithMessageTrace())),
		"SendAsync":         p.SendOneway(ctx, message()),
		"ToQueue":           errOf(p.Send(ctx, message(), producer.ToQueue(queue))),
		"ShardingKey":       errOf(p.Queues(ctx, "orders")),
		"DeliverAt":         errOf(p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("x"), DelayLevel: 1})),
		"request-reply":     errOf(p.Request(ctx, message())),
		"has no request":    p.Reply(ctx, new(rocketmq.Delivery), message()),
		"NewPoller":         errOf(consumer.NewPoller(client, "g")),
		"NewPull":           errOf(consumer.NewPull(client, "g")),
		"a group's offsets": consumer.NewBrokerOffsetStore(client).Save(ctx, "g", nil),
		"picks its start":   errOf(consumer.NewPop(client, "g", consumer.WithStart(consumer.FromLast()))),
	}
	for name, option := range map[string]producer.Option{
		"WithGroup":             producer.WithGroup("g"),
		"WithCompression":       producer.WithCompression(producer.Zlib, 0),
		"WithSelector":          producer.WithSelector(producer.SelectorFunc(nil)),
		"WithKeyHash":           producer.WithKeyHash(producer.JavaHash),
		"WithoutFaultTolerance": producer.WithoutFaultTolerance(),
		"WithAutoBatching":      producer.WithAutoBatching(),
		"WithIdempotence":       producer.WithIdempotence(),
	} {
		failures[name] = errOf(producer.New(client, option))
	}
	for name, option := range map[string]consumer.PushOption{
		"WithStart":          consumer.WithStart(consumer.FromFirst()),
		"WithBroadcast":      consumer.WithBroadcast(),
		"WithAllocator":      consumer.WithAllocator(consumer.AllocateAverage()),
		"WithOffsetStore":    consumer.WithOffsetStore(consumer.NewBrokerOffsetStore(client)),
		"WithCommitInterval": consumer.WithCommitInterval(time.Second),
		"WithPullBatchSize":  consumer.WithPullBatchSize(1),
		"WithBufferMessages": consumer.WithBufferMessages(1),
		"WithBufferBytes":    consumer.WithBufferBytes(1),
		"WithOffsetSpan":     consumer.WithOffsetSpan(1),
		"WithLockLifetime":   consumer.WithLockLifetime(time.Minute),
	} {
		failures[name] = errOf(consumer.NewPush(client, "g", option))
	}
	pop, err := consumer.NewPop(client, "g")
	require.NoError(t, err)
	failures["retry topic"] = errOf(pop.Receive(ctx, "%RETRY%g", rocketmq.All(), 1))
	for text, err := range failures {
		assert.ErrorIs(t, err, rocketmq.ErrUnsupported, text)
		assert.ErrorContains(t, err, text)
	}
}

func TestAdminSaysWhichClientItNeeds(t *testing.T) {
	t.Parallel()
	a, ctx := admin.New(offline(t)), t.Context()
	for i, err := range []error{
		errOf(a.Topics(ctx)), errOf(a.Routes(ctx, "orders")), errOf(a.Lag(ctx, "g")), errOf(a.Diagnose(ctx)),
		errOf(a.FindByID(ctx, "orders", "7F00000100002A9F0000000000000000")), errOf(a.Trace(ctx, "key")),
		a.CreateTopic(ctx, "orders", admin.TopicConfig{}), a.PutKV(ctx, "a", "b", "c"), a.WipeWritePermission(ctx, "broker-a"),
	} {
		assert.ErrorIs(t, err, rocketmq.ErrUnsupported, i)
		assert.ErrorContains(t, err, "rocketmq.NewClient", i)
	}
}
