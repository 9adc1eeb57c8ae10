package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
)

// runner calls handlers on a group's workers, guarded against panics and timeouts.
type runner struct {
	*core
	pool    *workpool.Pool
	limiter *rate.Limiter // nil without a rate limit
}

func newRunner(c *core) *runner {
	r := &runner{core: c, pool: workpool.New(c.owner, c.minWorkers, c.maxWorkers, c.handlerTimeout)}
	if c.rateLimit > 0 {
		// A burst of 10 ms absorbs the lateness of timers.
		r.limiter = rate.NewLimiter(rate.Limit(c.rateLimit), int(min(max(c.rateLimit/100, 1), 1e6)))
	}
	return r
}

type coreKey struct{}

// handlerContext keeps the values of Run's context without its end.
func (c *core) handlerContext(run context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(run), coreKey{}, c)
}

// coreOf returns the consumer whose handler got ctx, or nil.
func coreOf(ctx context.Context) *core {
	c, _ := ctx.Value(coreKey{}).(*core)
	return c
}

func (r *runner) setWorkers(least, most int) error {
	if err := checkWorkerRange(least, most); err != nil {
		return err
	}
	r.pool.Resize(least, most)
	return nil
}

// admit waits until the rate limit allows n more messages.
func (r *runner) admit(ctx context.Context, n int) error {
	for r.limiter != nil && n > 0 {
		step := min(n, r.limiter.Burst())
		if err := r.limiter.WaitN(ctx, step); err != nil {
			return err
		}
		n -= step
	}
	return nil
}

// A settler takes the outcome of a handler call, exactly once. That may be
// before a timed-out handler has returned, unless the consumer is ordered.
type settler interface {
	// settle gets nil for success. It must not block.
	settle(err error)
}

// handlerCall is one call of a handler. Embed it in the settler, so that the
// two and the handler's context are a single allocation.
type handlerCall struct {
	call       workpool.Call
	runner     *runner
	sub        *subscription
	deliveries []*rocketmq.Delivery
	settler    settler
}

var errHandlerExited = errors.New("consumer: the handler called runtime.Goexit")

// invoke runs sub's handler on w and gives the outcome to done. It returns when the handler has.
func (r *runner) invoke(ctx context.Context, w *workpool.Worker, c *handlerCall, sub *subscription, deliveries []*rocketmq.Delivery, done settler) {
	c.runner, c.sub, c.deliveries, c.settler = r, sub, deliveries, done
	c.call.Begin(ctx, w, c, r.ordered)
	err := errHandlerExited
	defer func() {
		if took, abandoned := c.call.End(); !abandoned {
			c.conclude(took, err)
		}
	}()
	if r.hooks.BeforeHandle == nil {
		err = sub.handle(&c.call, deliveries)
		return
	}
	info := &rocketmq.HandleInfo{Group: r.group, Deliveries: deliveries}
	observed := r.hooks.BeforeHandle(&c.call, info)
	err = sub.handle(observed, deliveries)
	took := c.call.Elapsed()
	timedOut := c.call.Abandoned() || err != nil && took >= r.handlerTimeout
	r.hooks.AfterHandle(observed, info, rocketmq.HandleOutcome{Elapsed: took, Err: err, TimedOut: timedOut})
}

func (l *listener) handle(ctx context.Context, deliveries []*rocketmq.Delivery) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = newPanicError(value)
		}
	}()
	if l.single != nil {
		err = l.single(ctx, deliveries[0])
	} else {
		err = l.batch(ctx, slices.Clone(deliveries))
	}
	if err != nil {
		// A nil pointer passed off as an error may panic when it is read. Here that counts as the handler's panic.
		_, _ = err.Error(), errors.Is(err, errHandlerExited)
	}
	return err
}

// Overdue implements [workpool.Subject].
func (c *handlerCall) Overdue() { c.conclude(c.call.Elapsed(), errOverdue) }

var errOverdue = fmt.Errorf("%w and is still running", ErrHandlerTimeout)

func (c *handlerCall) conclude(took time.Duration, err error) {
	c.sub.stats.addCall(c.call.Started().Add(took), len(c.deliveries), took, err)
	if err != nil {
		c.runner.emit(c.failure(took, err))
	}
	c.settler.settle(err)
}

func (c *handlerCall) failure(took time.Duration, err error) rocketmq.Event {
	d := c.deliveries[0]
	e := messageEvent(EventHandlerFailed, d, err, "attempt %d failed after %v", d.Attempt, took.Round(time.Microsecond))
	e.Topic, e.Worker, e.Count = c.sub.topic, c.call.Worker().Name(), int64(len(c.deliveries))
	var panicked *PanicError
	switch {
	case errors.As(err, &panicked):
		e.Kind, e.Detail = EventHandlerPanicked, e.Detail+"\n"+panicked.Stack
	case took >= c.runner.handlerTimeout:
		e.Kind = EventHandlerTimedOut
	}
	return e
}

func (r *runner) workerStatuses() []WorkerStatus {
	workers := r.pool.Workers()
	statuses := make([]WorkerStatus, len(workers))
	for i, w := range workers {
		statuses[i].Name = w.Name()
		if call := w.Call(); call != nil {
			deliveries := call.Subject().(*handlerCall).deliveries
			d := deliveries[0]
			statuses[i] = WorkerStatus{
				Name: w.Name(), Messages: len(deliveries), MessageID: d.ID,
				Queue: d.Queue, Offset: d.Offset, Attempt: d.Attempt, Elapsed: call.Elapsed(),
			}
		}
	}
	return statuses
}

// settleFunc makes a settler of a function, where an allocation does not matter.
type settleFunc func(error)

func (f settleFunc) settle(err error) { f(err) }
