package rmqtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// sendOnce makes exactly one request, where a producer would retry.
func sendOnce(ctx context.Context, client *rocketmq.Client, broker *rmqtest.Server, topic, body string) error {
	request := protocol.NewRequest(protocol.ReqSendV2, nil, []byte(body))
	(&protocol.SendRequest{Topic: []byte(topic), ProducerGroup: []byte("test"), MaxReconsumeTimes: protocol.Absent}).Encode(&request.Fields)
	response, err := convert.Instance(client).CallWithin(ctx, broker.Addr(), request, time.Minute)
	if err != nil {
		return err
	}
	return protocol.ResponseErr(response, broker.Addr())
}

func TestRulesSelectByServerTopicClientAndCount(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 1), rmqtest.WithTopic("other", 1))
	ctx, unlucky, a, b := t.Context(), cluster.Client(), cluster.Broker(0), cluster.Broker(1)
	fault := a.On(rmqtest.Send).Topic("orders").From(unlucky).After(1).Times(2).Refuse(rmqtest.CodeBusy)
	all := cluster.On(rmqtest.Send).Count()

	for _, refused := range []bool{false, true, true, false} {
		require.NoError(t, sendOnce(ctx, cluster.Client(), a, "orders", "another client"))
		require.NoError(t, sendOnce(ctx, unlucky, b, "orders", "another broker"))
		require.NoError(t, sendOnce(ctx, unlucky, a, "other", "another topic"))
		if err := sendOnce(ctx, unlucky, a, "orders", "selected"); refused {
			require.ErrorIs(t, err, &remoting.ResponseError{Code: rmqtest.CodeBusy})
		} else {
			require.NoError(t, err)
		}
	}
	require.Equal(t, 2, fault.Hits())
	require.Equal(t, 16, all.Hits())
	require.Len(t, cluster.Messages("orders"), 10)
}

func TestTopicSelectsEveryKindThatHasOne(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t)
	other := cluster.On(rmqtest.Any).Topic("other").Count()
	cluster.On(rmqtest.Any).Topic("orders").Refuse(rmqtest.CodeBusy)
	queues := protocol.EncodeBody(protocol.LockQueues{Queues: []protocol.Queue{{Topic: "first"}, {Topic: "orders"}}})
	for _, request := range []*remoting.Command{
		protocol.NewRequest(protocol.ReqPull, &protocol.PullRequest{Group: "billing", Topic: "orders"}, nil),
		protocol.NewRequest(protocol.ReqSendBack, &protocol.SendBackRequest{Group: "billing", OriginTopic: "orders"}, nil),
		protocol.NewRequest(protocol.ReqBatchAck, nil, protocol.EncodeBody(protocol.BatchAck{
			Acks: []protocol.AckSet{protocol.NewAckSet("billing", "orders", protocol.Receipt{})},
		})),
		protocol.NewRequest(protocol.ReqLockQueues, nil, queues),
		protocol.NewRequest(protocol.ReqUnlockQueues, nil, queues),
	} {
		response, err := convert.Instance(cluster.Client()).Call(t.Context(), cluster.Broker(0).Addr(), request)
		require.NoError(t, err)
		require.Equal(t, rmqtest.CodeBusy, response.Code, "request %d: %s", request.Code, response.Remark)
	}
	require.Zero(t, other.Hits())
}

func TestEachEffect(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	client, broker, once := cluster.Client(), cluster.Broker(0), cluster.On(rmqtest.Send).Times(1)
	outcome := make(chan error)
	send := func(ctx context.Context, body string) { outcome <- sendOnce(ctx, client, broker, "orders", body) }

	once.Disconnect()
	require.ErrorIs(t, sendOnce(t.Context(), client, broker, "orders", "cut"), remoting.ErrClosed)

	once.DropReply()
	ctx, giveUp := context.WithCancel(t.Context())
	go send(ctx, "unanswered")
	cluster.WaitForMessages("orders", 1)
	require.NoError(t, sendOnce(t.Context(), client, broker, "orders", "answered"))
	giveUp()
	require.ErrorIs(t, <-outcome, context.Canceled)

	hang := once.Hang()
	go send(t.Context(), "held")
	hang.Wait(1)
	once.Delay(20 * time.Millisecond)
	start := time.Now()
	require.NoError(t, sendOnce(t.Context(), client, broker, "orders", "delayed"))
	require.GreaterOrEqual(t, time.Since(start), 20*time.Millisecond)
	hang.Clear()
	require.NoError(t, <-outcome)

	require.Equal(t, []string{"unanswered", "answered", "delayed", "held"}, bodies(cluster.Messages("orders")))
}

func TestCutOffSparesOtherClients(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	cut, other := cluster.Client(), cluster.Client()
	send := func(client *rocketmq.Client) error {
		return sendOnce(t.Context(), client, cluster.Broker(0), "orders", "x")
	}
	require.NoError(t, send(cut))
	fault := cluster.CutOff(cut)
	require.Error(t, send(cut))
	require.Error(t, cut.Ping(t.Context()))
	require.Positive(t, fault.Hits())
	require.NoError(t, send(other))
	fault.Clear()
	require.Eventually(t, func() bool { return send(cut) == nil }, time.Minute, time.Millisecond)
	require.Len(t, cluster.Messages("orders"), 3)
}

func TestFaultsSpareTheClusterAndEndWithTheirTest(t *testing.T) {
	t.Run("broken", func(t *testing.T) {
		cluster := shared.For(t)
		cluster.On(rmqtest.Any).Refuse(rmqtest.CodeUnavailable)
		before := len(cluster.Messages("shared"))
		cluster.Seed("shared", "seeded")
		require.Error(t, sendOnce(t.Context(), cluster.Client(), cluster.Broker(0), "shared", "refused"))
		require.Len(t, cluster.Messages("shared"), before+1)
	})
	cluster := shared.For(t)
	require.NoError(t, sendOnce(t.Context(), cluster.Client(), cluster.Broker(0), "shared", "mended"))
}
