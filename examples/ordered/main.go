// Ordered handles the steps of each order in sequence. One order fails at first, and holds up no other.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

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

	for _, step := range []string{"created", "paid", "shipped"} {
		for _, order := range []string{"o-1", "o-2"} {
			must(sender.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: order, Body: []byte(step)}))
		}
	}

	// NewPop takes the same options. WithOrdered would keep each whole queue in order.
	push := must(consumer.NewPush(client, "tracking", consumer.WithOrderedByKey(), consumer.WithStart(consumer.FromFirst())))
	running, stop := context.WithCancel(ctx)
	var shipped atomic.Int32
	check(push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("%s: %s, attempt %d\n", d.ShardingKey, d.Body, d.Attempt)
		switch step := string(d.Body); {
		case d.ShardingKey == "o-1" && step == "paid" && d.Attempt == 1:
			return consumer.RetryAfter(100*time.Millisecond, errors.New("the ledger is busy")) // Its "shipped" waits.
		case step == "shipped" && shipped.Add(1) == 2:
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
