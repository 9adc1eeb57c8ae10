// Pop-receive leases a message by hand, hands it back once, then extends its lease and acknowledges it.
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
	if err := demo.Send(ctx, client, demo.Messages("jobs", "resize")...); err != nil {
		return err
	}
	pop, err := consumer.NewPop(client, "workers", consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return err
	}
	for {
		got, err := pop.Receive(ctx, "jobs", rocketmq.All(), 1)
		if err != nil {
			return err
		}
		job := got[0]
		fmt.Printf("%s, attempt %d\n", job.Body, job.Attempt)
		if job.Attempt > 1 {
			if err := pop.Extend(ctx, job, 10*time.Minute); err != nil {
				return err
			}
			return pop.Ack(ctx, job)
		}
		if err := pop.Nack(ctx, job, 100*time.Millisecond); err != nil {
			return err
		}
	}
}
