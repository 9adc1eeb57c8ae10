package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// numbers is a batch whose messages have the offsets 0, 1 and so on. Its broker takes no retry.
type numbers struct {
	deliveries []rocketmq.Delivery

	mu      sync.Mutex
	settled []int
	dead    []int
}

func newNumbers(n int) *numbers {
	b := &numbers{deliveries: make([]rocketmq.Delivery, n)}
	for i := range b.deliveries {
		b.deliveries[i].Offset, b.deliveries[i].Attempt = int64(i), 1
	}
	return b
}

func (b *numbers) Len() int                          { return len(b.deliveries) }
func (b *numbers) Delivery(i int) *rocketmq.Delivery { return &b.deliveries[i] }

func (b *numbers) Done(i int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settled = append(b.settled, i)
}

func (b *numbers) Redeliver(_ context.Context, i int, _ *rocketmq.Delivery, v retry.Verdict) error {
	if v.Action != retry.DeadLetter {
		return retry.ErrInPlace
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settled, b.dead = append(b.settled, i), append(b.dead, i)
	return nil
}

// start returns a stream that allows two retries, and the function that ends it.
func start(t *testing.T, order Order, h *Handler, after <-chan struct{}) (*Stream, context.CancelFunc) {
	client, err := rocketmq.NewClient("127.0.0.1:1") // Nothing connects.
	require.NoError(t, err)
	d := New(Config{
		MinWorkers: 4, MaxWorkers: 4, Order: order, HandlerTimeout: time.Hour, Noticeable: time.Second,
		Hooks: new(rocketmq.Hooks), Events: &status.Reporter{Client: client},
		Retries: retry.Policy{
			Delay: func(int) time.Duration { return retry.DefaultDelay },
			Limit: func(context.Context, *rocketmq.Delivery) int { return 2 },
		},
	})
	d.Start(t.Context())
	t.Cleanup(func() {
		d.Close()
		require.NoError(t, client.Close(context.Background()))
	})
	open, end := context.WithCancel(t.Context())
	h.Meters = status.NewMeters()
	return d.NewStream(StreamConfig{Open: open, Handler: h, After: after}), end
}

func TestEachMessageIsSettledOnceAndInOrderIfAsked(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			const n = 40
			random, order := rand.New(rand.NewPCG(seed, 0)), Order(seed%2)
			failures, delays := make([]int, n), make([]time.Duration, n)
			var all, hopeless []int
			for i := range n {
				failures[i], delays[i], all = max(random.IntN(8)-4, 0), time.Duration(random.IntN(50))*time.Millisecond, append(all, i)
				if failures[i] > 2 {
					hopeless = append(hopeless, i)
				}
			}
			s, end := start(t, order, &Handler{Size: 1, Single: func(_ context.Context, d *rocketmq.Delivery) error {
				if time.Sleep(delays[d.Offset]); d.Attempt <= failures[d.Offset] {
					return errors.New("failed")
				}
				return nil
			}}, nil)
			b := newNumbers(n)
			s.Add(b)
			time.Sleep(5 * time.Minute) // of the bubble's clock
			end()
			require.True(t, s.Drain(time.Second, nil))
			require.ElementsMatch(t, all, b.settled)
			require.ElementsMatch(t, hopeless, b.dead)
			require.Equal(t, order == ByQueue, slices.IsSorted(b.settled))
		})
	}
}

func TestAClosedStreamFinishesItsCallsAndNamesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		s, end := start(t, Unordered, &Handler{Size: 1, Single: func(context.Context, *rocketmq.Delivery) error {
			<-release
			return nil
		}}, nil)
		b := newNumbers(6)
		s.Add(b)
		time.Sleep(2 * time.Second)
		q := status.Queue{Condition: status.Condition{State: status.Running}}
		s.Describe(&q)
		require.Equal(t, status.Blocked, q.State)
		require.Zero(t, q.Blocker.Offset)

		end()
		var unbegun []int
		s.Close(func(i int) { unbegun = append(unbegun, i) })
		require.Equal(t, []int{4, 5}, unbegun)
		require.False(t, syncx.IsClosed(s.Idle()))
		close(release)
		<-s.Idle()
		require.ElementsMatch(t, []int{0, 1, 2, 3}, b.settled)
	})
}

func TestAnOrderedStreamWaitsForTheOneBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := make(chan struct{})
		s, end := start(t, ByQueue, &Handler{Size: 2, Batch: func(context.Context, []*rocketmq.Delivery) error { return nil }}, before)
		defer end()
		b := newNumbers(3)
		s.Add(b)
		synctest.Wait()
		require.Empty(t, b.settled)
		require.True(t, s.Resting())
		close(before)
		synctest.Wait()
		require.Equal(t, []int{0, 1, 2}, b.settled)
	})
}
