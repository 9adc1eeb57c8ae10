package producer_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestAFullBufferBlocks(t *testing.T) {
	for name, buffer := range map[string]producer.Option{"count": producer.WithAsyncBuffer(2, 1<<20), "bytes": producer.WithAsyncBuffer(100, 2500)} {
		t.Run(name, func(t *testing.T) {
			cluster := start(t, 1)
			p := newProducer(t, cluster.Client(), buffer, producer.WithAttemptTimeout(patience))
			held := cluster.On(rmqtest.Send).Hang()
			m := &rocketmq.Message{Topic: topic, Body: make([]byte, 1000)}
			first, second := sendAsync(t, p, m), sendAsync(t, p, m)
			require.ErrorIs(t, p.SendAsync(briefly(t), m, func(producer.Result, error) { t.Error("a refused send got a callback") }), context.DeadlineExceeded)
			require.ErrorIs(t, p.Flush(briefly(t)), context.DeadlineExceeded)

			held.Clear()
			huge := sendAsync(t, p, &rocketmq.Message{Topic: topic, Body: make([]byte, 3000)})
			require.NoError(t, errors.Join(<-first, <-second, <-huge))
		})
	}
}

func TestAnAcceptedSendOutlivesItsContext(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client())
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, p.SendAsync(ctx, message(), func(_ producer.Result, err error) { assert.NoError(t, err) }))
	cancel()
	require.NoError(t, p.Flush(t.Context()))
	require.Len(t, cluster.Messages(topic), 1)
}

func TestFlushWaitsForSendsThatAnEarlierFlushGaveUpOn(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), producer.WithAttemptTimeout(patience))
	held := cluster.On(rmqtest.Send).Times(1).Hang()
	stuck := sendAsync(t, p, message())
	held.Wait(1)
	require.ErrorIs(t, p.Flush(briefly(t)), context.DeadlineExceeded)
	require.NoError(t, <-sendAsync(t, p, message()))
	require.ErrorIs(t, p.Flush(briefly(t)), context.DeadlineExceeded)
	held.Clear()
	require.NoError(t, p.Flush(t.Context()))
	require.Len(t, stuck, 1)
}

func TestFlushEndsWhileLaterSendsGoOn(t *testing.T) {
	p := newProducer(t, start(t, 1).Client())
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	// Each callback starts the next send before it returns, so the buffer is never empty.
	var next func(producer.Result, error)
	next = func(producer.Result, error) { _ = p.SendAsync(ctx, message(), next) }
	require.NoError(t, p.SendAsync(ctx, message(), next))
	require.NoError(t, p.Flush(ctx))
	require.NoError(t, ctx.Err())
}

func TestACallbackMaySendOrPanic(t *testing.T) {
	cluster := start(t, 1)
	var log eventLog
	p := newProducer(t, cluster.Client(log.option()))
	require.NoError(t, p.SendAsync(t.Context(), keyed("k"), func(producer.Result, error) {
		_, err := p.Send(t.Context(), keyed("k"))
		assert.NoError(t, err)
		panic("boom")
	}))
	require.NoError(t, p.Flush(t.Context()))
	require.Len(t, cluster.Messages(topic), 2)
	require.ErrorContains(t, log.of(rocketmq.EventCallbackPanicked)[0].Err, "async_test.go")
}

func TestACloseThatRunsOutOfTimeStillCallsBack(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), producer.WithAttemptTimeout(patience))
	held := cluster.On(rmqtest.Send).Hang()
	sent, waiting := sendAsync(t, p, keyed("k")), sendAsync(t, p, keyed("k"))
	held.Wait(1)
	require.ErrorIs(t, p.Close(briefly(t)), context.DeadlineExceeded)

	err := <-sent
	require.ErrorIs(t, err, rocketmq.ErrClosed)
	require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	err = <-waiting
	require.ErrorIs(t, err, rocketmq.ErrClosed)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.NoError(t, p.Close(t.Context()))
}

// A batch's token is the id of its first message, which its smaller successor has too.
func TestAnIdempotentBatchThatIsSplitIsStoredWhole(t *testing.T) {
	cluster := start(t, 1, rmqtest.WithSetting("maxMessageSize", "65536"))
	p := newProducer(t, cluster.Client(), producer.WithIdempotence(), producer.WithAttemptTimeout(time.Second))
	cluster.On(rmqtest.Send).After(2).Times(1).DropReply()
	results, err := p.SendBatch(t.Context(), slices.Repeat([]*rocketmq.Message{{Topic: topic, Body: make([]byte, 2<<10)}}, 100))
	require.NoError(t, err)
	var sent, stored []string
	for _, result := range results {
		sent = append(sent, result.ID+" "+result.OffsetID)
	}
	for _, d := range cluster.Messages(topic) {
		stored = append(stored, d.ID+" "+d.OffsetID())
	}
	require.ElementsMatch(t, sent, stored)
}
