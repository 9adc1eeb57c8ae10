// Push-batch hands several messages to each call, as a bulk insert wants them.
package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	const total = 100
	if err := demo.Send(ctx, client, demo.Messages("clicks", slices.Repeat([]string{"click"}, total)...)...); err != nil {
		return err
	}
	push, err := consumer.NewPush(client, "warehouse", consumer.WithBatchSize(20), consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var inserted atomic.Int64
	err = push.SubscribeBatch("clicks", rocketmq.All(), func(_ context.Context, batch []*rocketmq.Delivery) error {
		fmt.Printf("inserting %d rows from %v\n", len(batch), batch[0].Queue)
		if inserted.Add(int64(len(batch))) == total {
			stop()
		}
		return nil // an error would retry the whole batch
	})
	if err != nil {
		return err
	}
	return push.Run(ctx)
}
