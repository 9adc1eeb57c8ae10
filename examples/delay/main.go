// Delay schedules two messages, recalls one, and waits for the other.
package main

import (
	"context"
	"fmt"
	"log"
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

	reminder := must(sender.Send(ctx, &rocketmq.Message{Topic: "mail", Body: []byte("please pay"), DeliverAt: time.Now().Add(time.Hour)}))
	check(sender.Recall(ctx, reminder.RecallHandle))
	must(sender.Send(ctx, &rocketmq.Message{Topic: "mail", Body: []byte("thank you"), Delay: 500 * time.Millisecond}))

	running, stop := context.WithCancel(ctx)
	push := must(consumer.NewPush(client, "mailers", consumer.WithStart(consumer.FromFirst())))
	check(push.Subscribe("mail", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("%q came after %v\n", d.Body, d.StoredAt.Sub(d.BornAt))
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
