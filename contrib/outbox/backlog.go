package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Backlog is what waits in the outbox.
type Backlog struct {
	// Messages counts the committed messages that are not sent yet.
	Messages int64
	// Failed counts those of them that [Box.Failures] lists, and Parked those that are not tried again.
	Failed, Parked int64
	// Age is the time since the oldest was stored, or 0.
	Age time.Duration
}

// Backlog returns the backlog's size and age. It reads every waiting row, so
// call it for a gauge and not for each request.
func (b *Box) Backlog(ctx context.Context) (Backlog, error) {
	var backlog Backlog
	var millis int64
	err := b.db.QueryRowContext(ctx, b.sql(`SELECT COUNT(*), COUNT(cause), COUNT(NULLIF(parked, 0)), COALESCE({now} - MIN(created_at), 0) FROM {outbox}`)).
		Scan(&backlog.Messages, &backlog.Failed, &backlog.Parked, &millis)
	if err != nil {
		return Backlog{}, fmt.Errorf("outbox: read the backlog: %w", err)
	}
	backlog.Age = time.Duration(max(millis, 0)) * time.Millisecond
	return backlog, nil
}

// Failure is a message whose last send failed. The later messages of its key wait for it.
type Failure struct {
	// Seq names its row, for [Box.Retry] and [Box.Discard].
	Seq int64
	// ID is the id that it is sent under.
	ID string
	// Message is what was stored, with a Delay as DeliverAt.
	Message *rocketmq.Message
	// StoredAt is the time of [Box.Send], by the database's clock.
	StoredAt time.Time
	// Cause is the error of the last send, cut to 1,000 characters.
	Cause string
	// Parked says that the message is too large or cannot be read, so it is not
	// tried again before [Box.Retry]. Otherwise the relay keeps trying.
	Parked bool
}

// failuresAtOnce bounds the messages that Failures has in memory.
const failuresAtOnce = 16

// Failures lists the messages whose last send failed, oldest first. An error
// ends the list. The loop's body may call [Box.Retry] and [Box.Discard].
func (b *Box) Failures(ctx context.Context) iter.Seq2[Failure, error] {
	return func(yield func(Failure, error) bool) {
		for after := int64(0); ; {
			failures, err := b.failuresAfter(ctx, after)
			if err != nil {
				yield(Failure{}, fmt.Errorf("outbox: list the failures: %w", err))
				return
			}
			for _, failure := range failures {
				if !yield(failure, nil) {
					return
				}
				after = failure.Seq
			}
			if len(failures) < failuresAtOnce {
				return
			}
		}
	}
}

func (b *Box) failuresAfter(ctx context.Context, seq int64) (failures []Failure, _ error) {
	err := b.query(ctx, func(rows *sql.Rows) error {
		var f Failure
		var createdAt int64
		var header, body []byte
		if err := rows.Scan(&f.Seq, &f.ID, &createdAt, &f.Cause, &f.Parked, &header, &body); err != nil {
			return err
		}
		f.StoredAt = time.UnixMilli(createdAt)
		f.Message, _ = decode(header, body) // Cause has that error.
		failures = append(failures, f)
		return nil
	}, fmt.Sprintf(`SELECT seq, message_id, created_at, cause, parked, header, body FROM {outbox}
		WHERE seq > ? AND cause IS NOT NULL ORDER BY seq LIMIT %d`, failuresAtOnce), seq)
	return failures, err
}

// ErrNoFailure means that the outbox has no [Failure] with that Seq. It may have been sent or discarded meanwhile.
var ErrNoFailure = errors.New("outbox: no such failed message")

// Retry has the relay try a failed message again, under its ID and in its
// place. Call it for a parked one when the cause is mended.
func (b *Box) Retry(ctx context.Context, seq int64) error {
	return b.resolve(ctx, `UPDATE {outbox} SET parked = 0, cause = NULL`, seq)
}

// Discard deletes a failed message, and so lets the rest of its key go on.
// One that is not parked may be on its way to the broker all the same.
func (b *Box) Discard(ctx context.Context, seq int64) error {
	return b.resolve(ctx, `DELETE FROM {outbox}`, seq)
}

func (b *Box) resolve(ctx context.Context, statement string, seq int64) error {
	changed, err := b.exec(ctx, statement+` WHERE seq = ? AND cause IS NOT NULL`, seq)
	switch {
	case err != nil:
		return fmt.Errorf("outbox: change the failed message %d: %w", seq, err)
	case !changed:
		return fmt.Errorf("%w: %d", ErrNoFailure, seq)
	}
	return nil
}
