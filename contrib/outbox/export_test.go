package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go/producer"
)

// WithLeaseTime lets tests see a takeover sooner.
func WithLeaseTime(d time.Duration) Option { return option(func(s *settings) { s.leaseTime = d }) }

// SendTwoPages does a relay's work for one page of new rows and one of held rows.
func (b *Box) SendTwoPages(ctx context.Context, sender producer.Sender) error {
	r := &relay{Box: b, sender: sender}
	_, first := r.sendPage(ctx, r.listNew)
	_, second := r.sendPage(ctx, func(ctx context.Context) ([]*run, error) { return r.listHeld(ctx, 1) })
	return errors.Join(first, second)
}

// SendPageAfter sends a page of new rows, and calls between when they are listed but not loaded.
func (b *Box) SendPageAfter(ctx context.Context, sender producer.Sender, between func()) error {
	r := &relay{Box: b, sender: sender}
	_, err := r.sendPage(ctx, func(ctx context.Context) ([]*run, error) {
		defer between()
		return r.listNew(ctx)
	})
	return err
}
