package listener

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// enforceLimits closes the connections that are idle, stalled or too costly.
func (s *Server) enforceLimits() {
	ticker := time.NewTicker(max(min(s.cfg.IdleTimeout, s.cfg.StallTimeout)/8, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			now := time.Now()
			for _, c := range s.Conns() {
				c.inspect(now)
			}
		case <-s.overBudget:
			s.closeLargest()
		case <-s.stopping.Done():
			return
		}
	}
}

// account adds to the bytes that all connections hold.
func (s *Server) account(delta int) {
	if delta != 0 && s.buffered.Add(int64(delta)) > int64(s.cfg.MaxBuffered) {
		s.overBudget.Raise()
	}
}

// closeLargest closes the connections that hold the most, so that the others go on unharmed.
func (s *Server) closeLargest() {
	type holder struct {
		conn  *Conn
		bytes int
	}
	var holders []holder
	excess := -s.cfg.MaxBuffered
	for _, c := range s.Conns() {
		h := holder{c, c.held()}
		holders = append(holders, h)
		excess += h.bytes
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, h := range holders {
		if excess <= 0 {
			return
		}
		excess -= h.bytes
		h.conn.dropForHolding(h.bytes)
	}
}

func (c *Conn) dropForHolding(bytes int) {
	c.drop(fmt.Errorf("it holds %d bytes, and connections may hold %d in all", bytes, c.server.cfg.MaxBuffered))
}

// activity tells how long something has stood still, without a look at the clock each time it moves.
type activity struct {
	moved bool
	since time.Time
}

func (a *activity) stillFor(now time.Time) time.Duration {
	if a.moved || a.since.IsZero() {
		a.moved, a.since = false, now
	}
	return now.Sub(a.since)
}

func (c *Conn) inspect(now time.Time) {
	cfg := &c.server.cfg
	c.mu.Lock()
	idle := c.frames.stillFor(now) >= cfg.IdleTimeout
	inputStalled := c.input.stillFor(now) >= cfg.StallTimeout && c.unhandled > 0 && c.unsent.Load() == 0
	outputStalled := c.output.stillFor(now) >= cfg.StallTimeout && c.unsent.Load() > 0
	c.mu.Unlock()
	switch {
	case outputStalled:
		c.drop(fmt.Errorf("the client has read nothing for %v", cfg.StallTimeout))
	case inputStalled:
		c.drop(fmt.Errorf("the client sent part of a frame, then nothing for %v", cfg.StallTimeout))
	case idle:
		c.Close()
	}
}
