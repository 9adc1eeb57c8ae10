// Package wholetest is an application's smallest test. The benchmark times its process from start to exit.
package wholetest

import (
	"context"
	"testing"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestSendAndReceive(t *testing.T) {
	cluster := rmqtest.Start(t)
	cluster.Seed("orders", "o-1")

	push, err := consumer.NewPush(cluster.Client(), "billing", consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var got string
	err = push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		got = string(d.Body)
		stop()
		return nil
	})
	if err == nil {
		err = push.Run(ctx)
	}
	if err != nil || got != "o-1" {
		t.Fatalf("received %q, error %v", got, err)
	}
}
