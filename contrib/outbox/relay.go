package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	// parallelKeys bounds the sends of one page that are in flight.
	parallelKeys = 256
	// pageTime is how long a page starts new sends, so that slow keys do not keep the next page waiting.
	pageTime = time.Second
	// firstTryTime cuts a new row's send short, for the same reason. Later tries have the producer's own timeout.
	firstTryTime = 3 * time.Second
	// heldPassPause comes between two passes over the held rows, and heldPagePause after a page of which none was sent.
	heldPassPause = 500 * time.Millisecond
	heldPagePause = 100 * time.Millisecond

	// statementTime is when the relay gives up on a database connection, and statementPause its wait after a failure.
	statementTime  = 10 * time.Second
	statementPause = 250 * time.Millisecond
	// stopTime is how long a relay that stops waits for the sends in flight and their record.
	stopTime = 3 * time.Second
	// logInterval is the least time between two warnings of one kind.
	logInterval = 10 * time.Second

	// codeMessageIllegal is a broker's answer to a message that is too large or too far in the future.
	codeMessageIllegal = 13
)

// Relay sends committed messages until ctx ends, and then returns nil within a
// few seconds. Run it in every process: one works at a time, and another takes
// over within about 5 s when it dies or freezes. A message can then be sent
// twice, under the same ID.
//
// It logs and outlasts failures of the database and the brokers. A message that
// fails holds up only its own key: see [Box.Failures]. Relay returns an error
// if the sender is closed, or the database has settings or a format that it
// cannot work with.
func (b *Box) Relay(ctx context.Context, sender producer.Sender) error {
	if sender == nil {
		return errors.New("outbox: Relay needs a sender")
	}
	r := &relay{Box: b, sender: sender, name: producer.NewID()}
	r.databaseLog.Interval, r.sendLog.Interval, r.parkLog.Interval = logInterval, logInterval, time.Second
	if err := r.takeTurns(ctx); err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	return nil
}

// relay is one call of Relay.
type relay struct {
	*Box
	sender producer.Sender
	name   string // in the lease

	// failingSince is when sends began to fail with none succeeding, or nil.
	failingSince                  atomic.Pointer[time.Time]
	databaseLog, sendLog, parkLog rate.Sometimes
}

// work sends until ctx ends or the sender is closed.
func (r *relay) work(ctx context.Context) error {
	r.failingSince.Store(nil)
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return r.sendNew(ctx) })
	loops.Go(func() error { return r.sendHeld(ctx) })
	loops.Go(func() error {
		for sleep(ctx, heldPagePause) {
			r.pruneIfDue(ctx)
		}
		return nil
	})
	return loops.Wait()
}

func (r *relay) sendNew(ctx context.Context) error {
	for ctx.Err() == nil {
		runs, err := r.sendPage(ctx, r.listNew)
		if err != nil {
			return err
		}
		if len(runs) == 0 {
			sleep(ctx, r.pollInterval)
		}
	}
	return nil
}

// sendHeld goes round the keys that have failed.
func (r *relay) sendHeld(ctx context.Context) error {
	for from := int64(1); ctx.Err() == nil; {
		runs, err := r.sendPage(ctx, func(ctx context.Context) ([]*run, error) { return r.listHeld(ctx, from) })
		if err != nil {
			return err
		}
		if len(runs) == 0 {
			from = 1
			sleep(ctx, max(heldPassPause, r.pollInterval))
			continue
		}
		from = nextKey(runs)
		if !slices.ContainsFunc(runs, func(key *run) bool { return key.sent > 0 }) {
			sleep(ctx, heldPagePause)
		}
	}
	return nil
}

// nextKey returns the first key of a held page that may have more to send now, or else the one after the page.
func nextKey(runs []*run) int64 {
	for i, key := range runs {
		if !key.stopped() && (key.sent < len(key.rows) || i == len(runs)-1) {
			return key.keyHash
		}
	}
	return runs[len(runs)-1].keyHash + 1
}

// sendPage reads a page, sends its keys side by side, and records what happened.
func (r *relay) sendPage(ctx context.Context, list func(context.Context) ([]*run, error)) (runs []*run, _ error) {
	read := r.persist(ctx, func(ctx context.Context) (err error) {
		if runs, err = list(ctx); err != nil {
			return err
		}
		return r.load(ctx, runs)
	})
	if !read || len(runs) == 0 {
		return nil, nil
	}
	starting, stopStarting := context.WithTimeout(ctx, pageTime)
	defer stopStarting()
	finishing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTime, abandon) })()

	var next atomic.Int64
	var senders sync.WaitGroup
	for range min(len(runs), parallelKeys) {
		senders.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(runs)); i = next.Add(1) - 1 {
				for key := runs[i]; !key.stopped() && key.sent < len(key.rows) && starting.Err() == nil; {
					if key.err = r.send(finishing, key.rows[key.sent]); key.err == nil {
						key.sent++
					}
				}
			}
		})
	}
	senders.Wait()
	// Reading on without this record would send the page again and again while the database takes no writes.
	r.persist(finishing, func(ctx context.Context) error { return r.settle(ctx, runs) })
	return runs, r.report(runs)
}

// send waits for the broker's answer, so a key has one message in flight. SendAsync would not do: a message that is
// queued just after an earlier one has failed goes ahead. ErrNotDurable is a failure, since the row is the only safe copy.
func (r *relay) send(ctx context.Context, stored *row) error {
	message, err := decode(stored.header, stored.body)
	if err != nil {
		return err
	}
	if !stored.held {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, firstTryTime)
		defer cancel()
	}
	_, err = r.sender.Send(r.propagator.Extract(ctx, propagation.MapCarrier(message.Properties)), message, producer.WithID(stored.id))
	return err
}

// isPermanent reports whether the message itself is the cause. A missing topic or permission is not permanent:
// that is also how a broker looks that is down or read-only.
func isPermanent(err error) bool {
	var refusal *rocketmq.ResponseError
	return errors.Is(err, rocketmq.ErrInvalidMessage) || errors.Is(err, rocketmq.ErrUnsupported) ||
		errors.As(err, &refusal) && refusal.Code == codeMessageIllegal
}

// report logs a page's failures and keeps failingSince. It returns an error if the sender is closed.
func (r *relay) report(runs []*run) error {
	var sent, failed bool
	for _, key := range runs {
		sent = sent || key.sent > 0
		if key.err == nil {
			continue
		}
		about := []any{"seq", key.rows[key.sent].seq, "id", key.rows[key.sent].id, "error", key.err}
		switch {
		case errors.Is(key.err, rocketmq.ErrClosed):
			return fmt.Errorf("the relay's sender: %w", key.err)
		case isPermanent(key.err):
			r.parkLog.Do(func() { r.logger.Error("outbox: a message is parked until Retry or Discard", about...) })
		default:
			failed = failed || !errors.Is(key.err, rocketmq.ErrTopicNotFound) // No other relay would find it either.
			r.sendLog.Do(func() { r.logger.Warn("outbox: a send failed and will be tried again", about...) })
		}
	}
	if now := time.Now(); sent {
		r.failingSince.Store(nil)
	} else if failed {
		r.failingSince.CompareAndSwap(nil, &now)
	}
	return nil
}

// persist repeats work on the database until it succeeds. It returns false if ctx ends first.
func (r *relay) persist(ctx context.Context, work func(context.Context) error) bool {
	for r.try(ctx, statementTime, work) != nil {
		if !sleep(ctx, statementPause) {
			return false
		}
	}
	return true
}

// try does work on the database within a time, and logs its failure.
func (r *relay) try(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := work(limited)
	if err != nil && ctx.Err() == nil && !errors.Is(err, errUnusable) {
		r.databaseLog.Do(func() { r.logger.Warn("outbox: the relay cannot use the database, and keeps trying", "error", err) })
	}
	return err
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
