// Request-reply sends a request and waits for a consumer's answer.
package main

import (
	"bytes"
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

	responder := must(consumer.NewPush(client, "shouters", consumer.WithStart(consumer.FromFirst())))
	check(responder.Subscribe("shout", rocketmq.All(), func(ctx context.Context, request *rocketmq.Delivery) error {
		return sender.Reply(ctx, request, &rocketmq.Message{Body: bytes.ToUpper(request.Body)})
	}))
	go func() { check(responder.Run(ctx)) }()

	reply := must(sender.Request(ctx, &rocketmq.Message{Topic: "shout", Body: []byte("hello")}))
	fmt.Printf("%s\n", reply.Body)
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
