// Pop-ordered handles the messages of one key in order, even when one of them fails.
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
	for _, m := range steps {
		m.ShardingKey = "order-1"
	}
	if err := demo.Send(ctx, client, steps...); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	pop, err := consumer.NewPop(client, "tracking", consumer.WithStart(consumer.FromFirst()), consumer.WithOrdered())
	if err != nil {
		return err
	}
	err = pop.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("%s, attempt %d\n", d.Body, d.Attempt)
		switch step := string(d.Body); {
		case step == "paid" && d.Attempt == 1:
			return consumer.RetryAfter(100*time.Millisecond, errors.New("the bank is busy"))
		case step == "shipped":
			stop()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return pop.Run(ctx)
}
