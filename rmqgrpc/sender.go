package rmqgrpc

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// sender implements [transport.Sender].
type sender struct {
	transport *grpcTransport
	config    transport.SenderConfig
	ids       *protocol.KeyGenerator
	// checker is nil unless it sends transactions. A proxy asks any producer that names a topic, so no other may.
	checker *identity
}

func (t *grpcTransport) NewSender(config transport.SenderConfig) (transport.Sender, error) {
	s := &sender{transport: t, config: config, ids: protocol.NewKeyGenerator()}
	err := protocol.CheckGroup(config.Group)
	for _, topic := range config.CheckTopics {
		err = cmp.Or(err, t.checkTopic(topic))
	}
	if err != nil {
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	if config.Check != nil {
		s.checker = t.newIdentity(rmqpb.ClientType_PRODUCER)
		s.checker.describe, s.checker.serve = s.describe, s.serveCheck
	}
	return s, nil
}

func (t *grpcTransport) checkTopic(name string) error {
	if protocol.IsSystemTopic(name) {
		return unsupported("gRPC does not reach the system topic %s; use a client from rocketmq.NewClient", name)
	}
	return protocol.CheckTopic(t.config.Namespace.Wrap(name))
}

func (s *sender) Topic(name string) (transport.TopicSender, error) {
	if err := s.transport.checkTopic(name); err != nil {
		return nil, err
	}
	name = strings.Clone(name)
	return &topicSender{sender: s, resource: s.transport.resource(name), route: topicRoute{transport: s.transport, topic: name}}, nil
}

// Unreachable leaves it to the producer's own penalties, since an address here stands for any of several proxies.
func (s *sender) Unreachable(string) bool { return false }

// Flush has nothing to wait for, since no send is one-way.
func (s *sender) Flush(context.Context) error { return nil }

func (s *sender) Leave(ctx context.Context) {
	if s.checker != nil {
		s.checker.leave(ctx)
	}
}

// Recall reads the topic from the handle, which has the form that brokers give it.
func (s *sender) Recall(ctx context.Context, handle string) error {
	t := s.transport
	timer, err := protocol.ParseRecallHandle(handle)
	if err != nil {
		return err
	}
	route, err := (&topicRoute{transport: t, topic: timer.Topic}).refresh(ctx)
	if err != nil {
		return err
	}
	b := route.broker(timer.BrokerName)
	if b == nil {
		return fmt.Errorf("%w: broker %s is missing from the route of %s", rocketmq.ErrQueueUnavailable, timer.BrokerName, timer.Topic)
	}
	request := &rmqpb.RecallMessageRequest{Topic: t.resource(timer.Topic), RecallHandle: handle}
	return b.endpoint.do(ctx, func(c *conn) error {
		return c.invoke(ctx, t.clientID, t.config.RequestTimeout, rmqpb.MessagingService_RecallMessage_FullMethodName, request, new(rmqpb.RecallMessageResponse))
	})
}

var errNoReplies = unsupported("gRPC has no request-reply; name a topic for the answer in a property, or use a client from rocketmq.NewClient")

func (s *sender) ExpectReply(string) (wait func(context.Context) (*rocketmq.Delivery, error), forget func()) {
	return func(context.Context) (*rocketmq.Delivery, error) { return nil, errNoReplies }, func() {}
}

func (s *sender) ReplyQueue(*rocketmq.Delivery) (rocketmq.Queue, error) {
	return rocketmq.Queue{}, errNoReplies
}

func (t *topicSender) Announce(context.Context, *transport.SendRoute) error { return errNoReplies }
