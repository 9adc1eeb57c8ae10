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
	_, first := r.sendPage(ctx, r.readNew)
	_, second := r.sendPage(ctx, func(ctx context.Context) ([]*run, error) { return r.readHeld(ctx, 1) })
	return errors.Join(first, second)
}
