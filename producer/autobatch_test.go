package producer_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestPlainSendsShareRequestsAndOthersGoAlone(t *testing.T) {
	const each = 200
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), producer.WithAutoBatching(), producer.WithAttemptTimeout(patience))
	requestsFor := func(next func(i int) *rocketmq.Message) int {
		requests := cluster.On(rmqtest.Send).Delay(10 * time.Millisecond)
		defer requests.Clear()
		var outcomes []<-chan error
		for i := range each {
			outcomes = append(outcomes, sendBeside(t, p, next(i)))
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
		outcomes = append(outcomes, sendBeside(t, p, message()))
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
	t.Run("Send", func(t *testing.T) { batchesShrink(t, sendBeside) })
	t.Run("SendAsync", func(t *testing.T) { batchesShrink(t, sendAsync) })
}

func batchesShrink(t *testing.T, begin func(*testing.T, *producer.DefaultProducer, *rocketmq.Message) <-chan error) {
	cluster := start(t, 1, rmqtest.WithSetting("maxMessageSize", "65536"))
	p := newProducer(t, cluster.Client(), producer.WithAutoBatching(), producer.WithCompression(producer.NoCompression, 0))
	requests := cluster.On(rmqtest.Send).Delay(5 * time.Millisecond)
	small, tooLarge := &rocketmq.Message{Topic: topic, Body: make([]byte, 2<<10)}, &rocketmq.Message{Topic: topic, Body: make([]byte, 70<<10)}
	var outcomes []<-chan error
	var refused <-chan error
	for i := range 1000 {
		if outcomes = append(outcomes, begin(t, p, small)); i == 50 {
			refused = begin(t, p, tooLarge)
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
