// Pull reads every queue of a topic by hand, and commits how far it got.
package main

import (
	"context"
	"fmt"
	"log"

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

	for _, order := range []string{"o-1", "o-2", "o-3"} {
		must(sender.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte(order)}))
	}

	pull := must(consumer.NewPull(client, "audit"))
	for _, q := range must(pull.Queues(ctx, "orders")) {
		offset, _, err := pull.FetchOffset(ctx, q, consumer.MemoryThenStore) // 0 if the group has none
		check(err)
		for {
			got := must(pull.Pull(ctx, q, rocketmq.All(), offset, 32))
			if got.Status == consumer.PullNoNewMessage {
				break
			}
			for _, d := range got.Messages {
				fmt.Printf("%v offset %d: %s\n", q, d.Offset, d.Body)
			}
			offset = got.NextOffset // right for every status
		}
		check(pull.UpdateOffset(q, offset))
	}
	check(pull.Commit(ctx))
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
