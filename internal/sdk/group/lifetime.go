package group

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// ErrAlreadyRun is exported by the consumer package.
var ErrAlreadyRun = errors.New("consumer: Run may be called only once")

// abortGrace is how long a shutdown gets to wind up once the context of Close has ended.
const abortGrace = 100 * time.Millisecond

// phase only moves forward. A consumer without Run, or one that is closed first, skips running.
type phase int

const (
	created phase = iota
	running
	draining
	closed
)

// Lifetime shuts a consumer down once, whether it or its client is closed first.
type Lifetime struct {
	group    string
	ctx      context.Context
	end      context.CancelFunc
	done     chan struct{}
	shutDown func(context.Context) error

	mu      sync.Mutex
	phase   phase
	hasRun  bool
	detach  func()
	abort   context.CancelFunc // ends the context of shutDown
	failure error              // why Run cannot go on
	outcome error              // of shutDown
}

func NewLifetime(group string) *Lifetime {
	l := &Lifetime{group: group, done: make(chan struct{})}
	l.ctx, l.end = context.WithCancel(context.Background())
	return l
}

// Begin names the consumer's shutdown, and has the client's Close call for it.
func (l *Lifetime) Begin(in *instance.MQClientInstance, shutDown func(context.Context) error) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shutDown = shutDown
	if l.detach, err = in.OnClose(instance.StageConsumers, l.Close); err != nil {
		return fmt.Errorf("consumer: %w", err)
	}
	return nil
}

// Context ends when draining begins, and Done is closed when it is over.
func (l *Lifetime) Context() context.Context { return l.ctx }
func (l *Lifetime) Done() <-chan struct{}    { return l.done }

// Err is rocketmq.ErrClosed once draining has begun.
func (l *Lifetime) Err() error {
	if l.ctx.Err() != nil {
		return rocketmq.ErrClosed
	}
	return nil
}

// Run calls start, which no shutdown can overlap, and closes the consumer when ctx ends.
func (l *Lifetime) Run(ctx context.Context, start func() error) error {
	l.mu.Lock()
	switch {
	case l.hasRun:
		l.mu.Unlock()
		return ErrAlreadyRun
	case l.phase != created:
		l.mu.Unlock()
		return rocketmq.ErrClosed
	}
	l.phase, l.hasRun = running, true
	err := start()
	l.mu.Unlock()
	if err != nil {
		l.Fail(err)
	}
	_ = syncx.Await(ctx, l.ctx.Done()) // Either end calls for the same.
	outcome := l.Close(context.WithoutCancel(ctx))
	return errors.Join(l.failure, outcome) // No failure is noted once draining has begun.
}

// Fail makes Run close the consumer and return err.
func (l *Lifetime) Fail(err error) { l.drain(context.Background(), err) }

// Close gives every caller the outcome of the one shutdown, which is cut short when any caller's context ends.
func (l *Lifetime) Close(ctx context.Context) error {
	if l.InHook(ctx) {
		if l.Err() != nil {
			return nil // The shutdown is waiting for this hook.
		}
		ctx = context.WithoutCancel(ctx) // Closing ends a hook's context.
	}
	abort := l.drain(ctx, nil)
	if syncx.Await(ctx, l.done) == nil {
		return l.outcome
	}
	abort()
	cut := fmt.Errorf("consumer: stop group %s: %w", l.group, ctx.Err())
	switch {
	case !syncx.AwaitFor(abortGrace, l.done):
		return cut
	case l.outcome != nil:
		return errors.Join(cut, l.outcome)
	}
	return nil
}

func (l *Lifetime) drain(ctx context.Context, failure error) (abort context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.phase < draining {
		l.phase, l.failure = draining, failure
		ctx, l.abort = context.WithCancel(ctx)
		l.end()
		go func() {
			outcome := l.shutDown(ctx)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.phase, l.outcome = closed, outcome
			l.detach()
			l.abort()
			close(l.done)
		}()
	}
	return l.abort
}

type hookKey struct{ life *Lifetime }

// ForHook marks a hook's context, so that a call which is given it does not wait for that hook.
func (l *Lifetime) ForHook(ctx context.Context) context.Context {
	return context.WithValue(ctx, hookKey{l}, true)
}

func (l *Lifetime) InHook(ctx context.Context) bool { return ctx.Value(hookKey{l}) != nil }
