// Send-priority shows that a priority picks the queue. On a priority topic, pop consumers read the highest queue first.
package main

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	p, err := producer.New(client)
	if err != nil {
		return err
	}
	for _, priority := range []int{rocketmq.PriorityLowest, 1, 3} {
		result, err := p.Send(ctx, &rocketmq.Message{Topic: "jobs", Priority: priority, Body: []byte("job")})
		if err != nil {
			return err
		}
		fmt.Println("priority", priority, "->", result.Queue)
	}
	return nil
}
