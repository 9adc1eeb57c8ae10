// Request-reply sends a request and waits for a consumer's answer.
package main

import (
	"bytes"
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
	responder := make(chan error, 1)
	go func() {
		responder <- demo.Receive(ctx, client, "shout", 1, func(ctx context.Context, request *rocketmq.Delivery) error {
			return p.Reply(ctx, request, &rocketmq.Message{Body: bytes.ToUpper(request.Body)})
		})
	}()

	reply, err := p.Request(ctx, &rocketmq.Message{Topic: "shout", Body: []byte("hello")})
	if err != nil {
		return err
	}
	fmt.Printf("%s\n", reply.Body)
	return <-responder
}
