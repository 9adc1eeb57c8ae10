// Send-delayed schedules two messages, recalls one, and waits for the other.
package main

import (
	"context"
	"fmt"
	"time"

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
	reminder, err := p.Send(ctx, &rocketmq.Message{Topic: "mail", Body: []byte("please pay"), DeliverAt: time.Now().Add(time.Hour)})
	if err != nil {
		return err
	}
	if err := p.Recall(ctx, reminder.RecallHandle); err != nil {
		return err
	}
	fmt.Println("recalled", reminder.ID)

	if _, err := p.Send(ctx, &rocketmq.Message{Topic: "mail", Body: []byte("thank you"), Delay: 500 * time.Millisecond}); err != nil {
		return err
	}
	return demo.Receive(ctx, client, "mail", 1, func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("%q came after %v\n", d.Body, d.StoredAt.Sub(d.BornAt))
		return nil
	})
}
