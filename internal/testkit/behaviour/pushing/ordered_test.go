package pushing_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestOrderedRetriesInPlace(t *testing.T) {
	s := newScene(t, 1)
	s.send(2)
	var calls stage.Log[int]
	third := newGate(t)
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if calls.Add(numberOf(d)); numberOf(d) == 0 && d.Attempt < 3 {
			return consumer.RetryAfter(50*time.Millisecond, errHandler)
		}
		third.wait()
		return nil
	}, consumer.WithOrdered(), consumer.WithCommitInterval(5*time.Millisecond))
	s.Until("the third attempt", func() bool { return calls.Len() == 3 })
	q := m.awaitState(consumer.StateRetrying)
	require.ErrorIs(t, q.Err, errHandler)
	require.True(t, q.Locked)
	require.Zero(t, s.Stored())
	third.open()
	s.Until("both to be committed", func() bool { return s.Stored() == 2 })
	require.Equal(t, []int{0, 0, 0, 1}, calls.All())
}

func TestOrderedWaitsForATimedOutCall(t *testing.T) {
	s := newScene(t, 1)
	s.send(2)
	var calls stage.Log[int]
	slow := newGate(t)
	m := s.start(func(ctx context.Context, d *rocketmq.Delivery) error {
		if calls.Add(numberOf(d)); calls.Len() > 1 {
			return nil
		}
		<-ctx.Done()
		slow.wait()
		return ctx.Err()
	}, consumer.WithOrdered(), consumer.WithHandlerTimeout(20*time.Millisecond), consumer.WithStallThreshold(300*time.Millisecond), retryAtOnce())
	m.awaitState(consumer.StateBlocked)
	require.Equal(t, []int{0}, calls.All())
	slow.open()
	s.Until("the rest", func() bool { return calls.Len() == 3 })
	require.Equal(t, []int{0, 0, 1}, calls.All())
}

// orderCheck fails the test if a queue has two calls at once, or skips or repeats an offset.
type orderCheck struct {
	t     *testing.T
	pace  atomic.Duration
	calls atomic.Int64
	mu    sync.Mutex
	next  map[rocketmq.Queue]int64
}

func (c *orderCheck) handle(_ context.Context, d *rocketmq.Delivery) error {
	c.mu.Lock()
	assert.Equal(c.t, c.next[d.Queue], d.Offset, "on %v", d.Queue)
	c.next[d.Queue] = -1
	c.mu.Unlock()
	time.Sleep(c.pace.Load())
	c.mu.Lock()
	c.next[d.Queue] = d.Offset + 1
	c.mu.Unlock()
	c.calls.Inc()
	return nil
}

func TestOrderedMembersComeAndGoWithoutRepeats(t *testing.T) {
	s := newScene(t, 6)
	total := len(s.send(6000))
	check := &orderCheck{t: t, next: map[rocketmq.Queue]int64{}}
	check.pace.Store(20 * time.Millisecond)
	a := s.start(check.handle, consumer.WithOrdered()).ready()
	b := s.start(check.handle, consumer.WithOrdered())
	s.Until("a split in two", func() bool { return a.reads(3) && b.reads(3) })
	c := s.start(check.handle, consumer.WithOrdered())
	s.Until("a split in three", func() bool { return a.reads(2) && b.reads(2) && c.reads(2) })
	require.NoError(t, a.stop())
	require.NoError(t, b.stop())
	s.Until("the last member to have all", func() bool { return c.reads(6) })
	check.pace.Store(0)
	s.Until("every message", func() bool { return s.Stored() == total })
	require.EqualValues(t, total, check.calls.Load())
}

// lockAsStranger locks or unlocks q in the name of a client that does not exist, and reports whether it got the lock.
func (s *scene) lockAsStranger(code int32, q rocketmq.Queue) bool {
	body := protocol.LockQueues{Group: s.Group, ClientID: "stranger", Queues: []protocol.Queue{{Topic: q.Topic, BrokerName: q.Broker, ID: int32(q.ID)}}}
	response, err := s.Call(s.T, s.Masters(s.T)[0], protocol.NewRequest(code, nil, protocol.EncodeBody(body)))
	require.NoError(s.T, err)
	var granted protocol.LockedQueues
	return protocol.DecodeBody(response.Body, &granted) == nil && len(granted.Queues) == 1
}

func TestOrderedQueueWaitsForAnotherOwnersLock(t *testing.T) {
	s := newScene(t, 1)
	var got stage.Log[int]
	earlier := s.start(collect(&got), consumer.WithOrdered()).ready()
	queue := earlier.queues()[0].Queue
	require.False(t, s.lockAsStranger(protocol.ReqLockQueues, queue))
	require.NoError(t, earlier.stop())
	require.True(t, s.lockAsStranger(protocol.ReqLockQueues, queue), "a member unlocks when it stops")

	want := s.send(3)
	m := s.start(collect(&got), consumer.WithOrdered(), consumer.WithStallThreshold(100*time.Millisecond))
	m.awaitStall(string(consumer.StateLockNotHeld))
	require.Zero(t, got.Len())
	s.lockAsStranger(protocol.ReqUnlockQueues, queue)
	s.expectOnce(&got, want)
}
