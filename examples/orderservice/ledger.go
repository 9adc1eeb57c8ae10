package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// ledger is the revenue so far. It is saved together with the offsets that it
// covers, so a run that dies half way counts nothing twice.
type ledger struct {
	Cents   map[string]int           `json:"cents"` // by order, since a payment can be announced twice
	Offsets map[rocketmq.Queue]int64 `json:"offsets"`
}

func (l ledger) revenue() (cents int) {
	for _, c := range l.Cents {
		cents += c
	}
	return cents
}

// updateLedger adds the payments since its last run to the file at path.
func updateLedger(ctx context.Context, pull *consumer.PullConsumer, path string) (ledger, error) {
	l, err := loadLedger(path)
	if err != nil {
		return l, err
	}
	queues, err := pull.Queues(ctx, eventsTopic)
	if err != nil {
		return l, err
	}
	for _, q := range queues {
		if err := l.catchUp(ctx, pull, q); err != nil {
			return l, err
		}
	}
	return l, l.save(path)
}

func (l ledger) catchUp(ctx context.Context, pull consumer.Puller, q rocketmq.Queue) error {
	for {
		got, err := pull.Pull(ctx, q, rocketmq.Tags(string(paid)), l.Offsets[q], 32)
		if err != nil {
			return err
		}
		if got.Status == consumer.PullIllegalOffset || len(got.Undecodable) > 0 {
			return fmt.Errorf("events of %s are missing from offset %d on", q, l.Offsets[q])
		}
		for _, d := range got.Messages {
			var o order
			if err := json.Unmarshal(d.Body, &o); err != nil {
				return fmt.Errorf("event %s: %w", d.ID, err)
			}
			l.Cents[o.ID] = o.Cents
		}
		l.Offsets[q] = got.NextOffset
		if got.Status == consumer.PullNoNewMessage {
			return nil
		}
	}
}

func loadLedger(path string) (ledger, error) {
	l := ledger{Cents: map[string]int{}, Offsets: map[rocketmq.Queue]int64{}}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return l, err
	}
	err = json.Unmarshal(data, &l)
	return l, err
}

// save replaces the file in one step.
func (l ledger) save(path string) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
