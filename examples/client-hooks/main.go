// Client-hooks passes a request id from producer to handler in a property, on a client with a namespace.
package main

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() {
	demo.RunWith(run, []rocketmq.Option{rocketmq.WithHooks(hooks()), rocketmq.WithNamespace("staging")})
}

type requestID struct{}

func hooks() rocketmq.Hooks {
	return rocketmq.Hooks{
		BeforeSend: func(ctx context.Context, send *rocketmq.SendInfo) context.Context {
			if id, ok := ctx.Value(requestID{}).(string); ok {
				send.SetProperty("request-id", id)
			}
			return ctx
		},
		AfterSend: func(_ context.Context, _ *rocketmq.SendInfo, outcome rocketmq.SendOutcome) {
			fmt.Println("sent to", outcome.Queue, "in", outcome.Elapsed)
		},
		BeforeHandle: func(ctx context.Context, handle *rocketmq.HandleInfo) context.Context {
			return context.WithValue(ctx, requestID{}, handle.Deliveries[0].Properties["request-id"])
		},
	}
}

func run(ctx context.Context, client *rocketmq.Client) error {
	if err := demo.Send(context.WithValue(ctx, requestID{}, "r-17"), client, demo.Messages("orders", "o-1")...); err != nil {
		return err
	}
	return demo.Receive(ctx, client, "orders", 1, func(ctx context.Context, _ *rocketmq.Delivery) error {
		fmt.Println("handling request", ctx.Value(requestID{}))
		return nil
	})
}
