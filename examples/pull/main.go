// Pull reads every queue of a topic by hand, and commits how far it got.
package main

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	if err := demo.Send(ctx, client, demo.Messages("orders", "o-1", "o-2", "o-3")...); err != nil {
		return err
	}
	pull, err := consumer.NewPull(client, "audit")
	if err != nil {
		return err
	}
	queues, err := pull.Queues(ctx, "orders")
	if err != nil {
		return err
	}
	for _, q := range queues {
		if err := drain(ctx, pull, q); err != nil {
			return err
		}
	}
	return pull.Commit(ctx)
}

func drain(ctx context.Context, pull *consumer.PullConsumer, q rocketmq.Queue) error {
	offset, _, err := pull.FetchOffset(ctx, q, consumer.MemoryThenStore) // 0 if the group has none
	if err != nil {
		return err
	}
	for {
		got, err := pull.Pull(ctx, q, rocketmq.All(), offset, 32)
		if err != nil {
			return err
		}
		if got.Status == consumer.PullNoNewMessage {
			return pull.UpdateOffset(q, offset)
		}
		for _, d := range got.Messages {
			fmt.Printf("%v offset %d: %s\n", q, d.Offset, d.Body)
		}
		offset = got.NextOffset // right for every status
	}
}
