// Pop leases messages: for a handler that outlasts its lease, and by hand from a topic with priorities.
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
	client := must(rocketmq.NewClient(server.NameServer()))
	defer client.Close(ctx)
	sender := must(producer.New(client))

	runLongJob(ctx, client, sender)
	receiveByPriority(ctx, client, sender)
}

func runLongJob(ctx context.Context, client *rocketmq.Client, sender producer.Sender) {
	must(sender.Send(ctx, &rocketmq.Message{Topic: "videos", Body: []byte("holiday.mov")}))

	pop := must(consumer.NewPop(client, "encoders",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithInvisibleTime(time.Second), // how soon the jobs of a crashed member return
	))
	running, stop := context.WithCancel(ctx)
	check(pop.Subscribe("videos", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		time.Sleep(1200 * time.Millisecond) // The consumer renews the lease meanwhile.
		fmt.Printf("encoded %s on attempt %d\n", d.Body, d.Attempt)
		stop()
		return nil
	}))
	check(pop.Run(running))
}

func receiveByPriority(ctx context.Context, client *rocketmq.Client, sender producer.Sender) {
	// Each level, from 0 up, needs a queue.
	check(admin.New(client).CreateTopic(ctx, "mail", admin.TopicConfig{WriteQueues: 4, Attributes: map[string]string{"message.type": "PRIORITY"}}))
	jobs := []string{"newsletter", "invoice", "password reset"}
	for i, job := range jobs {
		must(sender.Send(ctx, &rocketmq.Message{Topic: "mail", Priority: i + 1, Body: []byte(job)}))
	}

	pop := must(consumer.NewPop(client, "mailers", consumer.WithStart(consumer.FromFirst())))
	for range jobs {
		job := must(pop.Receive(ctx, "mail", rocketmq.All(), 1))[0]
		check(pop.Extend(ctx, job, 10*time.Minute)) // By hand, nothing else renews a lease.
		fmt.Printf("priority %d: %s\n", job.Priority, job.Body)
		check(pop.Ack(ctx, job)) // Nack would have it delivered again.
	}
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
