package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// WithRateLimit has a redrive or a copy send at most so many messages per second. The default, and 0, is no limit.
func WithRateLimit(perSecond float64) Option { return option(func(s *scope) { s.rate = perSecond }) }

// WithProgress has a redrive, a discard, a copy or ApplyChanges say how many items it has dealt with so far. Calls do not overlap.
func WithProgress(report func(done int)) Option {
	return option(func(s *scope) { s.progress = report })
}

const (
	// minRate keeps the pause between two messages under three hours.
	minRate = 1e-4
	// paceSlack is how far a pace catches up after falling behind, since timers are too coarse for high rates.
	paceSlack = 10 * time.Millisecond
)

// pace carries out WithRateLimit and WithProgress.
type pace struct {
	interval time.Duration
	next     time.Time
	report   func(done int)
}

func newPace(options []Option) (*pace, error) {
	s := scopeOf(options)
	p := &pace{next: time.Now(), report: func(int) {}}
	if s.progress != nil {
		p.report = s.progress
	}
	switch {
	case s.rate >= minRate:
		p.interval = time.Duration(float64(time.Second) / s.rate)
	case s.rate != 0:
		return nil, fmt.Errorf("rocketmq: the rate is %v messages per second; it must be at least %v, or 0 for no limit", s.rate, minRate)
	}
	return p, nil
}

// wait returns when the next message may go.
func (p *pace) wait(ctx context.Context) error {
	if p.interval == 0 {
		return ctx.Err()
	}
	now := time.Now()
	due := max(p.next.Sub(now), -paceSlack)
	p.next = now.Add(due + p.interval)
	if due <= 0 {
		return ctx.Err()
	}
	return syncx.Sleep(ctx, due)
}
