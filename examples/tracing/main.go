// Tracing passes a request id from producer to handler with hooks, and looks the message's path up by its key.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx := context.Background()
	server := must(devserver.Start(ctx)) // With a real cluster, leave this out.
	defer server.Close(ctx)
	client := must(rocketmq.NewClient(server.NameServer(), rocketmq.WithHooks(hooks()), rocketmq.WithMessageTrace()))
	defer client.Close(ctx)
	sender := must(producer.New(client))

	must(sender.Send(context.WithValue(ctx, requestID{}, "r-17"), &rocketmq.Message{Topic: "orders", Keys: []string{"o-1"}, Body: []byte("order 1")}))

	running, stop := context.WithCancel(ctx)
	push := must(consumer.NewPush(client, "billing", consumer.WithStart(consumer.FromFirst())))
	check(push.Subscribe("orders", rocketmq.All(), func(ctx context.Context, _ *rocketmq.Delivery) error {
		fmt.Println("handling request", ctx.Value(requestID{}))
		stop()
		return nil
	}))
	check(push.Run(running))

	// Records are written in the background, so the last may take a moment.
	var events []admin.TraceEvent
	for ; len(events) < 2 || events[1].Status == admin.TraceUnfinished; time.Sleep(50 * time.Millisecond) {
		events = must(admin.New(client).Trace(ctx, "o-1"))
	}
	for _, e := range events {
		fmt.Printf("%s by %s: %s in %v\n", e.Kind, e.Group, e.Status, e.Elapsed)
	}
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
		BeforeHandle: func(ctx context.Context, handle *rocketmq.HandleInfo) context.Context {
			return context.WithValue(ctx, requestID{}, handle.Deliveries[0].Properties["request-id"])
		},
	}
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
