package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go/producer"
)

// WithLeaseTime lets tests see a takeover sooner.
func WithLeaseTime(d time.Duration) Option { return option(func(s *settings) { s.leaseTime = d }) }

// MaxStragglers is how many small runs can go on after their pages.
const MaxStragglers = stragglerBytes / leastRunBytes

// SendTwoPages does a relay's work for one page of new rows and one of held rows.
func (b *Box) SendTwoPages(ctx context.Context, sender producer.Sender) error {
	r := b.newRelay(sender)
	_, first := r.sendPage(ctx, ctx, r.listNew)
	r.awaitStragglers(ctx)
	_, second := r.sendPage(ctx, ctx, func(ctx context.Context) ([]*run, error) { return r.listHeld(ctx, 1) })
	r.awaitStragglers(ctx)
	return errors.Join(first, second)
}

// SendPageAfter sends a page of new rows, and calls between when they are listed but not loaded.
func (b *Box) SendPageAfter(ctx context.Context, sender producer.Sender, between func()) error {
	r := b.newRelay(sender)
	defer r.awaitStragglers(ctx)
	_, err := r.sendPage(ctx, ctx, func(ctx context.Context) ([]*run, error) {
		defer between()
		return r.listNew(ctx)
	})
	return err
}
