// Push-status lets a handler get stuck, and has the consumer say which one and on what.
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
	if err := demo.Send(ctx, client, demo.Messages("reports", "a slow one")...); err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var push *consumer.PushConsumer
	push, err := consumer.NewPush(client, "printers",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithStallThreshold(500*time.Millisecond),
		consumer.WithEventHandler(func(e rocketmq.Event) {
			if e.Kind == consumer.EventStalled && e.Worker != "" {
				for _, queue := range push.Status().Queues {
					fmt.Println(queue)
				}
				stop()
			}
		}),
	)
	if err != nil {
		return err
	}
	err = push.Subscribe("reports", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error {
		<-running.Done()
		return nil
	})
	if err != nil {
		return err
	}
	return push.Run(running)
}
