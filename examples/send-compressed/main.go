// Send-compressed picks a codec, and shows that consumers get the body as it was sent.
package main

import (
	"bytes"
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	p, err := producer.New(client, producer.WithCompression(producer.Zstd, 1024))
	if err != nil {
		return err
	}
	if _, err := p.Send(ctx, &rocketmq.Message{Topic: "reports", Body: bytes.Repeat([]byte("all is well\n"), 1000)}); err != nil {
		return err
	}
	return demo.Receive(ctx, client, "reports", 1, func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Println("received", len(d.Body), "bytes")
		return nil
	})
}
