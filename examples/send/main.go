// Send stores a message, and tells apart the ways in which that can end.
package main

import (
	"context"
	"errors"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	p, err := producer.New(client)
	if err != nil {
		return err
	}
	result, err := p.Send(ctx, &rocketmq.Message{
		Topic:      "orders",
		Tag:        "paid",
		Keys:       []string{"o-1"},
		Properties: map[string]string{"region": "eu"},
		Body:       []byte(`{"total": 42}`),
	})
	switch {
	case err == nil:
		fmt.Println("stored in", result.Queue, "at offset", result.Offset)
	case errors.Is(err, rocketmq.ErrNotDurable):
		fmt.Println("stored, but not yet flushed or replicated: do not send it again")
	case errors.Is(err, rocketmq.ErrOutcomeUnknown):
		fmt.Println("perhaps stored: sending it again may duplicate it")
	default:
		fmt.Println("surely not stored")
	}
	return err
}
