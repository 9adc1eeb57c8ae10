package direct

import (
	"context"
	"sync"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// consumerGroup implements [transport.Group].
type consumerGroup struct {
	in       *instance.MQClientInstance
	ns       protocol.Namespace
	name     string // with the namespace
	reader   *queueReader
	settings groupSettings
	relayed  bool // it acts for other clients

	member        atomic.Pointer[transport.Member] // nil until Join
	hasRetryTopic sync.Map                         // by the names of brokers behind a proxy
}

// Group implements [transport.Consuming].
func (t Transport) Group(name string) (transport.Group, error) {
	ns := t.in.Namespace()
	g := &consumerGroup{in: t.in, ns: ns, name: ns.Wrap(name)}
	g.reader = &queueReader{consumerGroup: g, service: t.in.NewPullMessageService()}
	return g, protocol.CheckGroup(g.name)
}

func (g *consumerGroup) Lacks(transport.Feature) error { return nil }
func (g *consumerGroup) Queues() transport.Queues      { return g.reader }

func (g *consumerGroup) wireQueue(q rocketmq.Queue) protocol.Queue { return convert.WireQueue(g.ns, q) }

func (g *consumerGroup) Topic(name string, filter rocketmq.Filter) (transport.Topic, error) {
	topic := g.describe(g.ns.Wrap(name))
	if err := protocol.CheckTopic(topic.FullName); err != nil {
		return topic, err
	}
	_, err := compileFilter(filter)
	return topic, err
}

func (g *consumerGroup) describe(wireTopic string) transport.Topic {
	topic := transport.Topic{Name: g.ns.Unwrap(wireTopic), FullName: wireTopic}
	switch {
	case wireTopic == protocol.RetryTopic(g.name):
		topic.Kind = transport.OwnRetries
	case protocol.IsRetryTopic(wireTopic):
		topic.Kind = transport.OthersRetries
	case protocol.IsDeadLetterTopic(wireTopic):
		topic.Kind = transport.DeadLetters
	}
	return topic
}

func (g *consumerGroup) Readable(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	route, err := g.in.RefreshRoute(ctx, g.ns.Wrap(topic))
	if err != nil {
		return nil, classify(err)
	}
	g.createRetryQueues(ctx, route)
	return convert.Queues(g.ns, route.Readable), nil
}

func (g *consumerGroup) LastReadable(topic string) ([]rocketmq.Queue, bool) {
	route := g.in.CachedRoute(g.ns.Wrap(topic))
	if route == nil {
		return nil, false
	}
	return convert.Queues(g.ns, route.Readable), true
}

func (g *consumerGroup) Watch(topic string, changed func()) func() {
	return g.in.Watch(g.ns.Wrap(topic), changed)
}

// whileRouted returns a context that ends once a topic's route no longer satisfies holds.
// Without it, a long poll on a frozen master would outlast the failover.
func (g *consumerGroup) whileRouted(ctx context.Context, wireTopic string, holds func(*instance.Route) bool) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	check := func() {
		if route := g.in.CachedRoute(wireTopic); route != nil && !holds(route) {
			cancel()
		}
	}
	unwatch := g.in.Watch(wireTopic, check)
	check()
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// query sends a request and decodes the body of its answer.
func query[Body any](ctx context.Context, in *instance.MQClientInstance, addr string, request *remoting.Command, into *Body) error {
	response, err := in.Do(ctx, addr, request)
	if err != nil {
		return err
	}
	return protocol.DecodeBody(response.Body, into)
}
