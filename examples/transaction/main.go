// Transaction sends a message only if a local transaction commits.
package main

import (
	"context"
	"fmt"
	"log"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	server := must(devserver.Start(ctx)) // With a real cluster, leave this out.
	defer server.Close(ctx)
	client := must(rocketmq.NewClient(server.NameServer()))
	defer client.Close(ctx)

	var database sync.Map // message ids, written in the same transaction as the order

	// The broker calls this if it hears no outcome, such as after a crash.
	checkBack := func(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
		if _, saved := database.Load(half.ID); saved {
			return producer.Commit, nil
		}
		return producer.Rollback, nil
	}
	tx := must(producer.NewTransactional(client, "orders-tx", []string{"orders"}, checkBack))
	go func() { check(tx.Run(ctx)) }()

	for _, order := range []string{"out of stock", "in stock"} {
		result := must(tx.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte(order)}, func(_ context.Context, half producer.Result) (producer.State, error) {
			if order == "out of stock" {
				return producer.Rollback, nil
			}
			database.Store(half.ID, order)
			return producer.Commit, nil
		}))
		fmt.Println(order, "->", result.State)
	}

	running, stop := context.WithCancel(ctx)
	push := must(consumer.NewPush(client, "shipping", consumer.WithStart(consumer.FromFirst())))
	check(push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("received %q\n", d.Body)
		stop()
		return nil
	}))
	check(push.Run(running))
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
