package rmqgrpc

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/sql92"
)

// consumerGroup implements [transport.Group].
type consumerGroup struct {
	*grpcTransport
	name     string
	identity *identity
	member   transport.Member // set by Join, which comes before any pop
	routes   sync.Map         // topic → *topicRoute
}

func (t *grpcTransport) Group(name string) (transport.Group, error) {
	resource := t.resource(name)
	if err := protocol.CheckConsumerGroup(resource.Name); err != nil {
		return nil, err
	}
	return &consumerGroup{grpcTransport: t, name: name}, nil
}

func (g *consumerGroup) Topic(name string, filter rocketmq.Filter) (transport.Topic, error) {
	topic := transport.Topic{Name: g.config.Namespace.Unwrap(name), FullName: g.config.Namespace.Wrap(name)}
	if protocol.IsDeadLetterTopic(name) {
		topic.Kind = transport.DeadLetters
	}
	if err := g.checkTopic(name); err != nil || !filter.IsSQL() {
		return topic, err
	}
	if _, err := sql92.Compile(filter.String()); err != nil {
		return topic, fmt.Errorf("filter %.200q: %w", filter, err)
	}
	return topic, nil
}

func (g *consumerGroup) route(topic string) *topicRoute {
	r, found := g.routes.Load(topic)
	if !found {
		r, _ = g.routes.LoadOrStore(topic, &topicRoute{transport: g.grpcTransport, topic: topic, reads: true})
	}
	return r.(*topicRoute)
}

func (g *consumerGroup) Readable(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	if _, err := g.route(topic).refresh(ctx); err != nil {
		return nil, err
	}
	queues, _ := g.LastReadable(topic)
	return queues, nil
}

func (g *consumerGroup) LastReadable(topic string) (queues []rocketmq.Queue, found bool) {
	r := g.route(topic).latest.Load()
	if r == nil {
		return nil, false
	}
	for _, b := range r.brokers {
		for id := range b.readable {
			queues = append(queues, rocketmq.Queue{Topic: topic, Broker: b.name, ID: id})
		}
	}
	return queues, true
}

// Watch leaves changes to the next rebalance, since a proxy's own routes are up to 20 s old.
func (g *consumerGroup) Watch(topic string, _ func()) (stop func()) {
	return func() { g.routes.Delete(topic) }
}

// sessionFor returns the session with the proxies that serve a target.
func (g *consumerGroup) sessionFor(target transport.Target) (*session, error) {
	if r := g.route(target.Topic.Name).latest.Load(); r != nil {
		if b := r.broker(target.Broker); b != nil {
			return g.identity.session(b.endpoint), nil
		}
	}
	return nil, &transport.Error{Err: fmt.Errorf("%w: broker %s has left the route", rocketmq.ErrQueueUnavailable, target.Broker), Failure: transport.Unreachable}
}

func (g *consumerGroup) Join(member transport.Member) (transport.Membership, error) {
	// A push consumer would have the proxy renew its leases. This SDK does that itself, and so knows when one is lost.
	g.member, g.identity = member, g.newIdentity(rmqpb.ClientType_SIMPLE_CONSUMER)
	g.identity.group, g.identity.describe, g.identity.serve = g.resource(g.name), g.describe, g.serve
	return membership{g.identity}, nil
}

type membership struct{ *identity }

func (m membership) Announce()                 { m.refreshAll() }
func (m membership) Leave(ctx context.Context) { m.leave(ctx) }

// Heartbeat does not wait, since a pop carries its filter and waits for its own session.
func (m membership) Heartbeat(context.Context) error {
	m.refreshAll()
	return nil
}

func (g *consumerGroup) describe(settings *rmqpb.Settings) {
	profile := g.member.Profile()
	// The group's own settings replace the order and the limit. These apply while the proxy cannot read them.
	subscription := &rmqpb.Subscription{Group: g.identity.group, Fifo: &profile.Ordered}
	if profile.Retries > defaultRetries {
		settings.BackoffPolicy = &rmqpb.RetryPolicy{MaxAttempts: int32(min(profile.Retries, math.MaxInt32-1) + 1)}
	}
	for _, sub := range profile.Subscriptions {
		subscription.Subscriptions = append(subscription.Subscriptions, &rmqpb.SubscriptionEntry{Topic: g.resource(sub.Topic.Name), Expression: expressionOf(sub.Filter)})
	}
	settings.PubSub = &rmqpb.Settings_Subscription{Subscription: subscription}
}

func expressionOf(filter rocketmq.Filter) *rmqpb.FilterExpression {
	if filter.IsSQL() {
		return &rmqpb.FilterExpression{Type: rmqpb.FilterType_SQL, Expression: filter.String()}
	}
	return &rmqpb.FilterExpression{Type: rmqpb.FilterType_TAG, Expression: filter.String()}
}

// serve answers an operator's tools.
func (g *consumerGroup) serve(ctx context.Context, _ *conn, command *rmqpb.TelemetryCommand) *rmqpb.TelemetryCommand {
	answer := &rmqpb.TelemetryCommand{Status: &rmqpb.Status{Code: rmqpb.Code_OK}}
	if ask := command.GetPrintThreadStackTraceCommand(); ask != nil {
		stacks := strings.ToValidUTF8(g.member.Report(true).Stacks, "?")
		answer.Command = &rmqpb.TelemetryCommand_ThreadStackTrace{ThreadStackTrace: &rmqpb.ThreadStackTrace{Nonce: ask.Nonce, ThreadStackTrace: &stacks}}
		return answer
	}
	ask := command.GetVerifyMessageCommand()
	if ask == nil {
		return nil
	}
	answer.Command = &rmqpb.TelemetryCommand_VerifyMessageResult{VerifyMessageResult: &rmqpb.VerifyMessageResult{Nonce: ask.Nonce}}
	var handled transport.Handled
	d, err := g.readAlone(ask.Message)
	if err == nil {
		handled, err = g.member.Handle(ctx, d)
	}
	if err := cmp.Or(err, handled.Err); err != nil {
		answer.Status = &rmqpb.Status{Code: rmqpb.Code_FAILED_TO_CONSUME_MESSAGE, Message: strings.ToValidUTF8(err.Error(), "?")}
	}
	return answer
}

// The rest is for a transport that reads by offset.

func (g *consumerGroup) Queues() transport.Queues                         { return nil }
func (g *consumerGroup) RetryTopic() transport.Topic                      { return transport.Topic{} }
func (g *consumerGroup) PopRetryTopics(transport.Topic) []transport.Topic { return nil }

func (g *consumerGroup) List(context.Context, string) ([]string, error) {
	return nil, g.Lacks(transport.ReadingByOffset)
}

func (g *consumerGroup) Ask(context.Context, string, string) (transport.Peer, error) {
	return transport.Peer{}, g.Lacks(transport.ReadingByOffset)
}

func (g *consumerGroup) Recorded(context.Context, string) ([]transport.Subscription, error) {
	return nil, g.Lacks(transport.ReadingByOffset)
}
