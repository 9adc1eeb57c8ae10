// Quickstart starts an embedded broker, sends a message, receives it in a listener and exits.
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
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, done := context.WithTimeout(context.Background(), time.Minute)
	defer done()

	// With a real cluster, leave this out and give NewClient its NameServers.
	server, err := devserver.Start(ctx)
	if err != nil {
		return err
	}
	defer server.Close(context.Background())

	client, err := rocketmq.NewClient(server.NameServer())
	if err != nil {
		return err
	}
	defer client.Close(context.Background())

	p, err := producer.New(client)
	if err != nil {
		return err
	}
	result, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Tag: "paid", Body: []byte("order 1")})
	if err != nil {
		return err
	}
	fmt.Println("sent", result.ID, "to", result.Queue)

	push, err := consumer.NewPush(client, "billing", consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return err
	}
	err = push.Subscribe("orders", rocketmq.Tags("paid"), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("received %s: %s\n", d.ID, d.Body)
		done()
		return nil // An error would have the message delivered again later.
	})
	if err != nil {
		return err
	}
	return push.Run(ctx) // It returns once ctx has ended and the offsets are committed.
}
