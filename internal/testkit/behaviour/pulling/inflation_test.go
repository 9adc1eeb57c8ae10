package pulling_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
)

func TestCompressedBodiesCountAtTheirInflatedSize(t *testing.T) {
	const count, size, limit = 20, 256 << 10, 1 << 20
	s := stage.New(t, 1)
	s.SendCompressible(count, size)
	awaitFull := func(status func() consumer.Status) {
		s.Until("a full buffer", func() bool {
			for _, q := range status().Queues {
				require.LessOrEqual(t, q.BufferedBytes, limit)
				if q.State == consumer.StateFlowControl || q.BufferedBytes > size {
					return true
				}
			}
			return false
		})
	}

	poller := newPoller(s, consumer.WithBufferBytes(limit), consumer.WithOffsetStore(consumer.NewMemoryOffsetStore()))
	require.NoError(t, poller.Assign(rocketmq.All(), s.Queue(0)))
	awaitFull(poller.Status)
	poll(s, poller, count+1)
	assert.EqualValues(t, count, poller.Status().Queues[0].MaxOffset-1)
	pollNothing(s, poller)

	push, err := consumer.NewPush(s.NewClient(), s.Group, consumer.WithStart(consumer.FromFirst()), consumer.WithBufferBytes(limit))
	require.NoError(t, err)
	var handled stage.Log[int64]
	require.NoError(t, push.Subscribe(s.Topic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		handled.Add(d.Offset)
		return nil
	}))
	require.NoError(t, push.Pause())
	stopped := make(chan error, 1)
	go func() { stopped <- push.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	awaitFull(push.Status)
	require.NoError(t, push.Resume())
	s.Until("every message", func() bool { return handled.Len() == count+1 })

	var next int64
	for d, err := range admin.New(s.NewClient()).FindByTime(s.Context(t), s.Topic, time.Time{}, time.Time{}) {
		require.NoError(t, err)
		require.Equal(t, next, d.Offset)
		next++
	}
	assert.EqualValues(t, count+1, next)
}
