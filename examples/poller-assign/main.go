// Poller-assign picks its own queues, keeps its offsets in a file, and seeks back to replay.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	messages := demo.Messages("ledger", "opened", "paid")
	for _, m := range messages {
		m.ShardingKey = "account-7" // one queue for both
	}
	if err := demo.Send(ctx, client, messages...); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "offsets")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	poller, err := consumer.NewPoller(client, "projection",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithManualCommit(),
		consumer.WithOffsetStore(consumer.NewFileOffsetStore(filepath.Join(dir, "offsets.json"))),
	)
	if err != nil {
		return err
	}
	queues, err := poller.Queues(ctx, "ledger")
	if err != nil {
		return err
	}
	if err := poller.Assign(rocketmq.All(), queues...); err != nil {
		return err
	}
	if err := poller.WaitReady(ctx); err != nil {
		return err
	}
	for _, pass := range []string{"read", "replayed"} {
		got, err := poller.Poll(ctx, 1)
		if err != nil {
			return err
		}
		fmt.Printf("%s %s\n", pass, got[0].Body)
		if err := poller.Commit(ctx); err != nil {
			return err
		}
		if err := poller.Seek(got[0].Queue, got[0].Offset); err != nil {
			return err
		}
	}
	return nil
}
