package producer_test

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func embeddedClient(ctx context.Context) (client *rocketmq.Client, stop func()) {
	server := must(devserver.Start(ctx))
	client = must(rocketmq.NewClient(server.NameServer()))
	return client, func() {
		_ = client.Close(ctx)
		_ = server.Close(ctx)
	}
}

func ExampleDefaultProducer_Send() {
	ctx := context.Background()
	client, stop := embeddedClient(ctx)
	defer stop()

	p := must(producer.New(client))
	for _, event := range []string{"created", "paid"} {
		result, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: "o-1", Body: []byte(event)})
		fmt.Println(result.Queue, result.Offset, err)
	}
	// Output:
	// orders/broker-a/3 0 <nil>
	// orders/broker-a/3 1 <nil>
}

func ExampleDefaultProducer_SendAsync() {
	ctx := context.Background()
	client, stop := embeddedClient(ctx)
	defer stop()

	p := must(producer.New(client))
	err := p.SendAsync(ctx, &rocketmq.Message{Topic: "clicks", Body: []byte("home")}, func(result producer.Result, err error) {
		fmt.Println("stored at", result.Offset, err)
	})
	if err == nil {
		err = p.Flush(ctx)
	}
	fmt.Println("flushed", err)
	// Output:
	// stored at 0 <nil>
	// flushed <nil>
}

func ExampleDefaultProducer_SendBatch() {
	ctx := context.Background()
	client, stop := embeddedClient(ctx)
	defer stop()

	results, err := must(producer.New(client)).SendBatch(ctx, []*rocketmq.Message{
		{Topic: "orders", Body: []byte("o-1")},
		{Topic: "orders", Body: []byte("o-2")},
	})
	fmt.Println(results[0].Offset, results[1].Offset, err)
	// Output: 0 1 <nil>
}

func ExampleTransactionalProducer_Send() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client, stop := embeddedClient(ctx)
	defer stop()

	check := func(context.Context, *rocketmq.Delivery) (producer.State, error) {
		return producer.Unknown, nil // Look the message's ID up in the database.
	}
	tx := must(producer.NewTransactional(client, "orders-tx", []string{"orders"}, check))
	go func() { _ = tx.Run(ctx) }()

	result, err := tx.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("o-1")}, func(context.Context, producer.Result) (producer.State, error) {
		return producer.Commit, nil // Save the order and the result's ID in one database transaction.
	})
	fmt.Println(result.State, result.Settled, err)
	// Output: commit true <nil>
}

func ExampleDefaultProducer_Request() {
	ctx := context.Background()
	client, stop := embeddedClient(ctx)
	defer stop()

	p := must(producer.New(client))
	responder := must(consumer.NewPush(client, "pricing", consumer.WithStart(consumer.FromFirst())))
	err := responder.Subscribe("quotes", rocketmq.All(), func(ctx context.Context, request *rocketmq.Delivery) error {
		return p.Reply(ctx, request, &rocketmq.Message{Body: fmt.Appendf(nil, "%s costs 3", request.Body)})
	})
	if err != nil {
		panic(err)
	}
	go func() { _ = responder.Run(ctx) }() // until the client closes

	reply := must(p.Request(ctx, &rocketmq.Message{Topic: "quotes", Body: []byte("tea")}))
	fmt.Printf("%s\n", reply.Body)
	// Output: tea costs 3
}
