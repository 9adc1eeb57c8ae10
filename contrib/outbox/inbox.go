package outbox

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// Once returns a handler that calls handle in a transaction which also records
// the message under name, and commits if handle returns nil. A message that is
// already recorded is acknowledged without a call. A copy that arrives during
// the call, in any process, waits for its outcome.
//
// So what handle does through tx happens once, [Box.Send] included. Anything
// else that it does can still repeat. It must not commit or roll back tx.
//
// Handlers that must each see a message need different names, such as their
// consumer groups. If handle is nil the result is too, which Subscribe refuses.
func (b *Box) Once(name string, handle func(ctx context.Context, tx *sql.Tx, d *rocketmq.Delivery) error) consumer.Handler {
	if handle == nil {
		return nil
	}
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		if d.ID == "" {
			return errors.New("outbox: the delivery has no ID, so its repeats cannot be told")
		}
		b.pruneIfDue(ctx) // A service that only consumes runs no relay.
		tx, err := b.db.BeginTx(ctx, nil)
		if err != nil {
			return fmt.Errorf("outbox: begin the handler's transaction: %w", err)
		}
		defer func() { _ = tx.Rollback() }() // It does nothing after a commit.
		first, err := anyChanged(tx.ExecContext(ctx, b.sql(`{insert new} INTO {inbox} (digest, handled_at) VALUES (?, {now}){unless present}`), digest(name, d)))
		if err != nil {
			return fmt.Errorf("outbox: record the message: %w", err)
		}
		if !first {
			return nil
		}
		if err := handle(ctx, tx, d); err != nil {
			return err
		}
		if err := tx.Commit(); err != nil {
			return fmt.Errorf("outbox: commit the handler's transaction: %w", err)
		}
		return nil
	}
}

// digest is part of the format. It does not trust the id alone: a 4.9 broker gives all the messages of a batch from
// a 5.x Java producer the same one. It leaves out the properties, which hooks write anew each time a relay sends.
func digest(name string, d *rocketmq.Delivery) string {
	sum := sha256.New()
	for _, field := range []string{name, d.ID, d.Tag, strings.Join(d.Keys, " "), d.ShardingKey} {
		_, _ = fmt.Fprintf(sum, "%d:%s", len(field), field) // A hash never fails.
	}
	_, _ = sum.Write(d.Body)
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

const (
	pruneInterval = time.Minute
	// pruneTime bounds what pruning adds to a handler's call.
	pruneTime = 2 * time.Second
)

// pruneIfDue removes a page of inbox rows that are past the retention. After a full page it is due again at once.
func (b *Box) pruneIfDue(ctx context.Context) {
	now, due := time.Now(), b.nextPrune.Load()
	if now.UnixMilli() < due || !b.nextPrune.CompareAndSwap(due, now.Add(pruneInterval).UnixMilli()) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, pruneTime)
	defer cancel()
	count, err := b.prune(limited)
	if err != nil && ctx.Err() == nil {
		b.logger.Warn("outbox: old inbox rows cannot be removed", "error", err)
	} else if count == pageRows {
		b.nextPrune.Store(0)
	}
}

// prune deletes by primary key, because in MySQL deleting a range would wait for handlers, and they for it.
func (b *Box) prune(ctx context.Context) (int, error) {
	retention := b.retention.Milliseconds()
	var digests []any
	err := b.query(ctx, func(rows *sql.Rows) error {
		var digest string
		err := rows.Scan(&digest)
		digests = append(digests, digest)
		return err
	}, fmt.Sprintf(`SELECT digest FROM {inbox} WHERE handled_at < {now} - ? ORDER BY handled_at LIMIT %d`, pageRows), retention)
	if err != nil || len(digests) == 0 {
		return 0, err
	}
	_, err = b.exec(ctx, `{delete} FROM {inbox} AS o {by key} WHERE digest IN (?`+strings.Repeat(", ?", len(digests)-1)+`) AND handled_at < {now} - ?`,
		append(digests, retention)...)
	return len(digests), err
}
