package syncx

import (
	"context"
	"time"
)

// Signal wakes one goroutine. Raises that it has not seen yet count as one.
type Signal chan struct{}

func NewSignal() Signal { return make(Signal, 1) }

func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns on a raise, after limit or when ctx ends.
func (s Signal) Wait(ctx context.Context, limit time.Duration) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-s:
	case <-timer.C:
	case <-ctx.Done():
	}
}

// Sleep waits for d, or returns the error of a context that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	Signal(nil).Wait(ctx, d)
	return ctx.Err()
}
