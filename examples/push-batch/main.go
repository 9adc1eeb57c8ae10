// Push-batch hands several messages to each call, as a bulk insert wants them.
package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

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
	push, err := consumer.NewPush(client, "warehouse",
		consumer.WithBatchSize(20), consumer.WithBatchWait(200*time.Millisecond), consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var inserted atomic.Int64
	err = push.SubscribeBatch("clicks", rocketmq.All(), func(_ context.Context, batch []*rocketmq.Delivery) error {
		fmt.Printf("inserting %d rows\n", len(batch))
		if inserted.Add(int64(len(batch))) == total {
			stop()
		}
		return nil // an error would retry the whole batch, and a *consumer.BatchError only some of it
	})
	if err != nil {
		return err
	}
	return push.Run(ctx)
}
