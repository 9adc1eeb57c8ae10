// Push-control steers a running consumer, and has it say which handler is stuck.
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

	must(sender.Send(ctx, &rocketmq.Message{Topic: "jobs", Body: []byte("from before the start")}))
	stuck, release := context.WithCancel(ctx)
	var push *consumer.PushConsumer
	push = must(consumer.NewPush(client, "runners",
		consumer.WithStallThreshold(500*time.Millisecond),
		consumer.WithEventHandler(func(e rocketmq.Event) {
			if e.Kind == consumer.EventStalled && e.Worker != "" {
				for _, queue := range push.Status().Queues {
					fmt.Println(queue)
				}
				fmt.Println("health:", push.Healthy())
				release()
			}
		}),
	))
	go func() { check(push.Run(ctx)) }()

	check(push.Subscribe("jobs", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("got the job %s\n", d.Body)
		<-stuck.Done()
		return nil
	}))
	check(push.WaitReady(ctx)) // The default start is the end of each queue, which is now fixed.
	check(push.Pause("jobs"))
	must(sender.Send(ctx, &rocketmq.Message{Topic: "jobs", Body: []byte("sent during the pause")}))
	check(push.SetWorkers(0, 64))
	check(push.Resume("jobs"))
	<-stuck.Done()
	check(push.Unsubscribe(ctx, "jobs"))
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
