package rmqtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// startGuarded returns a cluster on which each account has the least rights that its job needs.
func startGuarded(t *testing.T, options ...rmqtest.Option) (cluster *rmqtest.Cluster, as func(string) *rocketmq.Client) {
	cluster = rmqtest.Start(t, append(options, rmqtest.WithTopic("orders", 1), rmqtest.WithACL(
		rmqtest.Account{AccessKey: "shop", SecretKey: "secret", Publish: []string{"orders"}},
		rmqtest.Account{AccessKey: "billing", SecretKey: "secret", Subscribe: []string{"orders"}, Groups: []string{"billing"}},
		rmqtest.Account{AccessKey: "stranger", SecretKey: "secret", Publish: []string{"other"}, Subscribe: []string{"other"}, Groups: []string{"other"}},
	))...)
	return cluster, func(account string) *rocketmq.Client {
		return cluster.Client(rocketmq.WithCredentials(account, "secret"))
	}
}

func TestTheClockSkipsToATransactionCheck(t *testing.T) {
	t.Parallel()
	cluster, as := startGuarded(t, rmqtest.WithSetting("transactionTimeOut", "3600000"))
	tx, err := producer.NewTransactional(as("shop"), "shop", []string{"orders"},
		func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Commit, nil })
	require.NoError(t, err)
	joined := cluster.On(rmqtest.Heartbeat).Count()
	stopped := make(chan error)
	go func() { stopped <- tx.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-stopped) })
	joined.Wait(1)

	_, err = tx.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("in doubt")},
		func(context.Context, producer.Result) (producer.State, error) { return producer.Unknown, nil })
	require.NoError(t, err)
	require.Empty(t, cluster.Messages("orders"))
	cluster.AdvanceUntil(time.Hour, func() bool { return len(cluster.Messages("orders")) > 0 })
	require.Equal(t, []string{"in doubt"}, bodies(cluster.Messages("orders")))
}

func TestTheClockEndsAPopLease(t *testing.T) {
	t.Parallel()
	cluster, as := startGuarded(t)
	cluster.Seed("orders", "job")
	pop, err := consumer.NewPop(as("billing"), "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithInvisibleTime(time.Hour))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = pop.Receive(ctx, "orders", rocketmq.All(), 1)
	require.NoError(t, err)

	cluster.Advance(time.Hour)
	again, err := pop.Receive(ctx, "orders", rocketmq.All(), 1)
	require.NoError(t, err)
	require.Equal(t, 2, again[0].Attempt)
	require.NoError(t, pop.Ack(ctx, again...))
	cluster.WaitForGroup("billing", "orders")
}

func TestAPoppingGroupCatchesUpOnlyByAcknowledging(t *testing.T) {
	t.Parallel()
	require.Contains(t, failureOf(t, func(failing testing.TB) {
		cluster := rmqtest.Start(failing, rmqtest.WithTopic("orders", 1), rmqtest.WithWaitTimeout(5*time.Millisecond))
		cluster.Seed("orders", "done", "in progress")
		pop, err := consumer.NewPop(cluster.Client(), "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithInvisibleTime(time.Hour))
		require.NoError(t, err)
		got, err := pop.Receive(t.Context(), "orders", rocketmq.All(), 2)
		require.NoError(t, err)
		require.NoError(t, pop.Ack(t.Context(), got[0]))
		cluster.WaitForGroup("billing", "orders")
	}), "orders/broker-a/0: 1 popped and not acknowledged")
}

func TestTheClockLeavesLocksAlone(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	require.True(t, locks(t, cluster, cluster.Broker(0), "first"))
	cluster.Advance(24 * time.Hour)
	require.False(t, locks(t, cluster, cluster.Broker(0), "second"))
	require.True(t, locks(t, cluster, cluster.Broker(0), "first"))
}

func TestALogOffsetGivesNoWayRoundTheRights(t *testing.T) {
	t.Parallel()
	cluster, as := startGuarded(t)
	tx, err := producer.NewTransactional(as("shop"), "shop", []string{"orders"},
		func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Unknown, nil })
	require.NoError(t, err)
	half, err := tx.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("private")},
		func(context.Context, producer.Result) (producer.State, error) { return producer.Unknown, nil })
	require.NoError(t, err)
	_, offset, err := protocol.ParseOffsetID(half.OffsetID)
	require.NoError(t, err)

	for code, header := range map[int32]protocol.Header{
		protocol.ReqViewMessage:    &protocol.ViewMessageRequest{Topic: "other", LogOffset: offset},
		protocol.ReqSendBack:       &protocol.SendBackRequest{Group: "other", OriginTopic: "other", LogOffset: offset},
		protocol.ReqEndTransaction: &protocol.EndTransactionRequest{ProducerGroup: "shop", Topic: "other", LogOffset: offset, Outcome: 8},
	} {
		_, err := convert.Instance(as("stranger")).Do(t.Context(), cluster.Broker(0).Addr(), protocol.NewRequest(code, header, nil))
		require.ErrorContains(t, err, `on the topic \"orders\"`)
	}
}
