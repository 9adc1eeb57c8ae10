package peer

import (
	"context"
	"slices"
	"sync"
)

// client is what producers and consumers share: a handle in the driver and the events heard from it.
type client struct {
	peer *Peer
	id   int64

	mu         sync.Mutex
	deliveries []Delivery
	queues     []Queue
}

func (p *Peer) newClient(ctx context.Context, c Command) (*client, error) {
	c.ID = p.nextID()
	created := &client{peer: p, id: c.ID}
	p.mu.Lock()
	p.clients[c.ID] = created // events can come before the answer
	p.mu.Unlock()
	_, err := p.call(ctx, c)
	return created, err
}

// Close shuts the client down in its usual way. Closing twice is harmless.
func (c *client) Close(ctx context.Context) error {
	_, err := c.call(ctx, Command{Op: "close"})
	return err
}

func (c *client) call(ctx context.Context, command Command) (Report, error) {
	command.Client = c.id
	return c.peer.call(ctx, command)
}

func (c *client) record(r Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch r.Event {
	case Delivered:
		c.deliveries = append(c.deliveries, *r.Delivery)
	case Assigned:
		c.queues = r.Queues
	}
}

func (c *client) delivered() []Delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.deliveries)
}

// Producer is a started producer in a peer.
type Producer struct{ *client }

// NewProducer creates and starts a producer.
func (p *Peer) NewProducer(ctx context.Context, config ProducerConfig) (Producer, error) {
	c, err := p.newClient(ctx, Command{Op: "producer", Producer: &config})
	return Producer{c}, err
}

// Send returns once every send has ended, with a receipt for each call that has one. Any status
// but SEND_OK is an error.
func (p Producer) Send(ctx context.Context, s Send) ([]Receipt, error) {
	report, err := p.call(ctx, Command{Op: "send", Send: &s})
	return report.Receipts, err
}

// Request sends m and returns the body of the reply.
func (p Producer) Request(ctx context.Context, m Message) (string, error) {
	report, err := p.call(ctx, Command{Op: "request", Send: &Send{Messages: []Message{m}}})
	return report.Text, err
}

// Recall takes back a timed message. Only Java 5 can.
func (p Producer) Recall(ctx context.Context, topic, handle string) error {
	_, err := p.call(ctx, Command{Op: "recall", Args: []string{topic, handle}})
	return err
}

// Checks returns the half messages that brokers have asked about so far.
func (p Producer) Checks() []Delivery { return p.delivered() }

// Consumer is a started consumer in a peer.
type Consumer struct{ *client }

// NewConsumer creates and starts a consumer.
func (p *Peer) NewConsumer(ctx context.Context, config ConsumerConfig) (Consumer, error) {
	if config.Kind == "" {
		config.Kind = Push
	}
	c, err := p.newClient(ctx, Command{Op: "consumer", Consumer: &config})
	return Consumer{c}, err
}

// Deliveries returns what the listener has got so far, in order.
func (c Consumer) Deliveries() []Delivery { return c.delivered() }

// Queues returns the last share of its topic that a clustering Push or Poll consumer computed.
func (c Consumer) Queues() []Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queues
}

// SeekTo moves a Java Poll consumer within one of its queues.
func (c Consumer) SeekTo(ctx context.Context, q Queue, offset int64) error {
	_, err := c.call(ctx, Command{Op: "seek", Queue: &q, Offset: offset})
	return err
}
