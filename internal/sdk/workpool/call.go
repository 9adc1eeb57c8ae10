package workpool

import (
	"context"
	"errors"
	"time"

	"go.uber.org/atomic"
)

// ErrTimeout is the cause with which an overdue call's context ends.
var ErrTimeout = errors.New("consumer: the handler timed out")

// Subject is what a call works on.
type Subject interface {
	// Overdue is called at most once, from the pool's watch, when the call has
	// outlasted its timeout and End will report it as abandoned. The watch waits for it.
	Overdue()
}

const (
	running int32 = iota
	abandoned
	returned
)

// Call is one timed piece of work, and the context that the work gets.
// A timer and a place in the parent's list of children cost more than a quick
// handler does, so they are only set up once the work asks about its end.
type Call struct {
	parent  context.Context
	worker  *Worker
	subject Subject
	started time.Duration
	timed   atomic.Pointer[timedContext]
	state   atomic.Int32
	patient bool
}

type timedContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

// Begin starts c, which must be new, on w. A patient call is never abandoned,
// though its context still ends at the timeout.
func (c *Call) Begin(parent context.Context, w *Worker, subject Subject, patient bool) {
	c.parent, c.worker, c.subject, c.patient, c.started = parent, w, subject, patient, w.pool.now()
	w.call.Store(c)
}

// End finishes the call and ends its context.
func (c *Call) End() (took time.Duration, wasAbandoned bool) {
	wasAbandoned = c.state.Swap(returned) == abandoned
	c.worker.call.Store(nil)
	if t := c.timed.Load(); t != nil {
		t.cancel(nil)
	}
	return c.Elapsed(), wasAbandoned
}

// Cancel ends the context of a call that is running.
func (c *Call) Cancel(cause error) {
	c.context()
	c.timed.Load().cancel(cause)
}

// Abandoned reports whether the call, which has not ended, was given up on.
func (c *Call) Abandoned() bool { return c.state.Load() == abandoned }

// Call returns what the worker is doing, or nil.
func (w *Worker) Call() *Call { return w.call.Load() }

func (c *Call) Subject() Subject       { return c.subject }
func (c *Call) Worker() *Worker        { return c.worker }
func (c *Call) Started() time.Time     { return c.worker.pool.epoch.Add(c.started) }
func (c *Call) Elapsed() time.Duration { return c.worker.pool.now() - c.started }

func (c *Call) abandonIfOverdue() {
	if !c.patient && c.Elapsed() >= c.worker.pool.timeout && c.state.CompareAndSwap(running, abandoned) {
		c.subject.Overdue()
	}
}

func (c *Call) Deadline() (time.Time, bool) { return c.context().Deadline() }
func (c *Call) Done() <-chan struct{}       { return c.context().Done() }
func (c *Call) Err() error                  { return c.context().Err() }

type workerKey struct{}

func (c *Call) Value(key any) any {
	if key == (workerKey{}) {
		return c.worker
	}
	if labels := c.worker.labels.Value(key); labels != nil {
		return labels
	}
	if t := c.timed.Load(); t != nil {
		return t.Value(key)
	}
	return c.parent.Value(key)
}

func (c *Call) context() context.Context {
	if t := c.timed.Load(); t != nil {
		return t.Context
	}
	parent, cancelParent := context.WithCancelCause(c.parent)
	ctx, stopTimer := context.WithTimeoutCause(parent, c.worker.pool.timeout-c.Elapsed(), ErrTimeout)
	cancel := func(cause error) {
		cancelParent(cause)
		stopTimer()
	}
	if !c.timed.CompareAndSwap(nil, &timedContext{ctx, cancel}) || c.state.Load() == returned {
		cancel(nil)
	}
	return c.timed.Load().Context
}

// WorkerName names the worker whose call ctx derives from, or returns "".
func WorkerName(ctx context.Context) string {
	if w, ok := ctx.Value(workerKey{}).(*Worker); ok {
		return w.name
	}
	return ""
}
