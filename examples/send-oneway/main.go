// Send-oneway sends without waiting for an answer, for messages whose loss does not matter.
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
	if err := p.SendOneway(ctx, &rocketmq.Message{Topic: "metrics", Body: []byte("cpu=0.4")}); err != nil {
		return err
	}
	fmt.Println("queued; Close writes it out")
	return p.Close(ctx)
}
