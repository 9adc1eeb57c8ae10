package producer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func commit(context.Context, producer.Result) (producer.State, error) { return producer.Commit, nil }

func neverAsked(context.Context, *rocketmq.Delivery) (producer.State, error) {
	return producer.Unknown, nil
}

func TestStoredButNotDurable(t *testing.T) {
	t.Parallel()
	const offsetID = "7F00000100002A9F0000000000000100"
	ends := make(chan protocol.EndTransactionRequest, 1)
	broker := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		response := protocol.NewResponse(protocol.Success, nil, nil)
		switch request.Code {
		case protocol.ReqSendV2:
			response.Code = protocol.FlushSlaveTimeout
			(&protocol.SendResponse{OffsetIDs: []byte(offsetID), QueueOffset: 7}).Encode(&response.Fields)
		case protocol.ReqEndTransaction:
			var end protocol.EndTransactionRequest
			_ = protocol.DecodeHeader(request, &end)
			ends <- end
		}
		return response
	})
	client, err := rocketmq.NewClient(scripted.NameServer(t, scripted.Route(1, broker.Addr)).Addr)
	require.NoError(t, err)
	defer client.Close(t.Context())

	result, err := newProducer(t, client).Send(t.Context(), message())
	require.ErrorIs(t, err, rocketmq.ErrNotDurable)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.Equal(t, producer.Result{ID: result.ID, OffsetID: offsetID, Queue: rocketmq.Queue{Topic: topic, Broker: "broker-a"}, Offset: 7}, result)
	require.Equal(t, 1, broker.Count(protocol.ReqSendV2), "a stored message is not sent again")

	tx, err := producer.NewTransactional(client, "tx", []string{topic}, neverAsked)
	require.NoError(t, err)
	ended, err := tx.Send(t.Context(), message(), func(context.Context, producer.Result) (producer.State, error) {
		t.Error("the local transaction ran")
		return producer.Commit, nil
	})
	require.ErrorIs(t, err, &rocketmq.ResponseError{Code: protocol.FlushSlaveTimeout})
	require.NotErrorIs(t, err, rocketmq.ErrNotDurable, "that would promise delivery")
	require.Equal(t, producer.Rollback, ended.State)
	end := <-ends
	require.Equal(t, protocol.SysFlagRollback, end.Outcome)
	require.Equal(t, [2]int64{7, 256}, [2]int64{end.QueueOffset, end.LogOffset})
}

func TestALostCommitIsReportedAndMadeUpByTheCheck(t *testing.T) {
	cluster := start(t, 1)
	var log eventLog
	tx, err := producer.NewTransactional(cluster.Client(log.option()), "tx", []string{topic},
		func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Commit, nil })
	require.NoError(t, err)
	cluster.On(rmqtest.EndTransaction).Times(1).Disconnect()

	result, err := tx.Send(t.Context(), message(), commit, producer.CheckAfter(patience))
	require.NoError(t, err)
	require.False(t, result.Settled)
	require.Equal(t, result.ID, log.of(rocketmq.EventTransactionUnsettled)[0].MessageID)

	cluster.AdvanceUntil(patience, func() bool { return len(cluster.Messages(topic)) > 0 })
	require.Equal(t, "30", cluster.Messages(topic)[0].SystemProperty(protocol.PropCheckImmunitySec))
}

// The check function would find no trace of a transaction that has yet to run, and roll its message back.
func TestACheckThatOvertakesTheSendIsLeftToTheLocalTransaction(t *testing.T) {
	cluster := start(t, 1)
	asked := make(chan string, 100)
	var tx *producer.TransactionalProducer
	slowAnswer := rocketmq.Hooks{AfterSend: func(ctx context.Context, send *rocketmq.SendInfo, _ rocketmq.SendOutcome) {
		if send.Message.Tag != "slow" {
			return
		}
		// Brokers check in order, so once this one is rolled back, the slow one has been asked about.
		_, err := tx.Send(ctx, message(), func(context.Context, producer.Result) (producer.State, error) { return producer.Unknown, nil })
		require.NoError(t, err)
		ends := cluster.On(rmqtest.EndTransaction).Count()
		cluster.AdvanceUntil(patience, func() bool { return ends.Hits() > 0 })
	}}
	tx, err := producer.NewTransactional(cluster.Client(rocketmq.WithHooks(slowAnswer)), "tx", []string{topic},
		func(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
			asked <- half.Tag
			return producer.Rollback, nil
		})
	require.NoError(t, err)

	result, err := tx.Send(t.Context(), &rocketmq.Message{Topic: topic, Tag: "slow", Body: []byte("m")}, commit)
	require.NoError(t, err)
	for len(asked) > 0 {
		require.NotEqual(t, "slow", <-asked)
	}
	require.Equal(t, result.ID, cluster.WaitForMessages(topic, 1)[0].ID)
}

func TestTheTransactionOfAKilledProducerIsSettledByAnIdleReplacement(t *testing.T) {
	cluster := start(t, 1)
	client := cluster.Client()
	killed, err := producer.NewTransactional(client, "tx", []string{topic}, neverAsked)
	require.NoError(t, err)
	result, err := killed.Send(t.Context(), message(), func(context.Context, producer.Result) (producer.State, error) {
		cluster.CutOff(client) // It says no goodbye, and its commit never leaves.
		return producer.Commit, nil
	})
	require.NoError(t, err)
	require.False(t, result.Settled)

	heartbeats := cluster.On(rmqtest.Heartbeat).Count()
	replacement, err := producer.NewTransactional(cluster.Client(), "tx", []string{topic},
		func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Commit, nil })
	require.NoError(t, err)
	stopped := make(chan error, 1)
	go func() { stopped <- replacement.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-stopped) })
	heartbeats.Wait(1)
	cluster.AdvanceUntil(patience, func() bool { return len(cluster.Messages(topic)) > 0 })
	require.Equal(t, result.ID, cluster.Messages(topic)[0].ID)
}

// Under DLedger, an entry whose quorum is late is in the leader's log and can still be committed.
func TestAQuorumThatTimedOutIsAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	for remark, unknown := range map[string]bool{
		"[PC_SYNCHRONIZED]broker busy, start flow control for a while": true, // 4.9
		"in-sync replicas not enough":                                  true, // 5.x
		"request queueId[9] is illegal":                                false,
	} {
		broker := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
			if request.Code == protocol.ReqSendV2 {
				return protocol.Refusal(protocol.SystemError, "%s", remark)
			}
			return scripted.Accept(request)
		})
		client, err := rocketmq.NewClient(scripted.NameServer(t, scripted.Route(1, broker.Addr)).Addr)
		require.NoError(t, err)
		_, err = newProducer(t, client, producer.WithRetries(0)).Send(t.Context(), message())
		require.NoError(t, client.Close(t.Context()))
		require.ErrorContains(t, err, remark)
		require.Equal(t, unknown, errors.Is(err, rocketmq.ErrOutcomeUnknown), remark)
	}
}
