package demo

import (
	"context"
	"sync/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// Receive handles a topic from its start, and returns once count messages have been handled.
func Receive(ctx context.Context, client *rocketmq.Client, topic string, count int64, handle consumer.Handler) error {
	push, err := consumer.NewPush(client, "demo", consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var handled atomic.Int64
	err = push.Subscribe(topic, rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
		err := handle(ctx, d)
		if err == nil && handled.Add(1) == count {
			stop()
		}
		return err
	})
	if err != nil {
		return err
	}
	return push.Run(ctx)
}
