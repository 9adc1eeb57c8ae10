// Deduplicate handles an order once although it was sent twice.
package main

import (
	"context"
	"fmt"
	"log"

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
	sender := must(producer.New(client))

	for _, order := range []string{"o-1", "o-1", "o-2"} {
		must(sender.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: "customer-7", Body: []byte(order)}))
	}

	byOrderNumber := consumer.WithDedupKey(func(d *rocketmq.Delivery) string { return string(d.Body) })
	push := must(consumer.NewPush(client, "billing",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithOrdered(),
		consumer.WithMiddleware(consumer.Deduplicate(must(consumer.NewMemoryDedupStore(100_000)), byOrderNumber)),
	))
	running, stop := context.WithCancel(ctx)
	check(push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("charged %s\n", d.Body)
		if string(d.Body) == "o-2" {
			stop()
		}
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
