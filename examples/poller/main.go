// Poller takes a share of a topic and reads it in a loop of its own.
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
	if err := demo.Send(ctx, client, demo.Messages("orders", "o-1", "o-2", "o-3")...); err != nil {
		return err
	}
	poller, err := consumer.NewPoller(client, "audit",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithOnAssign(func(_ context.Context, queues []rocketmq.Queue) { fmt.Println("gained", queues) }),
		consumer.WithOnRevoke(func(_ context.Context, queues []rocketmq.Queue) { fmt.Println("gave up", queues) }),
	)
	if err != nil {
		return err
	}
	if err := poller.Subscribe("orders", rocketmq.All()); err != nil {
		return err
	}
	seen := 0
	for d, err := range poller.Messages(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("audited %s\n", d.Body)
		if seen++; seen == 3 {
			break
		}
	}
	// Leaving the loop does not finish its last message. This does.
	return poller.Commit(ctx)
}
