// Send-batch sends several messages in one request, and reports on each.
package main

import (
	"context"
	"errors"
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
	results, err := p.SendBatch(ctx, demo.Messages("orders", "o-1", "o-2", "o-3"))
	var partly *producer.BatchError
	errors.As(err, &partly)
	for i, result := range results {
		if partly != nil && partly.Errors[i] != nil {
			fmt.Println("message", i, "failed:", partly.Errors[i])
			continue
		}
		fmt.Println("message", i, "is in", result.Queue, "at offset", result.Offset)
	}
	return err
}
