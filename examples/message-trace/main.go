// Message-trace records a message's path from its producer to its consumer, and looks it up by key.
package main

import (
	"context"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.RunWith(run, []rocketmq.Option{rocketmq.WithMessageTrace()}) }

func run(ctx context.Context, client *rocketmq.Client) error {
	if err := demo.Send(ctx, client, &rocketmq.Message{Topic: "orders", Keys: []string{"o-1"}, Body: []byte("order 1")}); err != nil {
		return err
	}
	if err := demo.Receive(ctx, client, "orders", 1, func(context.Context, *rocketmq.Delivery) error { return nil }); err != nil {
		return err
	}
	// Records are written in the background, so the last may take a moment.
	for ; ; time.Sleep(50 * time.Millisecond) {
		events, err := admin.New(client).Trace(ctx, "o-1")
		if err != nil {
			return err
		}
		if len(events) >= 2 && events[1].Status != admin.TraceUnfinished {
			for _, e := range events {
				fmt.Printf("%s by %s: %s in %v\n", e.Kind, e.Group, e.Status, e.Elapsed)
			}
			return nil
		}
	}
}
