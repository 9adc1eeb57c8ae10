// Send shows the ways to send, and how each can end.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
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

	sendOne(ctx, sender)
	sendBatch(ctx, sender)
	sendInBackground(ctx, sender)

	// Nothing answers a one-way message, so it may be lost unnoticed.
	check(sender.SendOneway(ctx, &rocketmq.Message{Topic: "metrics", Body: []byte("cpu=0.4")}))
}

func sendOne(ctx context.Context, sender *producer.DefaultProducer) {
	result, err := sender.Send(ctx, &rocketmq.Message{
		Topic:      "orders",
		Tag:        "paid",
		Keys:       []string{"o-1"},
		Properties: map[string]string{"region": "eu"},
		Body:       []byte(`{"total": 42}`),
	})
	switch {
	case err == nil:
		fmt.Println("stored in", result.Queue, "at offset", result.Offset)
	case errors.Is(err, rocketmq.ErrNotDurable):
		fmt.Println("stored, but not yet flushed or replicated: do not send it again")
	case errors.Is(err, rocketmq.ErrOutcomeUnknown):
		fmt.Println("perhaps stored: sending it again may duplicate it")
	default:
		fmt.Println("surely not stored:", err)
	}
}

func sendBatch(ctx context.Context, sender *producer.DefaultProducer) {
	results, err := sender.SendBatch(ctx, []*rocketmq.Message{{Topic: "orders", Body: []byte("o-2")}, {Topic: "orders", Body: []byte("o-3")}})
	var partly *producer.BatchError
	if !errors.As(err, &partly) {
		check(err)
	}
	for i, result := range results {
		if partly != nil && partly.Errors[i] != nil {
			fmt.Println("message", i, "failed:", partly.Errors[i])
		} else {
			fmt.Println("message", i, "is in", result.Queue, "at offset", result.Offset)
		}
	}
}

func sendInBackground(ctx context.Context, sender *producer.DefaultProducer) {
	var stored atomic.Int64
	done := func(result producer.Result, err error) {
		if err != nil {
			log.Println("message", result.ID, "failed:", err)
			return
		}
		stored.Add(1)
	}
	for n := range 10_000 {
		check(sender.SendAsync(ctx, &rocketmq.Message{Topic: "clicks", Body: fmt.Append(nil, "click ", n)}, done))
	}
	check(sender.Flush(ctx))
	fmt.Println("stored", stored.Load(), "in the background")
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
