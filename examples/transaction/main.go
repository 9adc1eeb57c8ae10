// Transaction sends a message only if a local transaction commits.
package main

import (
	"context"
	"fmt"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	var database sync.Map // message ids, written in the same transaction as the order

	// The broker calls this if it hears no outcome, such as after a crash.
	check := func(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
		if _, saved := database.Load(half.ID); saved {
			return producer.Commit, nil
		}
		return producer.Rollback, nil
	}
	tx, err := producer.NewTransactional(client, "orders-tx", []string{"orders"}, check)
	if err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- tx.Run(ctx) }()

	for _, order := range []string{"out of stock", "in stock"} {
		result, err := tx.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte(order)}, func(_ context.Context, half producer.Result) (producer.State, error) {
			if order == "out of stock" {
				return producer.Rollback, nil
			}
			database.Store(half.ID, order)
			return producer.Commit, nil
		})
		if err != nil {
			return err
		}
		fmt.Println(order, "->", result.State)
	}
	if err := tx.Close(ctx); err != nil {
		return err
	}
	if err := <-stopped; err != nil {
		return err
	}
	return demo.Receive(ctx, client, "orders", 1, func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("received %q\n", d.Body)
		return nil
	})
}
