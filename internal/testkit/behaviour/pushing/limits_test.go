package pushing_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestWorkerRateAndMemoryLimitsHoldTogether(t *testing.T) {
	s := newScene(t, 16)
	s.padding = 64 << 10 // compressed on the wire, so only the client can keep the limit
	for range 12 {
		s.send(32)
	}
	const limit = 16 << 20
	var running, handled atomic.Int32
	began := time.Now()
	m := s.start(func(context.Context, *rocketmq.Delivery) error {
		assert.EqualValues(t, 1, running.Inc())
		assert.LessOrEqual(t, float64(handled.Inc()), 1+50*time.Since(began).Seconds())
		time.Sleep(time.Millisecond)
		running.Dec()
		return nil
	}, consumer.WithWorkers(1), consumer.WithRateLimit(50), consumer.WithBufferBytes(limit))
	most := 0
	s.Until("a full buffer and some progress", func() bool {
		buffered := 0
		for _, q := range m.Status().Queues {
			buffered += q.BufferedBytes
		}
		most = max(most, buffered)
		return handled.Load() >= 50 && most > limit/2
	})
	require.LessOrEqual(t, most, limit)
}

func TestRateLimitCountsTheMessagesOfABatch(t *testing.T) {
	for name, mode := range map[string]consumer.PushOption{"concurrent": consumer.WithWorkers(20), "ordered": consumer.WithOrdered()} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			want := s.send(100)
			var got stage.Log[int]
			began := time.Now()
			m := s.member(mode, consumer.WithRateLimit(200), consumer.WithBatchSize(10))
			require.NoError(t, m.SubscribeBatch(s.Topic, rocketmq.All(), func(_ context.Context, batch []*rocketmq.Delivery) error {
				for _, d := range batch {
					got.Add(numberOf(d))
				}
				assert.LessOrEqual(t, float64(got.Len()), 2+200*time.Since(began).Seconds())
				return nil
			}))
			m.run()
			s.expectOnce(&got, want)
		})
	}
}

func TestBufferIsBoundedByCount(t *testing.T) {
	s := newScene(t, 1)
	want := s.preload(100)
	var got stage.Log[int]
	held := newGate(t)
	m := s.start(func(ctx context.Context, d *rocketmq.Delivery) error {
		held.wait()
		return collect(&got)(ctx, d)
	}, consumer.WithBufferMessages(10), consumer.WithPullBatchSize(3))
	q := m.awaitState(consumer.StateBlocked)
	require.Equal(t, 10, q.Buffered)
	require.EqualValues(t, 100, q.Lag)
	held.open()
	s.expectOnce(&got, want)
}

func TestWorkersCanChangeWhileRunningAndNeverSlowAnotherGroup(t *testing.T) {
	s := newScene(t, 2)
	want := s.send(40)
	var running atomic.Int32
	held := newGate(t)
	blocked := s.start(func(context.Context, *rocketmq.Delivery) error {
		running.Inc()
		held.wait()
		return nil
	}, consumer.WithWorkerRange(1, 3))
	s.Until("three calls", func() bool { return running.Load() == 3 })

	var got stage.Log[int]
	blocked.neighbour(collect(&got))
	s.expectOnce(&got, want)
	require.EqualValues(t, 3, running.Load())

	require.NoError(t, blocked.SetWorkers(2, 7))
	s.Until("seven calls", func() bool { return running.Load() == 7 })
	require.NoError(t, blocked.SetWorkers(1, 2))
	held.open()
	s.Until("two workers to finish the rest", func() bool { return running.Load() == 40 && len(blocked.Status().Workers) == 2 })
}

// crowded returns a scene whose 16 queues each hold two messages, of which the limit has room for four.
func crowded(t *testing.T) (s *scene, want []int, limit int) {
	s = newScene(t, 16)
	s.padding = 64 << 10
	return s, s.send(32), 4 * s.padding
}

func TestQueuesTakeTurnsWithMessagesLargerThanTheirShare(t *testing.T) {
	s, want, limit := crowded(t)
	var got stage.Log[int]
	var held atomic.Int64
	blocked := newGate(t)
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		defer held.Sub(int64(len(d.Body)))
		assert.LessOrEqual(t, held.Add(int64(len(d.Body))), int64(limit))
		blocked.wait()
		got.Add(numberOf(d))
		return nil
	}, consumer.WithBufferBytes(limit), consumer.WithStallThreshold(time.Hour))
	s.Until("every queue to know of its backlog", func() bool {
		return m.reads(16) && !slices.ContainsFunc(m.queues(), func(q consumer.QueueStatus) bool { return q.Lag == 0 }) && held.Load() >= int64(limit)
	})
	blocked.open()
	s.expectOnce(&got, want)
}

func TestStuckQueuesWithLargeMessagesDoNotStopTheOthers(t *testing.T) {
	s, _, limit := crowded(t)
	var begun atomic.Int64
	stuck := newGate(t)
	s.start(func(context.Context, *rocketmq.Delivery) error {
		begun.Inc()
		stuck.wait()
		return nil
	}, consumer.WithBufferBytes(limit), consumer.WithStallThreshold(100*time.Millisecond))
	s.Until("a call for each queue", func() bool { return begun.Load() == 16 })
}

func TestPausedQueuesWithLargeMessagesLeaveTheRoomToOthers(t *testing.T) {
	s, want, limit := crowded(t)
	var got, others stage.Log[int]
	m := s.member(consumer.WithBufferBytes(limit), consumer.WithStallThreshold(time.Hour))
	require.NoError(t, m.Subscribe(s.Topic, rocketmq.All(), collect(&got)))
	require.NoError(t, m.Pause(s.Topic))
	m.run()
	s.Until("every queue to know of its backlog", func() bool {
		return m.reads(16) && !slices.ContainsFunc(m.queues(), func(q consumer.QueueStatus) bool { return q.Lag == 0 })
	})

	other := s.newGroup(s.Bed.Topic(t, 1))
	other.padding = s.padding
	sent := other.send(2)
	require.NoError(t, m.Subscribe(other.Topic, rocketmq.All(), collect(&others)))
	s.Until("the topic that is not paused", func() bool { return others.Len() == len(sent) })
	require.NoError(t, m.Resume(s.Topic))
	s.Until("the topic that was paused", func() bool { return got.Len() == len(want) })
}

func TestWorkersAndCommitsRunOnlyWhenThereIsWork(t *testing.T) {
	s := newScene(t, 4)
	m := s.start(collect(new(stage.Log[int]))).ready()
	stacks := workpool.Owner{Client: m.client.ID(), Group: s.Group}.Stacks
	require.NotContains(t, stacks(), "ConsumeMessageThread")
	require.NotContains(t, stacks(), "HandlerTimeoutService")
	s.send(8)
	s.Until("the commits", func() bool { return s.Stored() == 8 })
	require.Contains(t, stacks(), "ConsumeMessageThread")
	s.Until("the commit loops to end", func() bool { return !strings.Contains(stacks(), "commitSoon") })
}

func TestAHungBrokersQueuesWithLargeMessagesLeaveTheRoomToOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const size, perBroker = 1000, 80
		cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("scans", 4), rmqtest.WithWaitTimeout(time.Minute))
		for range 2 * perBroker / 8 {
			var round []*rocketmq.Message
			for range 8 { // one for each queue
				round = append(round, &rocketmq.Message{Topic: "scans", Body: make([]byte, size)})
			}
			cluster.SeedMessages(round...)
		}
		push, err := consumer.NewPush(cluster.Client(), "archive", consumer.WithStart(consumer.FromFirst()), consumer.WithBufferBytes(2*size))
		require.NoError(t, err)
		var healthy atomic.Int64
		require.NoError(t, push.Subscribe("scans", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
			if time.Sleep(20 * time.Millisecond); d.Queue.Broker == "broker-b" { // of the bubble's clock
				healthy.Inc()
			}
			return nil
		}))
		go push.Run(t.Context()) //nolint:errcheck // The bubble fails if it does not end.
		cluster.WaitUntil("the queues to take turns", func() bool { return healthy.Load() >= 8 })
		cluster.Broker(0).On(rmqtest.Pull).Hang()
		cluster.WaitUntil("the other broker's messages", func() bool { return healthy.Load() == perBroker })
	})
}
