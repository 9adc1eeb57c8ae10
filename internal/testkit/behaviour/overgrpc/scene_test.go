// Package overgrpc_test checks what a client from rmqgrpc does on any gRPC port that testbed gives it.
package overgrpc_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// These tests mostly wait, so more of them run at once than there are cores. -parallel still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "32"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// scene is a topic of one message type and a group. Its stage speaks remoting, and its client gRPC.
type scene struct {
	*stage.Stage
	ctx     context.Context
	client  *rocketmq.Client
	handled stage.Log[*rocketmq.Delivery]
}

func newScene(t *testing.T, queues int, messageType string) *scene {
	t.Parallel()
	bed := testbed.Get(t)
	bed.Require(t, testbed.GRPC)
	s := &scene{Stage: stage.On(t, bed, queues, "message.type="+messageType), ctx: bed.Context(t)}
	s.client = s.NewGRPCClient()
	return s
}

func (s *scene) message(body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: s.Topic, Body: []byte(body)}
}

func (s *scene) grpcProducer() *producer.DefaultProducer {
	p, err := producer.New(s.client, producer.WithTimeout(s.Patience), producer.WithAttemptTimeout(s.Patience))
	require.NoError(s.T, err)
	return p
}

func (s *scene) note(_ context.Context, d *rocketmq.Delivery) error {
	s.handled.Add(d)
	return nil
}

// push runs a consumer of the scene's group. Its channel gets what Run returns.
func (s *scene) push(client *rocketmq.Client, handle consumer.Handler, options ...consumer.PushOption) (*consumer.PushConsumer, <-chan error) {
	c, err := consumer.NewPush(client, s.Group, options...)
	require.NoError(s.T, err)
	require.NoError(s.T, c.Subscribe(s.Topic, rocketmq.All(), handle))
	return c, run(c)
}

func run(c interface{ Run(context.Context) error }) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- c.Run(context.Background()) }() // Closing the client ends it.
	return ended
}

// readDirectly notes the topic's messages as a remoting consumer gets them.
func (s *scene) readDirectly() {
	s.push(s.NewClient(), s.note, consumer.WithStart(consumer.FromFirst()), consumer.WithOrdered())
}

func (s *scene) awaitHandled(n int) []*rocketmq.Delivery {
	s.T.Helper()
	s.Until(fmt.Sprint(n, " messages"), func() bool { return s.handled.Len() >= n })
	return s.handled.All()
}

func (s *scene) pop(options ...consumer.PopOption) *consumer.PopConsumer {
	c, err := consumer.NewPop(s.client, s.Group, options...)
	require.NoError(s.T, err)
	return c
}

func (s *scene) receive(c *consumer.PopConsumer, filter rocketmq.Filter, n int) (got []*rocketmq.Delivery) {
	s.T.Helper()
	for len(got) < n {
		more, err := c.Receive(s.ctx, s.Topic, filter, n-len(got))
		require.NoError(s.T, err)
		got = append(got, more...)
	}
	return got
}

func (s *scene) makeFIFO() { s.ConfigureGroup(func(c *protocol.GroupConfig) { c.Ordered = true }) }
