package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/devserver"
)

// embeddedAdmin manages a broker in this process.
func embeddedAdmin(ctx context.Context) (adm *admin.Admin, stop func()) {
	server, err := devserver.Start(ctx)
	if err != nil {
		log.Panic(err)
	}
	client, err := rocketmq.NewClient(server.NameServer())
	if err != nil {
		log.Panic(err)
	}
	return admin.New(client), func() {
		_ = client.Close(ctx)
		_ = server.Close(ctx)
	}
}

func Example() {
	ctx := context.Background()
	adm, stop := embeddedAdmin(ctx)
	defer stop()

	if err := adm.CreateTopic(ctx, "orders", admin.TopicConfig{WriteQueues: 2}); err != nil {
		log.Panic(err)
	}
	topic, err := adm.DescribeTopic(ctx, "orders")
	if err != nil {
		log.Panic(err)
	}
	for _, q := range topic.Queues {
		fmt.Println(q.Queue, q.MaxOffset)
	}
	// Output:
	// orders/broker-a/0 0
	// orders/broker-a/1 0
}

func ExampleAdmin_ResetOffsets() {
	ctx := context.Background()
	adm, stop := embeddedAdmin(ctx)
	defer stop()
	if err := errors.Join(adm.CreateTopic(ctx, "orders", admin.TopicConfig{WriteQueues: 1}), adm.CreateGroup(ctx, "billing", admin.GroupConfig{})); err != nil {
		log.Panic(err)
	}

	changes, err := adm.ResetOffsets(ctx, "billing", "orders", admin.AtTime(time.Now().Add(-time.Hour)))
	for _, change := range changes { // Even after an error, some brokers may have made theirs.
		fmt.Println(change.Queue, "goes on from", change.To)
	}
	fmt.Println("error:", err)
	// Output:
	// orders/broker-a/0 goes on from 0
	// error: <nil>
}
