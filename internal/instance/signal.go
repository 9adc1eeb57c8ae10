package instance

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

// wait returns on a raise, after limit or when ctx ends.
func (s Signal) wait(ctx context.Context, limit time.Duration) {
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
	Signal(nil).wait(ctx, d)
	return ctx.Err()
}
