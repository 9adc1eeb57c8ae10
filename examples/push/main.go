// Push consumes with a handler that middleware wraps, on a bounded pool of workers and at a bounded rate.
package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	if err := demo.Send(ctx, client, demo.Messages("orders", "o-1", "o-2", "o-3")...); err != nil {
		return err
	}
	push, err := consumer.NewPush(client, "billing",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithWorkerRange(2, 8),
		consumer.WithRateLimit(100),
		consumer.WithMiddleware(timed),
	)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var billed atomic.Int32
	err = push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("billing %s\n", d.Body)
		if billed.Add(1) == 3 {
			stop()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return push.Run(ctx) // after stop: waits for the handlers, commits and leaves
}

func timed(next consumer.Handler) consumer.Handler {
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		began := time.Now()
		err := next(ctx, d)
		fmt.Printf("%s took %v\n", consumer.WorkerName(ctx), time.Since(began))
		return err
	}
}
