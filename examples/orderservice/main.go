// Orderservice is a small whole application: an outbox and an inbox, a consumer that goes by key, a delayed cancellation,
// a pop worker with batches, a readiness endpoint, and a pull job that keeps its offsets with its data. Its tests use rmqtest.
// It is a module of its own because of its SQL driver, so run it with "go run ." in this folder.
// In a copy, drop the replacements and this project's requirements from go.mod, and run "go mod tidy".
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
)

func main() {
	if err := runOnOwnBroker(); err != nil {
		log.Fatal(err)
	}
}

func runOnOwnBroker() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	server, err := devserver.Start(ctx) // With a real cluster, leave this out.
	if err != nil {
		return err
	}
	defer server.Close(context.Background())
	client, err := rocketmq.NewClient(server.NameServer())
	if err != nil {
		return err
	}
	return errors.Join(run(ctx, client), client.Close(context.Background()))
}

func run(ctx context.Context, client *rocketmq.Client) error {
	for _, topic := range []string{eventsTopic, deadlinesTopic, shipmentsTopic} {
		if err := admin.New(client).CreateTopic(ctx, topic, admin.TopicConfig{WriteQueues: 4}); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := openDatabase(filepath.Join(dir, "orders.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := newService(ctx, client, db, time.Second, func(_ context.Context, ids []string) []error { return make([]error, len(ids)) })
	if err != nil {
		return err
	}
	probe := httptest.NewServer(http.HandlerFunc(s.ready)) // A deployment has its own server and port.
	defer probe.Close()
	fmt.Fprintln(os.Stderr, "readiness is at", probe.URL)

	// Orders are taken before the service runs, and would be while the broker is down: the outbox keeps their events.
	if err := errors.Join(s.place(ctx, "o-1", 1200), s.place(ctx, "o-2", 500), s.pay(ctx, "o-1")); err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		s.printWhen(running, "o-1", shipped)
		s.printWhen(running, "o-2", cancelled)
	}()
	if err := s.run(running); err != nil {
		return err
	}
	pull, err := consumer.NewPull(client, "order-ledger")
	if err != nil {
		return err
	}
	cents, err := updateLedger(ctx, db, pull)
	fmt.Println("revenue:", cents, "cents")
	return err
}

// printWhen prints an order's history when it has the status.
func (s *service) printWhen(ctx context.Context, id, status string) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if statuses, _ := history(ctx, s.db, id); slices.Contains(statuses, status) {
			fmt.Println(id+":", statuses)
			return
		}
	}
}
