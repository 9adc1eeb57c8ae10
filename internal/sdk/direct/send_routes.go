package direct

import (
	"context"
	"fmt"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// createdQueues is how many queues a broker gives a topic that a send creates.
const createdQueues = 4

// topicSender implements [transport.TopicSender].
type topicSender struct {
	sender     *sender
	in         *instance.MQClientInstance
	name, wire string
	latest     atomic.Pointer[convertedRoute]
	announced  atomic.Pointer[transport.SendRoute] // the route whose brokers know where to push replies
	stamp      atomic.Pointer[brokerStamp]
	// normalBehindProxy is set while a proxy refuses sharding keys for the topic's type.
	normalBehindProxy atomic.Bool
}

type convertedRoute struct {
	from *instance.Route
	to   *transport.SendRoute
}

func (t *topicSender) CachedRoute() *transport.SendRoute { return t.convert(t.in.CachedRoute(t.wire)) }
func (t *topicSender) SuspectRoute()                     { t.in.Suspect(t.wire) }

func (t *topicSender) RefreshRoute(ctx context.Context) (*transport.SendRoute, error) {
	route, err := t.in.RefreshRoute(ctx, t.wire)
	return t.convert(route), classify(err)
}

func (t *topicSender) convert(route *instance.Route) *transport.SendRoute {
	if route == nil {
		return nil
	}
	latest := t.latest.Load()
	if latest == nil || latest.from != route {
		latest = &convertedRoute{route, t.newRoute(route, route.SendList)}
		t.latest.Store(latest)
	}
	return latest.to
}

func (t *topicSender) TemplateRoute(ctx context.Context) (*transport.SendRoute, error) {
	template, err := t.in.Route(ctx, protocol.TemplateTopic)
	if err != nil {
		return nil, classify(err)
	}
	var list []instance.QueueRange
	for _, b := range template.Brokers {
		list = append(list, instance.QueueRange{Broker: b.Name, Count: min(b.WriteQueues, createdQueues)})
	}
	return t.newRoute(template, list), nil
}

func (t *topicSender) newRoute(from *instance.Route, list []instance.QueueRange) *transport.SendRoute {
	route := &transport.SendRoute{Pinned: from.IsPinned(), PinnedErr: from.SendListErr}
	listed := make(map[string]int32)
	for _, queues := range list {
		listed[queues.Broker] = max(listed[queues.Broker], queues.Count)
		for id := range int(queues.Count) {
			route.KeyQueues = append(route.KeyQueues, rocketmq.Queue{Topic: t.name, Broker: queues.Broker, ID: id})
		}
	}
	if from.IsStatic() { // Send finds each queue's master.
		name := list[0].Broker
		route.Brokers = append(route.Brokers, &transport.SendBroker{Name: name, Addr: name, Writable: len(route.KeyQueues)})
		return route
	}
	for _, b := range from.Brokers {
		broker := &transport.SendBroker{Name: b.Name, Cluster: b.Cluster, Addr: b.Master}
		switch {
		case b.ReadOnly:
			broker.Limit = "the topic or its broker is read-only"
		case b.Master == "":
			broker.Limit = "its broker has no master"
		default:
			broker.Writable = int(min(listed[b.Name], b.ReadQueues))
			broker.Limit = fmt.Sprintf("no consumer would read it, since the topic has %d read queues there", b.ReadQueues)
		}
		route.Brokers = append(route.Brokers, broker)
	}
	return route
}

func (t *topicSender) IsRetired(ctx context.Context, broker string) bool {
	if up, _ := t.in.HasMaster(ctx, broker); !up {
		return false
	}
	// The broker may have only just returned, and the first refresh can share a request from before that.
	_, _ = t.in.RefreshRoute(ctx, t.wire)
	if route, err := t.in.RefreshRoute(ctx, t.wire); err != nil || route.Broker(broker) != nil {
		return false
	}
	stillUp, _ := t.in.HasMaster(ctx, broker)
	return stillUp
}
