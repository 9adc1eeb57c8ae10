// Push-filter has the broker pick messages, by tag on one topic and by SQL92 on another.
package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	err := demo.Send(ctx, client,
		&rocketmq.Message{Topic: "orders", Tag: "created", Body: []byte("a new order")},
		&rocketmq.Message{Topic: "orders", Tag: "paid", Body: []byte("a paid order")},
		&rocketmq.Message{Topic: "refunds", Properties: map[string]string{"amount": "20"}, Body: []byte("a small refund")},
		&rocketmq.Message{Topic: "refunds", Properties: map[string]string{"amount": "900"}, Body: []byte("a large refund")},
	)
	if err != nil {
		return err
	}
	push, err := consumer.NewPush(client, "audit", consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var seen atomic.Int32
	audit := func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("auditing %s\n", d.Body)
		if seen.Add(1) == 2 {
			stop()
		}
		return nil
	}
	fmt.Println("a bad expression fails at once:", push.Subscribe("refunds", rocketmq.SQL("amount >"), audit))
	err = errors.Join(
		push.Subscribe("orders", rocketmq.Tags("paid", "cancelled"), audit),
		push.Subscribe("refunds", rocketmq.SQL("amount > 100"), audit),
	)
	if err != nil {
		return err
	}
	return push.Run(ctx)
}
