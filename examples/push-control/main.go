// Push-control subscribes, pauses, resizes, resumes and unsubscribes while the consumer runs.
package main

import (
	"context"
	"errors"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	if err := demo.Send(ctx, client, demo.Messages("jobs", "from before the start")...); err != nil {
		return err
	}
	push, err := consumer.NewPush(client, "runners", consumer.WithAssignmentHook(func(a consumer.Assignment) {
		fmt.Printf("reading %d queues of %s\n", len(a.Queues), a.Topic)
	}))
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- push.Run(running) }()
	err = control(ctx, client, push)
	stop()
	return errors.Join(err, <-result)
}

func control(ctx context.Context, client *rocketmq.Client, push *consumer.PushConsumer) error {
	jobs := make(chan []byte, 1)
	err := push.Subscribe("jobs", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		jobs <- d.Body
		return nil
	})
	if err != nil {
		return err
	}
	// The default start is the end of each queue, which is fixed once the consumer is ready.
	if err := errors.Join(push.WaitReady(ctx), push.Pause("jobs")); err != nil {
		return err
	}
	if err := demo.Send(ctx, client, demo.Messages("jobs", "sent during the pause")...); err != nil {
		return err
	}
	if err := errors.Join(push.SetWorkers(4, 64), push.Resume("jobs")); err != nil {
		return err
	}
	select {
	case job := <-jobs:
		fmt.Printf("got the job %s\n", job)
	case <-ctx.Done():
	}
	return push.Unsubscribe(ctx, "jobs")
}
