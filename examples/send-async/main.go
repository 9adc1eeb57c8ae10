// Send-async sends in the background, joining waiting messages into batches, and then flushes.
package main

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	p, err := producer.New(client, producer.WithAutoBatching())
	if err != nil {
		return err
	}
	var stored atomic.Int64
	done := func(result producer.Result, err error) {
		if err != nil {
			log.Println("message", result.ID, "failed:", err)
			return
		}
		stored.Add(1)
	}
	for n := range 10_000 {
		if err := p.SendAsync(ctx, &rocketmq.Message{Topic: "clicks", Body: fmt.Append(nil, "click ", n)}, done); err != nil {
			return err
		}
	}
	err = p.Flush(ctx)
	fmt.Println("stored", stored.Load())
	return err
}
