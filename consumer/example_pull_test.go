package consumer_test

import (
	"context"
	"fmt"
	"log"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

func ExamplePullConsumer() {
	ctx := context.Background()
	client, err := rocketmq.NewClient("127.0.0.1:9876")
	if err != nil {
		log.Fatal(err)
	}
	pull, err := consumer.NewPull(client, "audit")
	if err != nil {
		log.Fatal(err)
	}

	// Print what one queue got in the last hour.
	q := rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: 0}
	offset, err := pull.OffsetAt(ctx, q, time.Now().Add(-time.Hour))
	for got := (consumer.PullResult{}); err == nil && got.Status != consumer.PullNoNewMessage; offset = got.NextOffset {
		got, err = pull.Pull(ctx, q, rocketmq.All(), offset, 32)
		for _, d := range got.Messages {
			fmt.Printf("%d: %s\n", d.Offset, d.Body)
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExamplePoller() {
	ctx := context.Background()
	client, err := rocketmq.NewClient("127.0.0.1:9876")
	if err != nil {
		log.Fatal(err)
	}
	poller, err := consumer.NewPoller(client, "audit")
	if err != nil {
		log.Fatal(err)
	}
	if err := poller.Subscribe("orders", rocketmq.All()); err != nil {
		log.Fatal(err)
	}
	for {
		batch, err := poller.Poll(ctx, 100) // This also declares the previous batch finished.
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("writing", len(batch), "rows")
	}
}

func ExamplePopConsumer_Receive() {
	ctx := context.Background()
	client, err := rocketmq.NewClient("127.0.0.1:9876")
	if err != nil {
		log.Fatal(err)
	}
	pop, err := consumer.NewPop(client, "workers", consumer.WithInvisibleTime(30*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	for {
		jobs, err := pop.Receive(ctx, "jobs", rocketmq.All(), 16)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("working on", len(jobs), "jobs")
		if err := pop.Ack(ctx, jobs...); err != nil {
			log.Print(err) // Those jobs will come again.
		}
	}
}

func ExampleDeduplicate() {
	store, err := consumer.NewMemoryDedupStore(100_000)
	if err != nil {
		log.Fatal(err)
	}
	// A consumer does this wrapping itself when it is given consumer.WithMiddleware.
	handler := consumer.Deduplicate(store)(func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Println("charging for", d.ID)
		return nil
	})
	for _, id := range []string{"A", "B", "A"} {
		if err := handler(context.Background(), &rocketmq.Delivery{ID: id}); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// charging for A
	// charging for B
}

func ExampleAllocateCircle() {
	group := consumer.Allocation{Member: "second", Members: []string{"first", "second"}}
	for id := range 5 {
		group.Queues = append(group.Queues, rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: id})
	}
	fmt.Println(consumer.AllocateCircle().Allocate(group))
	// Output: [orders/broker-a/1 orders/broker-a/3] <nil>
}

func ExampleOffsetTable() {
	var table consumer.OffsetTable
	q := rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: 0}
	table.Advance(q, 42)
	table.Advance(q, 17)
	fmt.Println(table.Snapshot())
	// Output: map[orders/broker-a/0:42]
}
