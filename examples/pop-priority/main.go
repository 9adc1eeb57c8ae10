// Pop-priority receives an urgent job before older ones.
package main

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	// Each level, from 0 up, needs a queue.
	config := admin.TopicConfig{WriteQueues: 4, Attributes: map[string]string{"message.type": "PRIORITY"}}
	if err := admin.New(client).CreateTopic(ctx, "jobs", config); err != nil {
		return err
	}
	jobs := demo.Messages("jobs", "newsletter", "invoice", "password reset")
	for i, job := range jobs {
		job.Priority = i + 1
	}
	if err := demo.Send(ctx, client, jobs...); err != nil {
		return err
	}
	pop, err := consumer.NewPop(client, "mailers", consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return err
	}
	for range jobs {
		got, err := pop.Receive(ctx, "jobs", rocketmq.All(), 1)
		if err != nil {
			return err
		}
		fmt.Printf("priority %d: %s\n", got[0].Priority, got[0].Body)
		if err := pop.Ack(ctx, got...); err != nil {
			return err
		}
	}
	return nil
}
