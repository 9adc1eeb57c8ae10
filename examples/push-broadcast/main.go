// Push-broadcast reads every message whatever the other members do, and keeps its place in a file across a restart.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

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

	dir := must(os.MkdirTemp("", "offsets"))
	defer os.RemoveAll(dir)

	for _, change := range []string{"prices changed", "stock changed"} {
		must(sender.Send(ctx, &rocketmq.Message{Topic: "invalidations", Body: []byte(change)}))

		push := must(consumer.NewPush(client, "caches",
			consumer.WithBroadcast(),
			consumer.WithOffsetStore(consumer.NewFileOffsetStore(filepath.Join(dir, "offsets.json"))),
			consumer.WithStart(consumer.FromFirst()), // applies to the first run only
		))
		running, stop := context.WithCancel(ctx)
		check(push.Subscribe("invalidations", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
			fmt.Printf("after a start: %s\n", d.Body)
			stop()
			return nil
		}))
		check(push.Run(running))
	}
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
