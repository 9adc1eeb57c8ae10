package producer_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestUnkeyedSendsGoAroundABadBroker(t *testing.T) {
	for name, spoil := range map[string]func(*rmqtest.Server){
		"busy":       func(b *rmqtest.Server) { b.On(rmqtest.Send).Refuse(rmqtest.CodeBusy) },
		"going away": func(b *rmqtest.Server) { b.On(rmqtest.Send).Refuse(protocol.GoAway) },
		"read-only":  func(b *rmqtest.Server) { b.On(rmqtest.Send).Refuse(rmqtest.CodeNoPermission) },
		"hung":       func(b *rmqtest.Server) { b.On(rmqtest.Any).Hang() },
		"hanging up": func(b *rmqtest.Server) { b.On(rmqtest.Any).Disconnect() },
		"dead":       (*rmqtest.Server).Crash,
	} {
		t.Run(name, func(t *testing.T) {
			cluster := start(t, 2)
			limit := producer.WithAttemptTimeout(2 * time.Second)
			p, batching := newProducer(t, cluster.Client(), limit), newProducer(t, cluster.Client(), limit, producer.WithAutoBatching())
			send(t, p, message())
			send(t, batching, message())
			spoil(cluster.Broker(0))

			var outcomes []<-chan error
			for range 20 {
				outcomes = append(outcomes, sendAsync(t, p, message()), sendBeside(t, batching, message()))
			}
			for range 20 {
				require.Equal(t, "broker-b", send(t, p, message()).Queue.Broker)
			}
			for _, outcome := range outcomes {
				require.NoError(t, <-outcome)
			}
		})
	}
}

func TestAHungBrokerLeavesTimeForAnotherAndIsThenAvoided(t *testing.T) {
	cluster := start(t, 2)
	p := newProducer(t, cluster.Client(), producer.WithAttemptTimeout(time.Hour))
	hung := cluster.Broker(0).On(rmqtest.Send).Hang()
	counts := make(map[int]int)
	for range 40 {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		result, err := p.Send(ctx, message())
		cancel()
		require.NoError(t, err)
		counts[result.Queue.ID]++
	}
	require.Equal(t, 1, hung.Hits())
	require.InDelta(t, counts[0], counts[1], 4, "the other broker's queues share the load")
}

func TestWithoutFaultToleranceABusyBrokerKeepsItsTurn(t *testing.T) {
	cluster := start(t, 2)
	p := newProducer(t, cluster.Client(), producer.WithoutFaultTolerance())
	busy := cluster.Broker(0).On(rmqtest.Send).Refuse(rmqtest.CodeBusy)
	for range 20 {
		send(t, p, message())
	}
	require.GreaterOrEqual(t, busy.Hits(), 5)
}

func TestErrorsSayWhetherTheMessageMayBeStored(t *testing.T) {
	refuse := func(code int32) func(rmqtest.Rule) *rmqtest.Fault {
		return func(r rmqtest.Rule) *rmqtest.Fault { return r.Refuse(code) }
	}
	for name, c := range map[string]struct {
		fault    func(rmqtest.Rule) *rmqtest.Fault
		is       error
		unknown  bool
		attempts int
	}{
		"busy":          {refuse(rmqtest.CodeBusy), &rocketmq.ResponseError{Code: rmqtest.CodeBusy}, false, 2},
		"illegal":       {refuse(rmqtest.CodeIllegal), &rocketmq.ResponseError{Code: rmqtest.CodeIllegal}, false, 1},
		"denied":        {refuse(rmqtest.CodeNoPermission), rocketmq.ErrPermissionDenied, false, 1},
		"no topic":      {refuse(rmqtest.CodeTopicNotFound), rocketmq.ErrTopicNotFound, false, 2},
		"general error": {refuse(rmqtest.CodeSystemError), &rocketmq.ResponseError{Code: rmqtest.CodeSystemError}, true, 2},
		"timeout":       {rmqtest.Rule.DropReply, context.DeadlineExceeded, true, 2},
		"disconnect":    {rmqtest.Rule.Disconnect, rocketmq.ErrOutcomeUnknown, true, 2},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := start(t, 1)
			options := []producer.Option{producer.WithRetries(1)}
			if name == "timeout" {
				options = append(options, producer.WithAttemptTimeout(short))
			}
			p := newProducer(t, cluster.Client(), options...)
			fault := c.fault(cluster.On(rmqtest.Send))
			outcomes := sendAsync(t, p, message())
			require.NoError(t, p.Close(t.Context()))
			require.Len(t, outcomes, 1, "callbacks")
			err := <-outcomes
			require.ErrorIs(t, err, c.is)
			require.Equal(t, c.unknown, errors.Is(err, rocketmq.ErrOutcomeUnknown), "%v", err)
			require.ErrorContains(t, err, cluster.Broker(0).Addr())
			require.Equal(t, c.attempts, fault.Hits())
		})
	}
}

func TestOneUnknownAttemptMakesTheFailureUnknown(t *testing.T) {
	cluster := start(t, 1)
	cluster.On(rmqtest.Send).Times(1).Disconnect()
	cluster.On(rmqtest.Send).Refuse(rmqtest.CodeIllegal)
	result, err := newProducer(t, cluster.Client()).Send(t.Context(), message())
	require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.ErrorIs(t, err, &rocketmq.ResponseError{Code: rmqtest.CodeIllegal})
	require.Equal(t, producer.Result{ID: result.ID}, result)
	require.Len(t, result.ID, 32)
}

func TestAnUnknownOutcomeNeverSaysThatNothingWasSent(t *testing.T) {
	cluster := start(t, 1)
	var refusing atomic.Bool
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if refusing.Load() {
			return nil, errors.New("refused")
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	p := newProducer(t, cluster.Client(rocketmq.WithDialer(dial)))
	send(t, p, message())
	refusing.Store(true)
	cluster.On(rmqtest.Send).Disconnect()
	_, err := p.Send(t.Context(), message())
	require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.ErrorContains(t, err, remoting.ErrNotSent.Error())
	require.NotErrorIs(t, err, remoting.ErrNotSent)
}

func TestALostAnswerDuplicatesUnlessIdempotent(t *testing.T) {
	for copies, options := range map[int][]producer.Option{2: nil, 1: {producer.WithIdempotence()}} {
		t.Run("", func(t *testing.T) {
			cluster := start(t, 2)
			cluster.On(rmqtest.Send).Times(1).DropReply()
			result := send(t, newProducer(t, cluster.Client(), append(options, producer.WithAttemptTimeout(time.Second))...), message())
			stored := cluster.Messages(topic)
			require.Len(t, stored, copies)
			for _, d := range stored {
				require.Equal(t, result.ID, d.ID)
			}
			require.Equal(t, stored[copies-1].OffsetID(), result.OffsetID)
		})
	}
}

func TestAMissingTopicIsNamedWhenBrokersCreateNone(t *testing.T) {
	cluster := start(t, 1, rmqtest.WithSetting("autoCreateTopicEnable", "false"))
	p := newProducer(t, cluster.Client())
	m := &rocketmq.Message{Topic: "missing", Body: []byte("m")}
	results, err := p.SendBatch(t.Context(), []*rocketmq.Message{message(), m, message()})
	require.ErrorIs(t, err, rocketmq.ErrTopicNotFound)
	require.ErrorContains(t, err, "1 of 3")
	require.ErrorContains(t, err, "missing")
	var partly *producer.BatchError
	require.ErrorAs(t, err, &partly)
	require.Equal(t, []error{nil, partly.Errors[1], nil}, partly.Errors)
	require.Equal(t, results[0].Offset+1, results[2].Offset)

	cluster.CreateTopic("missing", 1)
	send(t, p, m)
}

func TestAFailedPartOfABatchStopsItsKey(t *testing.T) {
	cluster := start(t, 1)
	cluster.On(rmqtest.Send).After(1).Times(1).Refuse(rmqtest.CodeNoPermission)
	p := newProducer(t, cluster.Client(), producer.WithMaxBodySize(800)) // two to a request
	_, err := p.SendBatch(t.Context(), []*rocketmq.Message{keyed("k"), keyed("k"), keyed("k"), keyed("k"), keyed("k")})
	require.ErrorContains(t, err, "3 of 5")
	require.ErrorIs(t, err, rocketmq.ErrEarlierSendFailed)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.Len(t, cluster.Messages(topic), 2)
}
