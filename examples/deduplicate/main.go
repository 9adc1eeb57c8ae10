// Deduplicate handles an order once although it was sent twice.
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
	orders := demo.Messages("orders", "o-1", "o-1", "o-2")
	for _, m := range orders {
		m.ShardingKey = "customer-7"
	}
	if err := demo.Send(ctx, client, orders...); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	store, err := consumer.NewMemoryDedupStore(100_000)
	if err != nil {
		return err
	}
	byOrderNumber := consumer.WithDedupKey(func(d *rocketmq.Delivery) string { return string(d.Body) })
	push, err := consumer.NewPush(client, "billing",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithOrdered(),
		consumer.WithMiddleware(consumer.Deduplicate(store, byOrderNumber)),
	)
	if err != nil {
		return err
	}
	err = push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("charged %s\n", d.Body)
		if string(d.Body) == "o-2" {
			stop()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return push.Run(ctx)
}
