// Push-broadcast reads every message whatever the other members do, and keeps its place in a file across a restart.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	dir, err := os.MkdirTemp("", "offsets")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, change := range []string{"prices changed", "stock changed"} {
		if err := demo.Send(ctx, client, demo.Messages("invalidations", change)...); err != nil {
			return err
		}
		if err := readOne(ctx, client, filepath.Join(dir, "offsets.json")); err != nil {
			return err
		}
	}
	return nil
}

func readOne(ctx context.Context, client *rocketmq.Client, offsets string) error {
	push, err := consumer.NewPush(client, "caches",
		consumer.WithBroadcast(),
		consumer.WithOffsetStore(consumer.NewFileOffsetStore(offsets)),
		consumer.WithStart(consumer.FromFirst()), // applies to the first run only
	)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err = push.Subscribe("invalidations", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("after a start: %s\n", d.Body)
		stop()
		return nil
	})
	if err != nil {
		return err
	}
	return push.Run(ctx)
}
