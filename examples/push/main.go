// Push has the broker filter messages, retries one that may yet succeed, and dead-letters one that never will.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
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

	for body, amount := range map[string]string{"too small to audit": "20", "valid": "900", "garbled": "500"} {
		must(sender.Send(ctx, &rocketmq.Message{Topic: "payments", Properties: map[string]string{"amount": amount}, Body: []byte(body)}))
	}
	running, stop := context.WithCancel(ctx)
	var outcomes sync.WaitGroup
	outcomes.Add(2)
	go func() { outcomes.Wait(); stop() }()

	push := must(consumer.NewPush(client, "audit",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithWorkers(8),
		consumer.WithMaxRetries(3),
		consumer.WithMiddleware(timed),
		consumer.WithEventHandler(func(e rocketmq.Event) {
			if e.Kind == consumer.EventDeadLettered {
				fmt.Println("dead letter:", e.Err)
				outcomes.Done()
			}
		}),
	))
	// rocketmq.Tags("paid", "refunded") filters by tag instead.
	check(push.Subscribe("payments", rocketmq.SQL("amount > 100"), func(_ context.Context, d *rocketmq.Delivery) error {
		switch {
		case string(d.Body) == "garbled":
			return consumer.DeadLetter(errors.New("not a payment"))
		case d.Attempt == 1:
			return consumer.RetryAfter(time.Second, errors.New("the bank is busy"))
		}
		fmt.Println("booked on attempt", d.Attempt)
		outcomes.Done()
		return nil
	}))
	check(push.Run(running)) // After stop it waits for the handlers, commits and leaves.
}

func timed(next consumer.Handler) consumer.Handler {
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		began := time.Now()
		err := next(ctx, d)
		fmt.Printf("%s took %v\n", consumer.WorkerName(ctx), time.Since(began))
		return err
	}
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
