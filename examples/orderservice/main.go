// Orderservice is a small whole application: transactional sends, an ordered consumer, a delayed
// cancellation, a pop worker, and a pull job that keeps its offsets with its data. Its tests use rmqtest.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

func main() { demo.Run(run) }

func run(ctx context.Context, client *rocketmq.Client) error {
	for _, topic := range []string{eventsTopic, deadlinesTopic, shipmentsTopic} {
		if err := admin.New(client).CreateTopic(ctx, topic, admin.TopicConfig{WriteQueues: 4}); err != nil {
			return err
		}
	}
	s, err := newService(client, newDatabase(), time.Second, func(_ context.Context, o order) error {
		fmt.Println("the carrier takes", o.ID)
		return nil
	})
	if err != nil {
		return err
	}
	// Consumers may start later than the first orders: the broker keeps them.
	if err := errors.Join(s.place(ctx, "o-1", 1200), s.place(ctx, "o-2", 500), s.pay(ctx, "o-1")); err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		for running.Err() == nil && (!slices.Contains(s.db.history("o-1"), shipped) || !slices.Contains(s.db.history("o-2"), cancelled)) {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	if err := s.run(running); err != nil {
		return err
	}
	fmt.Println("o-1:", s.db.history("o-1"))
	fmt.Println("o-2:", s.db.history("o-2"))
	return printRevenue(ctx, client)
}

func printRevenue(ctx context.Context, client *rocketmq.Client) error {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	pull, err := consumer.NewPull(client, "order-ledger")
	if err != nil {
		return err
	}
	l, err := updateLedger(ctx, pull, filepath.Join(dir, "ledger.json"))
	if err == nil {
		fmt.Println("revenue:", l.revenue(), "cents")
	}
	return err
}
