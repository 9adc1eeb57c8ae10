package console

import (
	"context"
	"slices"
	"sync"
	"time"
)

// refetchFactor times as long as a fetch took must pass before the next, so that a large or slow cluster is asked less often.
const refetchFactor = 3

// cached shares one fetch among all who ask while it runs or is fresh. They must not change the value.
type cached[T any] struct {
	fresh time.Duration
	fetch func(context.Context) (T, error)

	mu     sync.Mutex
	latest *fetched[T]
}

type fetched[T any] struct {
	done    chan struct{}
	value   T
	err     error
	staleAt time.Time
}

func (c *cached[T]) init(fresh time.Duration, fetch func(context.Context) (T, error)) {
	c.fresh, c.fetch = fresh, fetch
}

func (c *cached[T]) get(ctx context.Context) (value T, _ error) {
	c.mu.Lock()
	if c.latest == nil || c.latest.isStale() {
		c.latest = &fetched[T]{done: make(chan struct{})}
		go c.fill(context.WithoutCancel(ctx), c.latest)
	}
	f := c.latest
	c.mu.Unlock()
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// fill outlives the visitor who began it, because others may be waiting. Closing the client ends it.
func (c *cached[T]) fill(ctx context.Context, f *fetched[T]) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	began := time.Now()
	f.value, f.err = c.fetch(ctx)
	f.staleAt = time.Now().Add(max(c.fresh, refetchFactor*time.Since(began)))
	close(f.done)
}

func (f *fetched[T]) isStale() bool {
	select {
	case <-f.done:
		return !time.Now().Before(f.staleAt)
	default:
		return false
	}
}

func (c *cached[T]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest = nil
}

// history is the samples of the last historyLength, oldest first, at most one a second.
type history[T any] struct {
	mu      sync.Mutex
	samples []sample[T]
}

type sample[T any] struct {
	At    int64 `json:"at"` // Unix milliseconds
	Value T     `json:"value"`
	// Partial is true if some broker's part is not in Value.
	Partial bool `json:"partial,omitempty"`
}

// add returns a copy of the history with the new sample.
func (h *history[T]) add(value T, partial bool) []sample[T] {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now().UnixMilli()
	h.samples = slices.DeleteFunc(h.samples, func(s sample[T]) bool { return s.At < now-historyLength.Milliseconds() || s.At/1000 >= now/1000 })
	h.samples = append(h.samples, sample[T]{now, value, partial})
	return slices.Clone(h.samples)
}
