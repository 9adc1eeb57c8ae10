package main

import (
	"context"
	"database/sql"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// updateLedger books the payments since its last run, and returns the revenue.
func updateLedger(ctx context.Context, db *sql.DB, pull *consumer.PullConsumer) (cents int, _ error) {
	queues, err := pull.Queues(ctx, eventsTopic)
	for _, q := range queues {
		for more := true; more && err == nil; {
			more, err = bookSome(ctx, db, pull, q)
		}
	}
	if err == nil {
		err = db.QueryRowContext(ctx, `SELECT COALESCE(SUM(cents), 0) FROM ledger`).Scan(&cents)
	}
	return cents, err
}

// bookSome commits payments together with the offset that follows them, so a run that dies half way misses none.
func bookSome(ctx context.Context, db *sql.DB, pull consumer.Puller, q rocketmq.Queue) (more bool, _ error) {
	var offset int64
	if err := db.QueryRowContext(ctx, `SELECT COALESCE(MAX(next), 0) FROM ledger_offsets WHERE queue = ?`, q.String()).Scan(&offset); err != nil {
		return false, err
	}
	got, err := pull.Pull(ctx, q, rocketmq.Tags(paid), offset, 32)
	if err != nil {
		return false, err
	}
	if got.Status == consumer.PullIllegalOffset || len(got.Undecodable) > 0 {
		return false, fmt.Errorf("events of %s are missing from offset %d on", q, offset)
	}
	return got.Status != consumer.PullNoNewMessage, inTransaction(ctx, db, func(tx *sql.Tx) error {
		for _, d := range got.Messages { // A payment can be announced twice.
			if _, err := tx.ExecContext(ctx, `REPLACE INTO ledger VALUES (?1 ->> 'id', ?1 ->> 'cents')`, string(d.Body)); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, `REPLACE INTO ledger_offsets VALUES (?, ?)`, q.String(), got.NextOffset)
		return err
	})
}
