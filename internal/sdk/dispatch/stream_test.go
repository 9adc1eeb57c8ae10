package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const keys = 5

// numbers is a batch whose messages have the offsets 0, 1 and so on, and take turns at the keys. Its broker takes no retry.
type numbers struct {
	deliveries []rocketmq.Delivery

	mu      sync.Mutex
	settled []int
	dead    []int
}

func newNumbers(n int) *numbers {
	b := &numbers{deliveries: make([]rocketmq.Delivery, n)}
	for i := range b.deliveries {
		b.deliveries[i].Offset, b.deliveries[i].Attempt, b.deliveries[i].ShardingKey = int64(i), 1, strconv.Itoa(i%keys)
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
	return startLimited(t, order, h, after, 0)
}

func startLimited(t *testing.T, order Order, h *Handler, after <-chan struct{}, perSecond float64) (*Stream, context.CancelFunc) {
	client, err := rocketmq.NewClient("127.0.0.1:1", rocketmq.WithDialer(new(net.Dialer).DialContext)) // Nothing connects.
	require.NoError(t, err)
	d := New(Config{
		MinWorkers: 4, MaxWorkers: 4, Order: order, Key: func(d *rocketmq.Delivery) string { return d.ShardingKey }, HandlerTimeout: time.Hour, Noticeable: time.Second,
		RateLimit: perSecond, Hooks: new(rocketmq.Hooks), Events: &status.Reporter{Client: client},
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

type outcomes []error

func (o outcomes) Error() string  { return "some failed" }
func (o outcomes) At(i int) error { return o[i] }

// inOrder reports whether each key's offsets ascend.
func inOrder(offsets []int) bool {
	last := map[int]int{}
	for _, offset := range offsets {
		if offset < last[offset%keys] {
			return false
		}
		last[offset%keys] = offset
	}
	return true
}

// flaky returns a handler that takes its time and fails as planned, in one of three shapes.
func flaky(random *rand.Rand, failures []int) *Handler {
	delays := make([]time.Duration, len(failures))
	for i := range delays {
		delays[i] = time.Duration(random.IntN(50)) * time.Millisecond
	}
	single := func(_ context.Context, d *rocketmq.Delivery) error {
		if time.Sleep(delays[d.Offset]); d.Attempt <= failures[d.Offset] {
			return errors.New("failed")
		}
		return nil
	}
	shape := random.IntN(3)
	if shape == 0 {
		return &Handler{Size: 1, Single: single}
	}
	return &Handler{Size: 7, Wait: time.Duration(shape-1) * time.Second, Batch: func(ctx context.Context, batch []*rocketmq.Delivery) error {
		var each outcomes
		for _, d := range batch {
			each = append(each, single(ctx, d))
		}
		return each
	}}
}

func TestEachMessageIsSettledOnceAndInOrderIfAsked(t *testing.T) {
	for seed := range uint64(90) {
		synctest.Test(t, func(t *testing.T) {
			const n = 40
			random, order := rand.New(rand.NewPCG(seed, 0)), Order(seed%3)
			failures := make([]int, n)
			var all, hopeless []int
			for i := range n {
				failures[i], all = max(random.IntN(8)-4, 0), append(all, i)
				if failures[i] > 2 {
					hopeless = append(hopeless, i)
				}
			}
			s, end := start(t, order, flaky(random, failures), nil)
			b := newNumbers(n)
			s.Add(b)
			time.Sleep(5 * time.Minute) // of the bubble's clock
			end()
			require.True(t, s.Drain(time.Second, nil))
			require.ElementsMatch(t, all, b.settled, "seed %d", seed)
			require.ElementsMatch(t, hopeless, b.dead, "seed %d", seed)
			require.Equal(t, order == ByQueue, slices.IsSorted(b.settled), "seed %d", seed)
			require.True(t, order == Unordered || inOrder(b.settled), "seed %d", seed)
		})
	}
}

func TestADrainByKeyLeavesNoGap(t *testing.T) {
	for seed := range uint64(90) {
		synctest.Test(t, func(t *testing.T) {
			const n = 400
			random, failures := rand.New(rand.NewPCG(seed, 0)), make([]int, n)
			for i := range failures {
				failures[i] = max(random.IntN(40)-37, 0)
			}
			s, end := start(t, ByKey, flaky(random, failures), nil)
			b := newNumbers(n)
			s.Add(b)
			time.Sleep(time.Duration(1+random.IntN(500)) * time.Millisecond)
			end()
			require.True(t, s.Drain(time.Hour, nil))
			require.True(t, inOrder(b.settled), "seed %d", seed)
			require.Len(t, b.settled, slices.Max(b.settled)+1, "seed %d", seed)
		})
	}
}

func TestAKeyThatFailsToTheEndOfTheDrainIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, end := start(t, ByKey, &Handler{Size: 1, Single: func(_ context.Context, d *rocketmq.Delivery) error {
			if d.Offset == 1 {
				return &retry.Verdict{Action: retry.Wait}
			}
			return nil
		}}, nil)
		b := newNumbers(2 * keys)
		s.Add(b)
		time.Sleep(time.Second)
		end()
		require.False(t, s.Drain(time.Second, ErrDrainTimeout))
		<-s.Idle()
		require.ElementsMatch(t, []int{0, 2, 3, 4, 5, 7, 8, 9}, b.settled)
	})
}

// sibling returns another stream of the same handler.
func sibling(t *testing.T, s *Stream) *Stream {
	return s.dispatcher.NewStream(StreamConfig{Open: t.Context(), Handler: s.config.Handler})
}

func TestATrickleOverManyStreamsMakesFewCalls(t *testing.T) {
	for order := range ByKey + 1 {
		synctest.Test(t, func(t *testing.T) {
			var sizes []int
			first, end := start(t, order, &Handler{Size: 500, Wait: 500 * time.Millisecond, Batch: func(_ context.Context, batch []*rocketmq.Delivery) error {
				sizes = append(sizes, len(batch))
				return nil
			}}, nil)
			defer end()
			streams := []*Stream{first}
			for range 7 {
				streams = append(streams, sibling(t, first))
			}
			for i := range 1000 {
				streams[i%len(streams)].Add(newNumbers(1))
				time.Sleep(2*time.Millisecond + time.Nanosecond)
			}
			time.Sleep(500 * time.Millisecond)
			synctest.Wait()
			require.Equal(t, []int{250, 250, 250, 250}, sizes)
		})
	}
}

func TestTheLossOfOneStreamEndsASharedCallAndCostsTheOthersNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errLost := errors.New("lost")
		var attempts []int
		lost, end := start(t, ByQueue, &Handler{Size: 2, Wait: time.Second, Batch: func(ctx context.Context, batch []*rocketmq.Delivery) error {
			if attempts = append(attempts, batch[0].Attempt); len(batch) == 1 {
				return nil
			}
			<-ctx.Done()
			assert.ErrorIs(t, context.Cause(ctx), errLost)
			return ctx.Err()
		}}, nil)
		defer end()
		gone, kept := newNumbers(1), newNumbers(1)
		lost.Add(gone)
		sibling(t, lost).Add(kept)
		synctest.Wait()
		lost.Cancel(errLost)
		time.Sleep(time.Minute)
		synctest.Wait()
		require.Equal(t, []int{1, 1}, attempts)
		require.Empty(t, gone.settled)
		require.Equal(t, []int{0}, kept.settled)
	})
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
		require.Equal(t, []int{4, 5}, s.Close())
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
		require.Zero(t, s.Demand())
		close(before)
		synctest.Wait()
		require.Equal(t, []int{0, 1, 2}, b.settled)
	})
}

func TestWhatFollowsAMessageThatRunsOutOfAttemptsIsNeitherLostNorBlamed(t *testing.T) {
	failed := errors.New("failed")
	for _, follower := range []error{nil, failed} {
		synctest.Test(t, func(t *testing.T) {
			var handled []int
			s, end := start(t, ByQueue, &Handler{Size: 9, Batch: func(_ context.Context, batch []*rocketmq.Delivery) error {
				each := outcomes(slices.Repeat([]error{follower}, len(batch)))
				for i, d := range batch {
					if d.Offset == 1 {
						each[i] = failed
						break
					}
					assert.Equal(t, 1, d.Attempt)
					each[i], handled = nil, append(handled, int(d.Offset))
				}
				return each
			}}, nil)
			defer end()
			b := newNumbers(4)
			s.Add(b)
			time.Sleep(time.Minute)
			synctest.Wait()
			require.Equal(t, []int{0, 2, 3}, handled)
			require.Equal(t, []int{1}, b.dead)
		})
	}
}

func TestStreamsWithABacklogTakeTurnsAtABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, end := start(t, Unordered, &Handler{Size: 10, Wait: time.Second, Batch: func(context.Context, []*rocketmq.Delivery) error {
			time.Sleep(time.Second)
			return nil
		}}, nil)
		defer end()
		older, newer := newNumbers(1000), newNumbers(1000)
		first.Add(older)
		time.Sleep(time.Millisecond)
		sibling(t, first).Add(newer)
		time.Sleep(3 * time.Second)
		synctest.Wait()
		first.dispatcher.SetPaused(true, first.config.Handler)
		time.Sleep(2 * time.Second)
		synctest.Wait()
		require.Len(t, newer.settled, 60, "half of the 12 calls that began once both had messages")
	})
}

// A worker that waited on a mutex meanwhile would stop the bubble's clock, as it would in an application's test.
func TestARateLimitKeepsItsPaceUnderSynctest(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s, end := startLimited(t, Unordered, &Handler{Size: 2, Wait: wait, Batch: func(context.Context, []*rocketmq.Delivery) error {
				time.Sleep(time.Millisecond)
				return nil
			}}, nil, 10)
			b := newNumbers(40)
			s.Add(b)
			time.Sleep(2 * time.Second)
			end()
			require.True(t, s.Drain(time.Second, nil))
			require.Len(t, b.settled, 20)
		})
	}
}

func TestRemovingAPausedHandlerDoesNotCallIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &Handler{Size: 9, Wait: time.Second, Batch: func(context.Context, []*rocketmq.Delivery) error { return nil }}
		s, end := start(t, Unordered, h, nil)
		s.dispatcher.SetPaused(true, h)
		b := newNumbers(2)
		s.Add(b)
		end()
		require.NoError(t, s.dispatcher.Remove(t.Context(), h, time.Second))
		require.True(t, s.Drain(time.Second, nil))
		require.Empty(t, b.settled)
	})
}
