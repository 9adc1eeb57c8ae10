package consumer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// embeddedOrders returns a client of an embedded broker whose topic "orders" holds the bodies, on one queue.
func embeddedOrders(bodies ...string) (client *rocketmq.Client, closeAll func()) {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	server, err := devserver.Start(ctx)
	check(err)
	client, err = rocketmq.NewClient(server.NameServer())
	check(err)
	p, err := producer.New(client)
	check(err)
	for _, body := range bodies {
		_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: "o-1", Body: []byte(body)})
		check(err)
	}
	return client, func() { check(client.Close(ctx)); check(server.Close(ctx)) }
}

func ExamplePushConsumer() {
	client, closeAll := embeddedOrders("paid")
	defer closeAll()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	push, err := consumer.NewPush(client, "billing", consumer.WithStart(consumer.FromFirst()))
	if err == nil {
		err = push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
			fmt.Printf("%s, attempt %d\n", d.Body, d.Attempt)
			stop()
			return nil
		})
	}
	if err == nil {
		err = push.Run(ctx)
	}
	fmt.Println("stopped:", err)
	// Output:
	// paid, attempt 1
	// stopped: <nil>
}

func ExamplePopConsumer() {
	client, closeAll := embeddedOrders("paid")
	defer closeAll()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	pop, err := consumer.NewPop(client, "jobs", consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		log.Panic(err)
	}
	err = pop.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("%s, attempt %d\n", d.Body, d.Attempt)
		if d.Attempt == 1 {
			return consumer.RetryAfter(10*time.Millisecond, nil)
		}
		stop()
		return nil
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("stopped:", pop.Run(ctx))
	// Output:
	// paid, attempt 1
	// paid, attempt 2
	// stopped: <nil>
}

func ExampleWithOrdered() {
	client, closeAll := embeddedOrders("created", "paid", "shipped")
	defer closeAll()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	push, _ := consumer.NewPush(client, "tracking", consumer.WithOrdered(), consumer.WithStart(consumer.FromFirst()))
	_ = push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		fmt.Printf("%s\n", d.Body)
		if d.Offset == 1 && d.Attempt == 1 {
			return consumer.RetryAfter(10*time.Millisecond, nil) // holds up what follows
		}
		if d.Offset == 2 {
			stop()
		}
		return nil
	})
	if err := push.Run(ctx); err != nil {
		fmt.Println(err)
	}
	// Output:
	// created
	// paid
	// paid
	// shipped
}

func ExampleDeadLetter() {
	handler := func(_ context.Context, d *rocketmq.Delivery) error {
		var order struct{ ID string }
		if err := json.Unmarshal(d.Body, &order); err != nil {
			return consumer.DeadLetter(err) // no retry would help
		}
		return nil
	}

	// A handler is a plain function, so a test can call it with a literal.
	fmt.Println(handler(context.Background(), &rocketmq.Delivery{Message: rocketmq.Message{Body: []byte("{")}}))
	// Output: dead letter: unexpected end of JSON input
}
