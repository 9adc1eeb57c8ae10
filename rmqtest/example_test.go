package rmqtest_test

import (
	"errors"
	"testing"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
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

func TestExamples(running *testing.T) {
	t = running
	ExampleStart()
	ExampleCluster_Advance()
	ExampleCluster_On()
}
