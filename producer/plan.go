package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

const (
	// useTemplateFor is how long sends go by the template's route before they ask for the topic's own again.
	useTemplateFor = time.Second
	// retirementPoll is how often, and for how long at most, a topic asks about a missing broker.
	retirementPoll = time.Second
)

// plan is a route together with what the producer remembers of earlier ones. It never changes.
type plan struct {
	route *transport.SendRoute
	// templateAt is set if the topic does not exist yet, and route is the one that sends would give it.
	templateAt time.Time

	open   []*transport.SendBroker // those that take sends
	spread []transport.SendTarget  // the queues that take sends
	// keyQueues is what keys and selectors choose from. It keeps the queues of brokers that left the route, so that no key moves.
	keyQueues []rocketmq.Queue
	// uncreated names the brokers in keyQueues that are known only from the template.
	uncreated []string
}

// plan returns the plan for the topic's latest route. It does I/O only while there is none.
func (p *DefaultProducer) plan(ctx context.Context, t *topic, deadline time.Time) (*plan, error) {
	current, route := t.current.Load(), t.sender.CachedRoute()
	switch {
	case current != nil && current.route == route:
		return current, nil
	case route != nil:
		return p.replan(t, &plan{route: route}, ""), nil
	case current != nil && time.Since(current.templateAt) < useTemplateFor:
		return current, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	route, err := t.sender.RefreshRoute(ctx)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		if template, none := t.sender.TemplateRoute(ctx); none == nil {
			t.sender.SuspectRoute()
			return p.replan(t, &plan{route: template, templateAt: time.Now()}, ""), nil
		}
	}
	if err != nil {
		return nil, err
	}
	return p.replan(t, &plan{route: route}, ""), nil
}

// replan completes fresh and makes it the topic's plan. retired names a missing broker that loses its place, or is empty.
func (p *DefaultProducer) replan(t *topic, fresh *plan, retired string) *plan {
	t.planning.Lock()
	// Another sender may have been here with a newer route, and a plan must never go back.
	if latest := t.sender.CachedRoute(); latest != nil {
		*fresh = plan{route: latest}
	}
	old := t.current.Load()
	if old != nil && old.route == fresh.route && retired == "" {
		t.planning.Unlock()
		return old
	}
	fresh.listQueues()
	fresh.keepMissing(old, t.keyed.Load(), retired)
	t.current.Store(fresh)
	t.planning.Unlock()

	if old != nil && t.keyed.Load() && !slices.Equal(old.keyQueues, fresh.keyQueues) {
		convert.Emit(p.client, rocketmq.Event{
			Kind: rocketmq.EventKeysMoved, Group: p.group, Topic: t.name, Count: int64(len(fresh.keyQueues)),
			Detail: fmt.Sprintf("the topic's queues have changed (%d before, %d now), so sharding keys move and may be consumed out of order", len(old.keyQueues), len(fresh.keyQueues)),
		})
	}
	return fresh
}

func (n *plan) listQueues() {
	for _, b := range n.route.Brokers {
		if b.Writable > 0 {
			n.open = append(n.open, b)
		}
		if !n.templateAt.IsZero() {
			n.uncreated = append(n.uncreated, b.Name)
		}
	}
	n.keyQueues = slices.Clone(n.route.KeyQueues)
	for _, queue := range n.keyQueues {
		if b := n.route.Broker(queue.Broker); b != nil && queue.ID < b.Writable {
			n.spread = append(n.spread, b.Target(queue.ID))
		}
	}
}

// keepMissing keeps the places of the brokers that the route has lost. A pinned list needs no such memory.
// A broker known only from the template keeps its place just if keys count on it.
func (n *plan) keepMissing(old *plan, keyed bool, retired string) {
	if old == nil || old.route.Pinned || n.route.Pinned {
		return
	}
	for _, queue := range old.keyQueues {
		uncreated := slices.Contains(old.uncreated, queue.Broker)
		if n.route.Broker(queue.Broker) != nil || queue.Broker == retired || uncreated && !keyed {
			continue
		}
		n.keyQueues = append(n.keyQueues, queue)
		if uncreated && queue.ID == 0 {
			n.uncreated = append(n.uncreated, queue.Broker)
		}
	}
	slices.SortFunc(n.keyQueues, rocketmq.Queue.Compare)
	n.keyQueues = slices.Compact(n.keyQueues) // A route can list queues of a broker that it lacks.
}

// dropIfRetired takes a missing broker's place away if the broker is up and the topic was deleted from it.
// The route alone cannot tell that from a broker that is down.
func (p *DefaultProducer) dropIfRetired(ctx context.Context, t *topic, n *plan, queue rocketmq.Queue, deadline time.Time) {
	missing := n.route.Broker(queue.Broker) == nil && slices.Contains(n.keyQueues, queue)
	if !missing || n.route.Pinned || slices.Contains(n.uncreated, queue.Broker) || time.Since(t.askedAt.Load()) < retirementPoll {
		return
	}
	t.askedAt.Store(time.Now())
	ctx, cancel := context.WithTimeout(ctx, min(retirementPoll, time.Until(deadline)/2))
	defer cancel()
	if t.sender.IsRetired(ctx, queue.Broker) {
		p.replan(t, &plan{route: n.route}, queue.Broker)
	}
}
