package outbox

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	// pageTime is how long a page starts new sends, so that slow keys do not keep the next page waiting.
	pageTime = time.Second
	// firstTryTime cuts a new row's send short, so that a hang soon counts as a failure. Later tries have the producer's own timeout.
	firstTryTime = 3 * time.Second
	// heldPassPause comes after a pass over the held rows that sent none, and heldPagePause after such a page.
	heldPassPause = 500 * time.Millisecond
	heldPagePause = 100 * time.Millisecond

	// statementTime is when the relay gives up on a database connection, and statementPause its wait after a failure.
	statementTime  = 10 * time.Second
	statementPause = 250 * time.Millisecond
	// stopTime is how long a relay that stops waits for the sends in flight and their record.
	stopTime = 3 * time.Second
	// logInterval is the least time between two warnings of one kind.
	logInterval = 10 * time.Second

	// codeBodyTooLarge is an answer of a proxy's gRPC port.
	codeBodyTooLarge = 41301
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
	if err := b.newRelay(sender).takeTurns(ctx); err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	return nil
}

// relay is one call of Relay.
type relay struct {
	*Box
	sender producer.Sender
	name   string // in the lease

	stragglers *stragglers
	// sendTime is how long the latest successful send took.
	sendTime atomic.Int64
	// failingSince is when sends began to fail with none succeeding, or nil.
	failingSince                  atomic.Pointer[time.Time]
	databaseLog, sendLog, parkLog rate.Sometimes
}

func (b *Box) newRelay(sender producer.Sender) *relay {
	r := &relay{Box: b, sender: sender, name: producer.NewID(), stragglers: newStragglers()}
	r.databaseLog.Interval, r.sendLog.Interval, r.parkLog.Interval = logInterval, logInterval, time.Second
	r.sendTime.Store(int64(pageTime / 2)) // The first sends have to connect.
	return r
}

// work sends until ctx ends or the sender is closed. What has begun by then goes on until finishing ends.
func (r *relay) work(ctx context.Context) error {
	r.failingSince.Store(nil)
	loops, ctx := errgroup.WithContext(ctx)
	finishing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTime, abandon) })()
	defer r.awaitStragglers(finishing)

	loops.Go(func() error { return r.sendNew(ctx, finishing) })
	loops.Go(func() error { return r.sendHeld(ctx, finishing) })
	loops.Go(func() error {
		for sleep(ctx, heldPagePause) {
			r.pruneIfDue(ctx)
		}
		return nil
	})
	return loops.Wait()
}

func (r *relay) sendNew(ctx, finishing context.Context) error {
	for ctx.Err() == nil {
		runs, err := r.sendPage(ctx, finishing, r.listNew)
		if err != nil {
			return err
		}
		if len(runs) == 0 {
			sleep(ctx, r.pollInterval)
		}
	}
	return nil
}

// sendHeld goes round the held keys, and records the stragglers that have ended.
func (r *relay) sendHeld(ctx, finishing context.Context) error {
	for ctx.Err() == nil {
		pause := max(heldPassPause, r.pollInterval)
		for from := int64(1); ; {
			// Only here, between two pages, so that no page lists a row that a straggler has sent.
			if err := r.record(finishing, r.stragglers.takeEnded()); err != nil {
				return err
			}
			runs, err := r.sendPage(ctx, finishing, func(ctx context.Context) ([]*run, error) {
				runs, err := r.listHeld(ctx, from)
				r.stragglers.skip(runs)
				return runs, err
			})
			if err != nil {
				return err
			}
			if len(runs) == 0 {
				break
			}
			from = nextKey(runs)
			if slices.ContainsFunc(runs, func(key *run) bool { return key.sent > 0 }) {
				pause = 0
			} else {
				sleep(ctx, heldPagePause)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		case <-r.stragglers.ended:
		}
	}
	return nil
}

// nextKey returns where the next held page begins, which is always past this page's first key.
// The last key may have been cut short, so it comes again, with a whole page to fill.
func nextKey(runs []*run) int64 {
	last := runs[len(runs)-1]
	if len(runs) > 1 && !last.stopped() {
		return last.keyHash
	}
	return last.keyHash + 1
}

// sendPage reads a page, sends its keys side by side, and records what happened.
func (r *relay) sendPage(ctx, finishing context.Context, list func(context.Context) ([]*run, error)) (runs []*run, _ error) {
	read := r.persist(ctx, func(ctx context.Context) (err error) {
		if runs, err = list(ctx); err != nil {
			return err
		}
		return r.load(ctx, runs)
	})
	if !read || len(runs) == 0 {
		return nil, nil
	}
	began, quiet := time.Now(), time.NewTimer(patience(time.Duration(r.sendTime.Load())))
	defer quiet.Stop()
	for _, key := range runs {
		key.start(finishing, func(sending context.Context) {
			for !key.stopped() && key.sent < len(key.rows) && ctx.Err() == nil {
				sendBegan := time.Now()
				if key.err = r.send(sending, key.rows[key.sent]); key.err != nil {
					return
				}
				key.sent++
				took := time.Since(sendBegan)
				r.sendTime.Store(int64(took))
				quiet.Reset(patience(took))
				if time.Since(began) > pageTime {
					return
				}
			}
		})
	}
	runs = r.stragglers.await(runs, quiet.C)
	return runs, r.record(finishing, runs)
}

// record stores and logs what became of the runs. It returns an error if the sender is closed.
func (r *relay) record(ctx context.Context, runs []*run) error {
	for page := range slices.Chunk(runs, pageRows) { // This bounds a statement's size.
		// Reading on without this record would send the page again and again while the database takes no writes.
		r.persist(ctx, func(ctx context.Context) error { return r.settle(ctx, page) })
	}
	return r.report(runs)
}

// awaitStragglers records each straggler as it ends, until none is left.
func (r *relay) awaitStragglers(ctx context.Context) {
	for {
		_ = r.record(ctx, r.stragglers.takeEnded()) // The relay is stopping anyway.
		if r.stragglers.none() {
			return
		}
		<-r.stragglers.ended
	}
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

// tooLarge finds the words with which Apache's broker and the bundled one refuse a message for its size. Their code
// also stands for other causes, such as a topic's message.type, and a proxy's gRPC port passes on only the words.
var tooLarge = regexp.MustCompile(`msg body or properties length|message (body )?size exceeded|maxMessageSize is|the properties (take|leave no room)`)

// isPermanent reports whether the message is too large or cannot be read. Any other refusal may come from the setup, and
// so hit every message: even ErrInvalidMessage, since Box.Send found the message valid without the sender's hooks and protocol.
func isPermanent(err error) bool {
	var invalid *rocketmq.MessageError
	var refusal *rocketmq.ResponseError
	return errors.Is(err, errUnreadable) || errors.As(err, &invalid) && invalid.Field == "Body" ||
		errors.As(err, &refusal) && (refusal.Code == codeBodyTooLarge || tooLarge.MatchString(refusal.Remark))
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
