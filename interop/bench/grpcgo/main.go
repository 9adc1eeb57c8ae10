// Command grpcgo does the benchmark's jobs with Apache's gRPC client for Go; see package load.
package main

import (
	"context"
	"errors"
	"time"

	apache "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"

	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

func main() {
	apache.EnableSsl = false
	load.Serve(func(r *load.Round) error {
		config := &apache.Config{Endpoint: r.NameServer, ConsumerGroup: r.Group, Credentials: new(credentials.SessionCredentials)}
		if r.Work.Sends() {
			return send(r, config)
		}
		return consume(r, config)
	})
}

func send(r *load.Round, config *apache.Config) error {
	p, err := apache.NewProducer(config, apache.WithTopics(r.Topic))
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		return err
	}
	err = r.Send(func(body []byte) func() error {
		return func() error {
			_, err := p.Send(context.Background(), &apache.Message{Topic: r.Topic, Body: body})
			return err
		}
	})
	return errors.Join(err, p.GracefulStop())
}

func consume(r *load.Round, config *apache.Config) error {
	tally := r.NewTally()
	c, err := apache.NewPushConsumer(config, apache.WithPushAwaitDuration(5*time.Second),
		apache.WithPushSubscriptionExpressions(map[string]*apache.FilterExpression{r.Topic: apache.SUB_ALL}),
		apache.WithPushMessageListener(&apache.FuncMessageListener{Consume: func(m *apache.MessageView) apache.ConsumerResult {
			tally.Count(m.GetBody())
			return apache.SUCCESS
		}}))
	if err == nil {
		err = c.Start()
	}
	if err != nil {
		return err
	}
	// Stopping waits up to 20 s for a parked receive, during which the consumer is idle.
	defer func() { go c.GracefulStop() }() //nolint:errcheck // The round is over.
	return tally.Wait()
}
