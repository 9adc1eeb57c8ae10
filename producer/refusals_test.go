package producer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestAFailedAsyncSendFailsThoseQueuedBehindIt(t *testing.T) {
	for name, code := range map[string]int32{"refused": protocol.MessageIllegal, "unknown": protocol.SystemError} {
		t.Run(name, func(t *testing.T) {
			cluster := start(t, 1)
			p := newProducer(t, cluster.Client(), producer.WithRetries(0))
			route := cluster.On(rmqtest.Route).Hang()
			refusal := cluster.On(rmqtest.Send).Times(1).Refuse(code)
			first, second, third := sendAsync(t, p, keyed("k")), sendAsync(t, p, keyed("k")), sendAsync(t, p, keyed("k"))
			route.Clear()
			require.NotErrorIs(t, <-first, rocketmq.ErrEarlierSendFailed)
			for _, err := range []error{<-second, <-third} {
				require.ErrorIs(t, err, rocketmq.ErrEarlierSendFailed)
				require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
			}
			require.Equal(t, 1, refusal.Hits())
			require.Empty(t, cluster.Messages(topic))
			require.NoError(t, <-sendAsync(t, p, keyed("k")), "a later send goes ahead")
		})
	}
}

func TestAnAsyncSendThatIsNotDurableFailsNoOther(t *testing.T) {
	t.Parallel()
	broker := scripted.Start(t, func(*remoting.Command) *remoting.Command {
		response := protocol.NewResponse(protocol.FlushSlaveTimeout, nil, nil)
		(&protocol.SendResponse{OffsetIDs: []byte("id")}).Encode(&response.Fields)
		return response
	})
	p := scriptedProducer(t, broker)
	var outcomes []<-chan error
	for range 50 {
		outcomes = append(outcomes, sendAsync(t, p, keyed("k")))
	}
	for _, outcome := range outcomes {
		require.ErrorIs(t, <-outcome, rocketmq.ErrNotDurable)
	}
}

func scriptedProducer(t *testing.T, broker *scripted.Peer) *producer.DefaultProducer {
	client, err := rocketmq.NewClient(scripted.NameServer(t, scripted.Route(1, broker.Addr)).Addr)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close(context.Background())) })
	return newProducer(t, client)
}

func TestTimersThatAreTurnedOffAreUnsupported(t *testing.T) {
	t.Parallel()
	broker := scripted.Start(t, func(*remoting.Command) *remoting.Command {
		response := protocol.Refusal(protocol.SystemError, "accurate timer message is not enabled, timerWheelEnable is false")
		response.Version = protocol.Version500
		return response
	})
	_, err := scriptedProducer(t, broker).Send(t.Context(), &rocketmq.Message{Topic: topic, Body: []byte("m"), Delay: time.Hour})
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.Equal(t, 1, broker.Count(protocol.ReqSendV2))
}

func TestAMessageOfABatchThatFailsBeforeItIsSentStopsItsKey(t *testing.T) {
	cluster := start(t, 1)
	client := cluster.Client(rocketmq.WithHooks(rocketmq.Hooks{BeforeSend: func(ctx context.Context, send *rocketmq.SendInfo) context.Context {
		if send.Message.Tag == "hook" {
			send.SetProperty("DELAY", "3")
		}
		return ctx
	}}))
	p := newProducer(t, client, producer.WithSelector(producer.SelectorFunc(func(m *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
		if m.Tag == "selector" {
			return rocketmq.Queue{}, errors.New("no idea")
		}
		return queues[0], nil
	})))
	for _, culprit := range []string{"hook", "selector"} {
		bad := keyed("k")
		bad.Tag = culprit
		_, err := p.SendBatch(t.Context(), []*rocketmq.Message{keyed("k"), bad, keyed("k"), keyed("other")})
		var batch *producer.BatchError
		require.ErrorAs(t, err, &batch)
		require.NoError(t, errors.Join(batch.Errors[0], batch.Errors[3]))
		require.ErrorIs(t, batch.Errors[2], rocketmq.ErrEarlierSendFailed, culprit)
	}
	require.Len(t, cluster.Messages(topic), 4)
}

func TestACommitThatMayComeAfterTheLastCheckIsAnUnknownOutcome(t *testing.T) {
	for name, lost := range map[string]bool{"refused": false, "lost": true} {
		t.Run(name, func(t *testing.T) {
			cluster := start(t, 1, rmqtest.WithSetting("transactionCheckMax", "2"))
			tx, err := producer.NewTransactional(cluster.Client(), "tx", []string{topic}, neverAsked)
			require.NoError(t, err)
			result, err := tx.Send(t.Context(), message(), func(context.Context, producer.Result) (producer.State, error) {
				cluster.AdvanceUntil(time.Minute, func() bool { return len(cluster.Messages(protocol.GivenUpHalfTopic)) > 0 })
				if lost {
					cluster.On(rmqtest.EndTransaction).Disconnect()
				}
				return producer.Commit, nil
			})
			require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
			require.Equal(t, producer.Commit, result.State)
			require.False(t, result.Settled)
			require.Empty(t, cluster.Messages(topic))
		})
	}
}
