package consumer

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

// abortGrace is how long a shutdown gets to wind up once the context of Close has ended.
const abortGrace = 100 * time.Millisecond

// lifetime shuts a consumer down once, whether it or its client is closed first.
type lifetime struct {
	group string
	// ctx ends when closing begins.
	ctx      context.Context
	end      context.CancelFunc
	shutDown func(context.Context) error
	done     chan struct{}
	err      error

	mu     sync.Mutex
	detach func()
	abort  context.CancelFunc // ends the context of shutDown; nil until closing begins
}

func (l *lifetime) begin(c *core, shutDown func(context.Context) error) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ctx, l.end = context.WithCancel(c.owner.Context(context.Background()))
	l.group, l.shutDown, l.done = c.group, shutDown, make(chan struct{})
	if l.detach, err = c.in.OnClose(instance.StageConsumers, l.close); err != nil {
		l.end()
		return fmt.Errorf("consumer: %w", err)
	}
	return nil
}

func (l *lifetime) closing() bool { return l.ctx.Err() != nil }

// close gives every caller the outcome of the one shutdown, which is cut short when any caller's context ends.
func (l *lifetime) close(ctx context.Context) error {
	if l.inHook(ctx) {
		if l.closing() {
			return nil // The shutdown is waiting for this hook.
		}
		ctx = context.WithoutCancel(ctx) // Closing ends a hook's context.
	}
	abort := l.beginShutDown(ctx)
	if await(ctx, l.done) == nil {
		return l.err
	}
	abort()
	cut := fmt.Errorf("consumer: stop group %s: %w", l.group, ctx.Err())
	switch {
	case !waitFor(l.done, abortGrace):
		return cut
	case l.err != nil:
		return errors.Join(cut, l.err)
	}
	return nil
}

func (l *lifetime) beginShutDown(ctx context.Context) (abort context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.abort == nil {
		ctx, l.abort = context.WithCancel(ctx)
		l.end()
		go func() {
			defer close(l.done)
			defer l.abort()
			l.err = l.shutDown(ctx)
			l.detach()
		}()
	}
	return l.abort
}

type hookKey struct{ life *lifetime }

// forHook marks a hook's context, so that a call which is given it does not wait for that hook.
func (l *lifetime) forHook(ctx context.Context) context.Context {
	return context.WithValue(ctx, hookKey{l}, true)
}

func (l *lifetime) inHook(ctx context.Context) bool { return ctx.Value(hookKey{l}) != nil }

// explain adds to the error of a wait the first thing that holds the member up.
func (m *member) explain(err error) error {
	if errors.Is(err, rocketmq.ErrClosed) {
		return err
	}
	for _, sub := range m.subscriptions() {
		if t := sub.status(nil); t.Err != nil && !sub.retry {
			return fmt.Errorf("%w, while topic %s is held up: %w", err, t.Topic, t.Err)
		}
	}
	for _, q := range m.snapshot(nil).Queues {
		if q.Err != nil {
			return fmt.Errorf("%w, while %v is held up: %w", err, q.Queue, q.Err)
		}
	}
	if m.runner != nil && !m.hasJoined() {
		return fmt.Errorf("%w, and Run has not been called", err)
	}
	return err
}

// waitUntil checks a condition that is awaited once, at the start, at least every few milliseconds.
func (m *member) waitUntil(ctx context.Context, ready func() bool) error {
	for began := time.Now(); !m.life.closing(); {
		if ready() && m.assignments.caughtUp() {
			return nil
		}
		if err := syncx.Sleep(ctx, min(100*time.Microsecond+time.Since(began)/8, 5*time.Millisecond)); err != nil {
			return m.explain(err)
		}
	}
	return rocketmq.ErrClosed
}

// await waits for done. It prefers that to a context that has also ended.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
		if !isClosed(done) {
			return ctx.Err()
		}
	}
	return nil
}

// turnstile is a lock that a context can wait for.
type turnstile chan struct{}

func newTurnstile() turnstile { return make(turnstile, 1) }

func (t turnstile) enter(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turnstile) leave() { <-t }
