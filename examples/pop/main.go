// Pop runs a handler for longer than its lease, which the consumer renews meanwhile.
package main

import (
	"context"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	if err := demo.Send(ctx, client, demo.Messages("videos", "holiday.mov")...); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	pop, err := consumer.NewPop(client, "encoders",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithWorkers(4),
		consumer.WithInvisibleTime(time.Second), // how soon the jobs of a crashed member return
	)
	if err != nil {
		return err
	}
	err = pop.Subscribe("videos", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		time.Sleep(1200 * time.Millisecond)
		fmt.Printf("encoded %s on attempt %d\n", d.Body, d.Attempt)
		stop()
		return nil
	})
	if err != nil {
		return err
	}
	return pop.Run(ctx)
}
