package producer_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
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

func TestPlainSendsShareRequestsAndOthersGoAlone(t *testing.T) {
	const each = 200
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), producer.WithAutoBatching(), producer.WithAttemptTimeout(patience))
	requestsFor := func(next func(i int) *rocketmq.Message) int {
		requests := cluster.On(rmqtest.Send).Delay(10 * time.Millisecond)
		defer requests.Clear()
		var outcomes []<-chan error
		for i := range each {
			outcomes = append(outcomes, sendAsync(t, p, next(i)))
		}
		for _, outcome := range outcomes {
			require.NoError(t, <-outcome)
		}
		return requests.Hits()
	}
	require.Less(t, requestsFor(func(int) *rocketmq.Message { return message() }), each/2)
	require.Equal(t, each, requestsFor(func(i int) *rocketmq.Message { return keyed(strconv.Itoa(i)) }))
	require.Equal(t, each, requestsFor(func(int) *rocketmq.Message {
		return &rocketmq.Message{Topic: topic, Body: []byte("m"), Delay: time.Hour}
	}))
	require.Len(t, cluster.Messages(topic), 2*each)
}

func TestStuckRequestsHoldUpNoLaterSend(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), producer.WithAutoBatching(), producer.WithAttemptTimeout(patience))
	const stuck = 4
	held := cluster.On(rmqtest.Send).Times(stuck).Hang()
	var outcomes []<-chan error
	for i := range stuck - 1 {
		outcomes = append(outcomes, sendAsync(t, p, message()))
		held.Wait(i + 1)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	abandoned := make(chan error, 1)
	go func() {
		_, err := p.Send(ctx, message())
		abandoned <- err
	}()
	held.Wait(stuck)
	giveUp()
	require.ErrorIs(t, <-abandoned, rocketmq.ErrOutcomeUnknown)

	send(t, p, message())
	require.Len(t, cluster.Messages(topic), 1)
	held.Clear()
	for _, outcome := range outcomes {
		require.NoError(t, <-outcome)
	}
	cluster.WaitForMessages(topic, stuck+1)
}

func TestBatchesShrinkToWhatTheBrokerTakes(t *testing.T) {
	cluster := start(t, 1, rmqtest.WithSetting("maxMessageSize", "65536"))
	p := newProducer(t, cluster.Client(), producer.WithAutoBatching(), producer.WithCompression(producer.NoCompression, 0))
	requests := cluster.On(rmqtest.Send).Delay(5 * time.Millisecond)
	small, tooLarge := &rocketmq.Message{Topic: topic, Body: make([]byte, 2<<10)}, &rocketmq.Message{Topic: topic, Body: make([]byte, 70<<10)}
	var outcomes []<-chan error
	var refused <-chan error
	for i := range 1000 {
		if outcomes = append(outcomes, sendAsync(t, p, small)); i == 50 {
			refused = sendAsync(t, p, tooLarge)
		}
	}
	for _, outcome := range outcomes {
		require.NoError(t, <-outcome)
	}
	require.ErrorContains(t, <-refused, "maxMessageSize")
	require.Less(t, requests.Hits(), 500, "they are still batched")
	require.Len(t, cluster.Messages(topic), 1000)

	batch := slices.Repeat([]*rocketmq.Message{small}, 200)
	batch[100] = tooLarge
	_, err := newProducer(t, cluster.Client(), producer.WithCompression(producer.NoCompression, 0)).SendBatch(t.Context(), batch)
	require.ErrorContains(t, err, "1 of 200")
	require.Len(t, cluster.Messages(topic), 1199)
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
