// Send-ordered keeps each order's events on one queue with a sharding key, and then names a queue itself.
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
	for _, event := range []string{"created", "paid", "shipped"} {
		for _, order := range []string{"o-1", "o-2"} {
			result, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: order, Body: []byte(event)})
			if err != nil {
				return err
			}
			fmt.Println(order, event, "->", result.Queue, "offset", result.Offset)
		}
	}

	queues, err := p.Queues(ctx, "orders")
	if err != nil {
		return err
	}
	for _, queue := range queues {
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("end of day")}, producer.ToQueue(queue)); err != nil {
			return err
		}
		fmt.Println("marked", queue)
	}
	return nil
}
