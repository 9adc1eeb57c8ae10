// Poller reads in a loop of its own: first as a member of a group, then from queues that it picks, with a replay.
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

	for _, entry := range []string{"opened", "paid", "closed"} {
		must(sender.Send(ctx, &rocketmq.Message{Topic: "ledger", ShardingKey: "account-7", Body: []byte(entry)}))
	}
	readShare(ctx, client)
	replay(ctx, client)
}

func readShare(ctx context.Context, client *rocketmq.Client) {
	poller := must(consumer.NewPoller(client, "audit",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithOnAssign(func(_ context.Context, queues []rocketmq.Queue) { fmt.Println("gained", queues) }),
		consumer.WithOnRevoke(func(_ context.Context, queues []rocketmq.Queue) { fmt.Println("gave up", queues) }),
	))
	check(poller.Subscribe("ledger", rocketmq.All()))
	for d, err := range poller.Messages(ctx) {
		check(err)
		fmt.Printf("audited %s\n", d.Body)
		if string(d.Body) == "closed" {
			break
		}
	}
	check(poller.Commit(ctx)) // Leaving the loop does not finish its last message. This does.
}

func replay(ctx context.Context, client *rocketmq.Client) {
	poller := must(consumer.NewPoller(client, "projection",
		consumer.WithStart(consumer.FromFirst()),
		consumer.WithManualCommit(),
		consumer.WithOffsetStore(consumer.NewMemoryOffsetStore()),
	))
	check(poller.Assign(rocketmq.All(), must(poller.Queues(ctx, "ledger"))...))
	for _, pass := range []string{"read", "replayed"} {
		d := must(poller.Poll(ctx, 1))[0]
		fmt.Printf("%s %s\n", pass, d.Body)
		check(poller.Commit(ctx))
		check(poller.Seek(d.Queue, d.Offset))
	}
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
