package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// The lease picks the one relay that works. It only saves duplicates: no promise depends on it.

var errLeaseLost = errors.New("another relay has the lease")

// takeTurns works whenever it has the lease, until ctx ends or nothing can help.
func (r *relay) takeTurns(ctx context.Context) error {
	for ctx.Err() == nil {
		var claimed bool
		err := r.try(ctx, statementTime, func(ctx context.Context) (err error) {
			if err = r.checkDatabase(ctx); err == nil {
				claimed, err = r.claim(ctx, r.leaseTime)
			}
			return err
		})
		if errors.Is(err, errUnusable) {
			return err
		}
		if claimed {
			if err := r.lead(ctx); !errors.Is(err, errLeaseLost) {
				return err
			}
		}
		sleep(ctx, r.leaseTime/4)
	}
	return nil
}

// lead works until ctx ends, the lease is lost or the sender is closed. Then it frees the lease.
func (r *relay) lead(ctx context.Context) error {
	r.logger.Debug("outbox: this relay has the lease")
	both, working := errgroup.WithContext(ctx)
	both.Go(func() error { return r.work(working) })
	both.Go(func() error { return r.renew(working) })
	err := both.Wait()

	_ = r.try(context.WithoutCancel(ctx), time.Second, func(ctx context.Context) error { // Otherwise it runs out.
		_, err := r.exec(ctx, `UPDATE {relay} SET expires_at = 0 WHERE id = 1 AND owner = ?`, r.name)
		return err
	})
	return err
}

// renew keeps the lease until ctx ends or another relay has it.
func (r *relay) renew(ctx context.Context) error {
	for sleep(ctx, r.leaseTime/4) {
		duration := r.leaseTime
		// A relay that gets nothing through may be the only one cut off from the brokers. It works on, but any other may take over.
		if since := r.failingSince.Load(); since != nil && time.Since(*since) > r.leaseTime {
			duration = 0
		}
		var claimed bool
		err := r.try(ctx, r.leaseTime, func(ctx context.Context) (err error) { claimed, err = r.claim(ctx, duration); return err })
		if err == nil && !claimed {
			return errLeaseLost
		}
	}
	return nil
}

// claim takes or keeps the lease. One that ends far in the future is from before the database's clock was set back.
func (r *relay) claim(ctx context.Context, duration time.Duration) (bool, error) {
	return r.exec(ctx, fmt.Sprintf(`UPDATE {relay} SET owner = ?, expires_at = {now} + ?
		WHERE id = 1 AND format = %d AND (owner = ? OR expires_at NOT BETWEEN {now} AND {now} + 30000)`, format),
		r.name, duration.Milliseconds(), r.name)
}
