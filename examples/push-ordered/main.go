// Push-ordered handles the steps of an order in sequence, although one of them fails at first.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	steps := demo.Messages("orders", "created", "paid", "shipped")
	for _, step := range steps {
		step.ShardingKey = "o-1" // one key, one queue
	}
	if err := demo.Send(ctx, client, steps...); err != nil {
		return err
	}
	push, err := consumer.NewPush(client, "tracking", consumer.WithOrdered(), consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err = push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("%s: %s, attempt %d\n", d.ShardingKey, d.Body, d.Attempt)
		switch step := string(d.Body); {
		case step == "paid" && d.Attempt == 1:
			return consumer.RetryAfter(100*time.Millisecond, errors.New("the ledger is busy")) // "shipped" waits
		case step == "shipped":
			stop()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return push.Run(ctx)
}
