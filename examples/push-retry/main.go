// Push-retry retries a message that may yet succeed, and dead-letters one that never will.
package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	if err := demo.Send(ctx, client, demo.Messages("payments", "valid", "garbled")...); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var outcomes sync.WaitGroup
	outcomes.Add(2)
	go func() { outcomes.Wait(); stop() }()

	push, err := consumer.NewPush(client, "ledger",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithMaxRetries(3),
		consumer.WithHandlerTimeout(10*time.Second),
		consumer.WithEventHandler(func(e rocketmq.Event) {
			if e.Kind == consumer.EventDeadLettered {
				fmt.Println("in %DLQ%ledger:", e.Err)
				outcomes.Done()
			}
		}),
	)
	if err != nil {
		return err
	}
	err = push.Subscribe("payments", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		switch {
		case string(d.Body) == "garbled":
			return consumer.DeadLetter(errors.New("not a payment"))
		case d.Attempt == 1:
			return consumer.RetryAfter(time.Second, errors.New("the bank is busy"))
		}
		fmt.Println("booked on attempt", d.Attempt)
		outcomes.Done()
		return nil
	})
	if err != nil {
		return err
	}
	return push.Run(ctx)
}
