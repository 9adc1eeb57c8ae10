package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// createdQueues is how many queues a broker gives a topic that a send creates.
	createdQueues = 4
	// useTemplateFor is how long sends go by the template's route before they ask for the topic's own again.
	useTemplateFor = time.Second
	// retirementPoll is how often, and for how long at most, a topic asks the NameServer about a missing broker.
	retirementPoll = time.Second
)

// plan is a route as a sender sees it. It never changes.
type plan struct {
	route *instance.Route
	// templateAt is set if the topic does not exist yet, and route is that of the template from which brokers create it.
	templateAt time.Time

	brokers []*topicBroker // all that keyQueues names
	open    []*topicBroker // those that take sends
	spread  []target       // the queues that take sends
	// keyQueues is what keys and selectors choose from. It lists queues that take no sends too, so that no key moves.
	keyQueues []rocketmq.Queue
}

// topicBroker is one replica group's part of a topic.
type topicBroker struct {
	name      string
	nameBytes []byte
	addr      string // empty while it takes no sends
	queues    int32  // how many of its queues keys hash over
	usable    int32  // how many of those are read by consumers
	// fromTemplate is set until the topic has been seen on this broker.
	fromTemplate bool
	penalty      *penaltySlot
}

type target struct {
	*topicBroker
	queueID int32
}

// plan returns the plan for the topic's latest route. It does I/O only while there is none.
func (p *DefaultProducer) plan(ctx context.Context, t *topic, deadline time.Time) (*plan, error) {
	current, route := t.current.Load(), p.in.CachedRoute(t.wire)
	switch {
	case current != nil && current.route == route:
		return current, nil
	case route != nil:
		return p.replan(t, route, ""), nil
	case current != nil && time.Since(current.templateAt) < useTemplateFor:
		return current, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	route, err := p.in.RefreshRoute(ctx, t.wire)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		if template, none := p.in.Route(ctx, protocol.TemplateTopic); none == nil {
			route, err = template, nil
			p.in.Suspect(t.wire)
		}
	}
	if err != nil {
		return nil, err
	}
	return p.replan(t, route, ""), nil
}

// replan makes the topic's plan follow a route. retired names a missing broker that loses its place, or is empty.
func (p *DefaultProducer) replan(t *topic, route *instance.Route, retired string) *plan {
	t.planning.Lock()
	// Another sender may have been here with a newer route, and a plan must never go back.
	route = cmp.Or(p.in.CachedRoute(t.wire), route)
	old := t.current.Load()
	if old != nil && old.route == route && old.templateAt.IsZero() && retired == "" {
		t.planning.Unlock()
		return old
	}
	fresh := p.newPlan(t, route, old.missingFrom(route, t.keyed.Load(), retired))
	t.current.Store(fresh)
	t.planning.Unlock()

	if old != nil && t.keyed.Load() && !slices.Equal(old.keyQueues, fresh.keyQueues) {
		convert.Emit(p.client, rocketmq.Event{
			Kind: rocketmq.EventKeysMoved, Group: p.group, Topic: t.name, Count: int64(len(fresh.keyQueues)),
			Detail: fmt.Sprintf("the topic went from %d to %d queues, so sharding keys move and may be consumed out of order", len(old.keyQueues), len(fresh.keyQueues)),
		})
	}
	return fresh
}

// missingFrom returns the brokers that a newer route lacks and that keep their place. A pinned list needs no such memory.
// A broker known only from the template keeps its place just if keys count on it.
func (n *plan) missingFrom(route *instance.Route, keyed bool, retired string) (missing []*topicBroker) {
	if n == nil || n.route.IsPinned() || route.IsPinned() {
		return nil
	}
	for _, b := range n.brokers {
		if route.Broker(b.name) == nil && b.name != retired && (keyed || !b.fromTemplate) {
			missing = append(missing, b)
		}
	}
	return missing
}

func (p *DefaultProducer) newPlan(t *topic, route *instance.Route, missing []*topicBroker) *plan {
	n := &plan{route: route}
	list, isTemplate := slices.Clone(route.SendList), route.Topic != t.wire
	if isTemplate {
		n.templateAt, list = time.Now(), queuesToCreate(route)
	}
	for _, queues := range list {
		b := n.broker(queues.Broker)
		if b == nil {
			b = &topicBroker{name: queues.Broker, nameBytes: []byte(queues.Broker), fromTemplate: isTemplate, penalty: p.penaltySlot(queues.Broker)}
			n.brokers = append(n.brokers, b)
		}
		b.queues = max(b.queues, queues.Count)
		if routed := route.Broker(b.name); routed != nil && !routed.ReadOnly {
			b.addr, b.usable = routed.Master, min(b.queues, routed.ReadQueues)
		}
	}
	for _, b := range missing {
		if n.broker(b.name) == nil {
			away := *b
			away.addr = ""
			n.brokers, list = append(n.brokers, &away), append(list, instance.QueueRange{Broker: b.name, Count: b.queues})
		}
	}
	if len(missing) > 0 {
		slices.SortFunc(list, func(a, b instance.QueueRange) int { return cmp.Compare(a.Broker, b.Broker) })
	}
	n.listQueues(t.name, list)
	return n
}

// queuesToCreate returns the queues that sends would give a new topic.
func queuesToCreate(template *instance.Route) (list []instance.QueueRange) {
	for _, b := range template.Brokers {
		if b.WriteQueues > 0 {
			list = append(list, instance.QueueRange{Broker: b.Name, Count: min(b.WriteQueues, createdQueues)})
		}
	}
	return list
}

func (n *plan) listQueues(topic string, list []instance.QueueRange) {
	for _, queues := range list {
		b := n.broker(queues.Broker)
		for id := range queues.Count {
			n.keyQueues = append(n.keyQueues, rocketmq.Queue{Topic: topic, Broker: b.name, ID: int(id)})
			if b.addr != "" && id < b.usable {
				n.spread = append(n.spread, target{b, id})
			}
		}
	}
	for _, b := range n.brokers {
		if b.addr != "" && b.usable > 0 {
			n.open = append(n.open, b)
		}
	}
}

func (n *plan) broker(name string) *topicBroker {
	for _, b := range n.brokers {
		if b.name == name {
			return b
		}
	}
	return nil
}

// dropIfRetired takes a missing broker's place away if the broker is up and the topic was deleted from it.
// The route alone cannot tell that from a broker that is down.
func (p *DefaultProducer) dropIfRetired(ctx context.Context, t *topic, n *plan, broker string, deadline time.Time) {
	b := n.broker(broker)
	if b == nil || b.fromTemplate || n.route.IsPinned() || n.route.Broker(broker) != nil || time.Since(t.askedAt.Load()) < retirementPoll {
		return
	}
	t.askedAt.Store(time.Now())
	ctx, cancel := context.WithTimeout(ctx, min(retirementPoll, time.Until(deadline)/2))
	defer cancel()
	if up, _ := p.in.HasMaster(ctx, broker); !up {
		return
	}
	// The broker may have only just returned, and the first refresh can share a request from before that.
	_, _ = p.in.RefreshRoute(ctx, t.wire)
	route, err := p.in.RefreshRoute(ctx, t.wire)
	if err != nil || route.Broker(broker) != nil {
		return
	}
	if stillUp, _ := p.in.HasMaster(ctx, broker); stillUp {
		p.replan(t, route, broker)
	}
}
