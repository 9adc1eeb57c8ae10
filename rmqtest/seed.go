package rmqtest

import (
	"context"
	"errors"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// Seed stores one message for each body, as [Cluster.SeedMessages] does.
func (c *Cluster) Seed(topic string, bodies ...string) {
	c.t.Helper()
	messages := make([]*rocketmq.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = &rocketmq.Message{Topic: topic, Body: []byte(body)}
	}
	c.SeedMessages(messages...)
}

// SeedMessages sends the messages one after another, as a producer would.
// Like other clients, it takes tags that no filter can name.
// A topic that does not exist is first given four queues on each broker.
func (c *Cluster) SeedMessages(messages ...*rocketmq.Message) {
	c.t.Helper()
	c.must(c.seed(messages))
}

func (c *Cluster) seed(messages []*rocketmq.Message) (err error) {
	// A new client has the current routes, whatever the test did to the cluster.
	client, err := rocketmq.NewClient(c.NameServer(), c.shared.clientOptions(&caller{immune: true}, c.log)...)
	if err != nil {
		return err
	}
	ctx := context.Background() // each send has its own timeout
	defer func() { err = errors.Join(err, client.Close(ctx)) }()
	sender, err := producer.New(client)
	if err != nil {
		return err
	}
	ensured := make(map[string]bool)
	for i, m := range messages {
		if m != nil && !ensured[m.Topic] {
			ensured[m.Topic], err = true, c.shared.ensureTopic(m.Topic)
		}
		if err == nil {
			_, err = sender.Send(ctx, withAnyTag(m))
		}
		if err != nil {
			return fmt.Errorf("seed message %d of %d: %w", i+1, len(messages), err)
		}
	}
	return nil
}

func withAnyTag(m *rocketmq.Message) *rocketmq.Message {
	if m == nil {
		return nil
	}
	allowed := *m
	protocol.KeepTag(&allowed, m.Tag)
	return &allowed
}

func (s *Shared) ensureTopic(name string) error {
	queues, err := s.queuesOf(name)
	if err != nil || len(queues) > 0 {
		return err
	}
	return s.createTopic(topic{name, 4})
}
