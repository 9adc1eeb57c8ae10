package tracing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// awaitTrace waits for exactly these steps, each written as "kind attempt status".
func awaitTrace(t *testing.T, bed *testbed.Bed, idOrKey string, option admin.Option, want ...string) (events []admin.TraceEvent) {
	t.Helper()
	adm := admin.New(bed.Client(t))
	var got []string
	var err error
	complete := bed.Await(func() bool {
		events, err = adm.Trace(t.Context(), idOrKey, option)
		got = nil
		for _, e := range events {
			got = append(got, fmt.Sprint(e.Kind, " ", e.Attempt, " ", e.Status))
		}
		return err == nil && slices.Equal(got, want)
	})
	require.True(t, complete, "want %q, and have %q (%v)", want, got, err)
	return events
}

func send(t *testing.T, client *rocketmq.Client, topic string, keys ...string) producer.Result {
	p, err := producer.New(client, producer.WithTimeout(time.Minute))
	require.NoError(t, err)
	result, err := p.Send(t.Context(), &rocketmq.Message{Topic: topic, Tag: "paid", Keys: keys, Body: []byte("x")})
	require.NoError(t, err)
	require.NoError(t, p.Close(t.Context()))
	return result
}

func consume(t *testing.T, client *rocketmq.Client, group, topic string, handler consumer.Handler, options ...consumer.PushOption) {
	push, err := consumer.NewPush(client, group, append(options, consumer.WithStart(consumer.FromFirst()))...)
	require.NoError(t, err)
	require.NoError(t, push.Subscribe(topic, rocketmq.All(), handler))
	ended := make(chan error, 1)
	go func() { ended <- push.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
}

func TestTraceFollowsAMessageAcrossARetry(t *testing.T) {
	t.Parallel()
	bed := testbed.Get(t)
	client, topic, group, key := bed.Client(t, rocketmq.WithMessageTrace()), bed.Topic(t, 1), bed.Group(t), testbed.Name(t)
	id := send(t, client, topic, key).ID
	release := make(chan struct{})
	consume(t, client, group, topic, func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return errors.New("not yet")
		}
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return nil
	})
	awaitTrace(t, bed, id, nil, "send 0 ok", "delivery 1 failed", "delivery 2 unfinished")
	close(release)
	events := awaitTrace(t, bed, key, nil, "send 0 ok", "delivery 1 failed", "delivery 2 ok")
	assert.Equal(t, []string{id, topic, "paid", group}, []string{events[0].MessageID, events[0].Topic, events[0].Tag, events[2].Group})
	assert.Contains(t, bed.Masters(t), events[0].BrokerAddress)
}

func TestHandlerThatOutlastsItsTimeoutIsTracedSo(t *testing.T) {
	t.Parallel()
	bed := testbed.Get(t)
	client, topic := bed.Client(t, rocketmq.WithMessageTrace()), bed.Topic(t, 1)
	id := send(t, client, topic).ID
	consume(t, client, bed.Group(t), topic, func(ctx context.Context, _ *rocketmq.Delivery) error {
		<-ctx.Done()
		return ctx.Err()
	}, consumer.WithHandlerTimeout(50*time.Millisecond), consumer.WithMaxRetries(0))
	awaitTrace(t, bed, id, nil, "send 0 ok", "delivery 1 timed-out")
}

func TestTransactionIsTracedThroughItsCheck(t *testing.T) {
	t.Parallel()
	bed := testbed.Get(t)
	topic := bed.Topic(t, 1)
	tx, err := producer.NewTransactional(bed.Client(t, rocketmq.WithMessageTrace()), testbed.Name(t), []string{topic},
		func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Rollback, nil })
	require.NoError(t, err)
	result, err := tx.Send(bed.Context(t), &rocketmq.Message{Topic: topic, Body: []byte("x")},
		func(context.Context, producer.Result) (producer.State, error) { return producer.Unknown, nil })
	require.NoError(t, err)
	events := awaitTrace(t, bed, result.ID, nil, "send 0 ok", "transaction 0 undecided", "transaction 0 rolled-back")
	assert.Equal(t, []bool{false, true}, []bool{events[1].FromCheck, events[2].FromCheck})
}

func TestFetchedMessagesAreTracedToACustomTopicByClose(t *testing.T) {
	t.Parallel()
	bed := testbed.Get(t)
	traces, topic, ctx := bed.Topic(t, 2), bed.Topic(t, 1), bed.Context(t)
	client := bed.Client(t, rocketmq.WithMessageTrace(rocketmq.TraceTopic(traces)))
	sent := send(t, client, topic)
	want := []string{"send 0 ok", "delivery 1 ok", "delivery 1 ok"}

	pull, err := consumer.NewPull(client, bed.Group(t))
	require.NoError(t, err)
	_, err = pull.PullBlocking(ctx, sent.Queue, rocketmq.All(), 0, 1)
	require.NoError(t, err)
	poller, err := consumer.NewPoller(client, bed.Group(t), consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	require.NoError(t, poller.Subscribe(topic, rocketmq.All()))
	_, err = poller.Poll(ctx, 1)
	require.NoError(t, err)
	if bed.Has(testbed.Pop) {
		pop, err := consumer.NewPop(client, bed.Group(t), consumer.WithStart(consumer.FromFirst()))
		require.NoError(t, err)
		_, err = pop.Receive(ctx, topic, rocketmq.All(), 1)
		require.NoError(t, err)
		want = append(want, "delivery 1 ok")
	}
	require.NoError(t, client.Close(ctx))
	awaitTrace(t, bed, sent.ID, admin.InTraceTopic(traces), want...)
	awaitTrace(t, bed, sent.ID, nil)
	awaitTrace(t, bed, sent.ID, admin.InTraceTopic(testbed.Name(t)))
}

func TestBrokerCanSwitchTraceOff(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1), rmqtest.WithSetting("traceOn", "false"))
	client := cluster.Client(rocketmq.WithMessageTrace())
	send(t, client, "orders")
	consume(t, client, "billing", "orders", func(context.Context, *rocketmq.Delivery) error { return nil }, consumer.WithCommitInterval(20*time.Millisecond))
	cluster.WaitForGroup("billing", "orders")
	require.NoError(t, client.Close(t.Context()))
	assert.Empty(t, cluster.Messages("RMQ_SYS_TRACE_TOPIC"))
}

func TestNamespacesDoNotSeeEachOthersKeys(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t)
	var id string
	for _, namespace := range []string{"one", "two"} {
		client := cluster.Client(rocketmq.WithNamespace(namespace), rocketmq.WithMessageTrace())
		id = send(t, client, "orders", "o-1").ID
		require.NoError(t, client.Close(t.Context()))
	}
	events, err := admin.New(cluster.Client(rocketmq.WithNamespace("two"))).Trace(t.Context(), "o-1")
	require.NoError(t, err)
	require.Len(t, events, 1)
	assert.Equal(t, []string{id, "orders"}, []string{events[0].MessageID, events[0].Topic})
}

func TestHungTraceTopicHoldsUpNoSendAndEveryRecordIsAccountedFor(t *testing.T) {
	t.Parallel()
	const sends = 400
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	hang := cluster.On(rmqtest.Send).Topic("RMQ_SYS_TRACE_TOPIC").Hang()
	var dropped atomic.Int64
	client := cluster.Client(rocketmq.WithMessageTrace(), rocketmq.WithRequestTimeout(time.Minute), rocketmq.WithEventHandler(func(e rocketmq.Event) {
		if e.Kind == rocketmq.EventTraceDropped {
			dropped.Add(e.Count)
		}
	}))
	for range sends {
		send(t, client, "orders", strings.Repeat("k", 20<<10))
	}
	hang.Clear()
	require.NoError(t, client.Close(t.Context()))
	stored := 0
	for _, d := range cluster.Messages("RMQ_SYS_TRACE_TOPIC") {
		stored += strings.Count(string(d.Body), "\x02")
	}
	assert.Positive(t, dropped.Load())
	assert.EqualValues(t, sends-stored, dropped.Load())
}

func TestRefusedRecordsAreReportedWithTheCause(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1), rmqtest.WithACL(rmqtest.Account{AccessKey: "application", SecretKey: "app-secret", Publish: []string{"orders"}}))
	var reported rocketmq.Event
	client := cluster.Client(rocketmq.WithCredentials("application", "app-secret"), rocketmq.WithMessageTrace(), rocketmq.WithEventHandler(func(e rocketmq.Event) {
		if e.Kind == rocketmq.EventTraceDropped {
			reported = e
		}
	}))
	send(t, client, "orders")
	require.NoError(t, client.Close(t.Context()))
	assert.EqualValues(t, 1, reported.Count)
	assert.ErrorIs(t, reported.Err, rocketmq.ErrPermissionDenied)
}

func TestBadTraceTopicIsRefused(t *testing.T) {
	_, err := rocketmq.NewClient("127.0.0.1:1", rocketmq.WithMessageTrace(rocketmq.TraceTopic("no spaces")))
	assert.ErrorContains(t, err, "TraceTopic")
}
