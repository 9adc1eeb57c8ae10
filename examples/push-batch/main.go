// Push-batch hands several messages to each call, as a bulk insert wants them.
package main

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"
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

	const total = 100
	for range total {
		must(sender.Send(ctx, &rocketmq.Message{Topic: "clicks", Body: []byte("click")}))
	}

	push := must(consumer.NewPush(client, "warehouse",
		consumer.WithBatchSize(20), consumer.WithBatchWait(200*time.Millisecond), consumer.WithStart(consumer.FromFirst())))
	running, stop := context.WithCancel(ctx)
	var inserted atomic.Int64
	check(push.SubscribeBatch("clicks", rocketmq.All(), func(_ context.Context, batch []*rocketmq.Delivery) error {
		fmt.Printf("inserting %d rows\n", len(batch))
		if inserted.Add(int64(len(batch))) == total {
			stop()
		}
		return nil // An error would retry the whole batch, and a *consumer.BatchError only some of it.
	}))
	check(push.Run(running))
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
