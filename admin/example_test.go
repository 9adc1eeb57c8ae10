package admin_test

import (
	"context"
	"fmt"
	"log"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/devserver"
)

func Example() {
	ctx := context.Background()
	server, err := devserver.Start(ctx)
	if err != nil {
		log.Panic(err)
	}
	defer server.Close(ctx)
	client, err := rocketmq.NewClient(server.NameServer())
	if err != nil {
		log.Panic(err)
	}
	defer client.Close(ctx)

	adm := admin.New(client)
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
