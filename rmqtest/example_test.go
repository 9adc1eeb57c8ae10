package rmqtest_test

import (
	"context"
	"errors"
	"log"
	"testing"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// t stands for the argument of the test that an example is the body of.
var t *testing.T

func ExampleStart() {
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 4))
	cluster.Seed("orders", "o-1", "o-2")
	if stored := cluster.Messages("orders"); len(stored) != 2 {
		t.Fatalf("the topic has %d messages", len(stored))
	}
}

func ExampleCluster_Advance() {
	cluster := rmqtest.Start(t)
	cluster.SeedMessages(&rocketmq.Message{Topic: "reminders", Body: []byte("pay"), Delay: 2 * time.Hour})
	cluster.Advance(2 * time.Hour)
	cluster.WaitForMessages("reminders", 1)
}

func ExampleCluster_On() {
	cluster := rmqtest.Start(t)
	cluster.On(rmqtest.Send).Disconnect()
	p, err := producer.New(cluster.Client())
	if err != nil {
		t.Fatal(err)
	}
	_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("o-1")})
	if !errors.Is(err, rocketmq.ErrOutcomeUnknown) {
		t.Fatalf("the send gave %v", err)
	}
}

func ExampleCluster_WaitForGroup() {
	cluster := rmqtest.Start(t)
	cluster.Seed("orders", "o-1", "o-2")

	billing, err := consumer.NewPush(cluster.Client(), "billing",
		consumer.WithStart(consumer.FromFirst()), consumer.WithCommitInterval(10*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	handled := make(chan string, 2)
	err = billing.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		handled <- string(d.Body)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- billing.Run(t.Context()) }()
	t.Cleanup(func() { <-stopped })

	cluster.WaitForGroup("billing", "orders")
	if len(handled) != 2 {
		t.Fatalf("%d orders were handled", len(handled))
	}
}

func ExampleServer_Crash() {
	cluster := rmqtest.Start(t)
	cluster.Seed("orders", "o-1")

	cluster.Broker(0).Crash()
	cluster.Broker(0).Restart()
	cluster.WaitForMessages("orders", 1)
}

func ExampleStartShared() {
	// In TestMain, around m.Run:
	shared, err := rmqtest.StartShared(rmqtest.WithBrokers(2))
	if err != nil {
		log.Fatal(err)
	}
	defer shared.Close()

	// In each test, with topics and groups of its own:
	cluster := shared.For(t)
	cluster.Seed("orders", "o-1")
	cluster.WaitForMessages("orders", 1)
}

func TestExamples(running *testing.T) {
	t = running
	ExampleStart()
	ExampleCluster_Advance()
	ExampleCluster_On()
	ExampleCluster_WaitForGroup()
	ExampleServer_Crash()
	ExampleStartShared()
}
