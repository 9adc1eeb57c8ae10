package clock

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"
)

// Adjustable keeps running with real time, and also jumps ahead when told to.
// The zero value shows the real time. It is safe for concurrent use.
type Adjustable struct {
	ahead atomic.Duration

	mu      sync.Mutex
	pending map[*alarm]struct{}
}

type alarm struct {
	clock *Adjustable
	due   time.Time
	call  func()
	timer *time.Timer
}

// Now returns the real time plus every advance so far.
func (c *Adjustable) Now() time.Time { return time.Now().Add(c.ahead.Load()) }

// At implements Clock.
func (c *Adjustable) At(t time.Time, f func()) Timer {
	a := &alarm{clock: c, due: t, call: f}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending == nil {
		c.pending = make(map[*alarm]struct{})
	}
	c.pending[a] = struct{}{}
	a.timer = time.AfterFunc(t.Sub(c.Now()), func() {
		if a.Stop() {
			f()
		}
	})
	return a
}

// Advance jumps ahead by d, then calls the functions that have come due,
// earliest first, before it returns. A negative d does nothing.
func (c *Adjustable) Advance(d time.Duration) {
	var due []*alarm
	c.mu.Lock()
	c.ahead.Add(max(d, 0))
	now := c.Now()
	for a := range c.pending {
		if left := a.due.Sub(now); left > 0 {
			a.timer.Reset(left)
		} else {
			due = append(due, a)
		}
	}
	c.mu.Unlock()

	slices.SortFunc(due, func(a, b *alarm) int { return a.due.Compare(b.due) })
	for _, a := range due {
		if a.Stop() {
			a.call()
		}
	}
}

// Stop also settles who makes the call: whoever stops the alarm first.
func (a *alarm) Stop() bool {
	a.clock.mu.Lock()
	defer a.clock.mu.Unlock()
	_, pending := a.clock.pending[a]
	delete(a.clock.pending, a)
	a.timer.Stop()
	return pending
}
