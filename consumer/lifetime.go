package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/instance"
)

// lifetime shuts a consumer down once, whether it or its client is closed first.
type lifetime struct {
	// ctx ends when closing begins.
	ctx      context.Context
	end      context.CancelFunc
	shutDown func(context.Context) error
	done     chan struct{}
	err      error

	mu     sync.Mutex
	detach func()
	begun  bool
}

func (l *lifetime) begin(c *core, shutDown func(context.Context) error) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ctx, l.end = context.WithCancel(c.owner.Context(context.Background()))
	l.shutDown, l.done = shutDown, make(chan struct{})
	if l.detach, err = c.in.OnClose(instance.StageConsumers, l.close); err != nil {
		l.end()
		return fmt.Errorf("consumer: %w", err)
	}
	return nil
}

func (l *lifetime) closing() bool { return l.ctx.Err() != nil }

// close gives every caller the outcome of the one shutdown.
func (l *lifetime) close(ctx context.Context) error {
	l.mu.Lock()
	first := !l.begun
	l.begun = true
	l.mu.Unlock()
	if first {
		l.end()
		l.err = l.shutDown(ctx)
		l.detach()
		close(l.done)
		return l.err
	}
	if err := await(ctx, l.done); err != nil {
		return err
	}
	return l.err
}

// explain adds to the error of a wait the first thing that holds the member up.
func (m *member) explain(err error) error {
	if errors.Is(err, rocketmq.ErrClosed) {
		return err
	}
	status := m.snapshot(nil)
	for _, t := range status.Topics {
		if t.Err != nil {
			return fmt.Errorf("%w, while topic %s is held up: %w", err, t.Topic, t.Err)
		}
	}
	for _, q := range status.Queues {
		if q.Err != nil {
			return fmt.Errorf("%w, while %v is held up: %w", err, q.Queue, q.Err)
		}
	}
	return err
}

// waitUntil checks a condition that is awaited once, at the start, every few milliseconds.
func (m *member) waitUntil(ctx context.Context, life *lifetime, ready func() bool) error {
	for !life.closing() {
		if ready() {
			return nil
		}
		if err := instance.Sleep(ctx, 5*time.Millisecond); err != nil {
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
		select {
		case <-done:
		default:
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
