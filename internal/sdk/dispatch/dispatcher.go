// Package dispatch calls a consumer's handlers: on which worker, in what order, for how long, and what follows a failure.
// It knows no offsets, receipts or requests. Messages come to a [Stream] in batches, and each [Batch] settles its own.
package dispatch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/time/rate"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// CancelGrace is how long a handler gets to notice that its context has ended.
const CancelGrace = 500 * time.Millisecond

// ErrDrainTimeout is exported by the consumer package.
var ErrDrainTimeout = errors.New("consumer: handlers still running after the drain timeout")

type Config struct {
	Owner                  workpool.Owner
	MinWorkers, MaxWorkers int
	Order                  Order
	// Key is needed for ByKey. It must not panic.
	Key            func(*rocketmq.Delivery) string
	HandlerTimeout time.Duration
	// Noticeable is how long an ordinary wait must last to show in a status.
	Noticeable time.Duration
	RateLimit  float64 // messages per second, or 0
	Retries    retry.Policy
	Hooks      *rocketmq.Hooks
	Events     *status.Reporter
	// Panicked makes the error that a handler's panic counts as.
	Panicked func(value any, stack string) error
}

// Dispatcher runs the streams of one consumer on its workers.
type Dispatcher struct {
	config    Config
	pool      *workpool.Pool
	limiter   *rate.Limiter // nil without a rate limit
	tickets   atomic.Int64
	admitting syncx.Lock // held from the wait for the limiter until the messages are taken; a mutex would stop synctest's clock

	mu       sync.Mutex
	calls    context.Context // the parent of every handler's context; nil until Start
	endCalls context.CancelCauseFunc
	streams  map[*Stream]struct{}
}

// New returns a dispatcher that has no goroutine until Start.
func New(c Config) *Dispatcher {
	d := &Dispatcher{config: c, pool: workpool.New(c.Owner, c.MinWorkers, c.MaxWorkers, c.HandlerTimeout), streams: make(map[*Stream]struct{})}
	if c.RateLimit > 0 {
		// A burst of 10 ms absorbs the lateness of timers.
		d.limiter = rate.NewLimiter(rate.Limit(c.RateLimit), int(min(max(c.RateLimit/100, 1), 1e6)))
		d.admitting = syncx.NewLock()
	}
	return d
}

// Start must precede NewStream. Handlers get the values of ctx, but not its end.
func (d *Dispatcher) Start(ctx context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls, d.endCalls = context.WithCancelCause(context.WithoutCancel(ctx))
	d.pool.Start()
}

// Cancel ends the context of every handler.
func (d *Dispatcher) Cancel(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.calls != nil {
		d.endCalls(cause)
	}
}

// Close ends the workers. A handler that ignores its context cannot be ended, so it is left behind.
func (d *Dispatcher) Close() {
	d.Cancel(rocketmq.ErrClosed)
	syncx.AwaitFor(CancelGrace, d.pool.Close())
}

func (d *Dispatcher) SetWorkers(least, most int) { d.pool.Resize(least, most) }

func (d *Dispatcher) WorkerRange() (least, most int) { return d.pool.Bounds() }

// SetPaused starts no more calls of the handlers, or undoes that.
func (d *Dispatcher) SetPaused(paused bool, handlers ...*Handler) {
	for _, h := range handlers {
		h.paused.Store(paused)
	}
	for _, s := range d.allStreams() {
		s.reconsider()
	}
}

func (h *Handler) Paused() bool { return h.paused.Load() }

func (d *Dispatcher) allStreams() []*Stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.streams))
}

// Remove keeps the streams of retry topics from calling h, and waits for their calls.
func (d *Dispatcher) Remove(ctx context.Context, h *Handler, limit time.Duration) error {
	h.removed.Store(true)
	d.SetPaused(h.Paused(), h) // The retries that it has parked are looked at again.
	for deadline := time.Now().Add(limit); h.retriesRunning.Load() > 0; {
		if time.Now().After(deadline) {
			return ErrDrainTimeout
		}
		if err := syncx.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// holdForRetry returns h, which Remove then waits for, or nil if h is nil or has been removed.
func (h *Handler) holdForRetry() *Handler {
	if h == nil {
		return nil
	}
	if h.retriesRunning.Inc(); h.removed.Load() {
		h.retriesRunning.Dec()
		return nil
	}
	return h
}

// admit waits until the rate limit allows n more messages.
func (d *Dispatcher) admit(ctx context.Context, n int) (err error) {
	for burst := d.limiter.Burst(); n > 0 && err == nil; n -= burst {
		err = d.limiter.WaitN(ctx, min(n, burst))
	}
	return err
}
