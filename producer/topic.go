package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
)

const (
	// createdQueues is how many queues a broker gives a topic that a send creates.
	createdQueues = 4
	// borrowFor is how long sends go by the template's route before they ask for the topic's own again.
	borrowFor = time.Second
)

// topic is what a producer keeps, for as long as it lives, about each topic that it sends to.
type topic struct {
	name, wire string
	wireBytes  []byte

	turn, fallbackTurn atomic.Uint64 // for the round robin, and for the one that goes around a broker
	keyed              atomic.Bool   // a message has been placed by its key or by a selector
	keys               keyQueues
	batcher            batcher
	announced          atomic.Pointer[plan] // the plan whose brokers know where to push replies

	planning sync.Mutex
	current  atomic.Pointer[plan]
}

// plan is a route as a sender sees it. It never changes.
type plan struct {
	route *instance.Route
	// borrowedAt is set if the topic does not exist yet, and route is that of the template from which brokers create it.
	borrowedAt time.Time

	brokers []*topicBroker // sorted by name, including those that are away
	open    []*topicBroker // those that take sends
	spread  []target
	// stable has the queues of all brokers. A broker that goes away keeps its place, so that no key moves.
	stable []rocketmq.Queue
}

// topicBroker is one replica group's part of a topic.
type topicBroker struct {
	name      string
	nameBytes []byte
	addr      string // empty while it takes no sends
	queues    int32
	borrowed  bool // the topic has yet to be seen there
	penalty   *penaltySlot
}

type target struct {
	*topicBroker
	queueID int32
}

func (p *DefaultProducer) topic(name string) (*topic, error) {
	if t, ok := p.topics.Load(name); ok {
		return t.(*topic), nil
	}
	wire := p.in.Namespace().Wrap(name)
	if err := protocol.CheckTopic(wire); err != nil {
		return nil, err
	}
	if protocol.RefusesSends(wire) {
		return nil, fmt.Errorf("only brokers write to %s", wire)
	}
	fresh := &topic{name: strings.Clone(name), wire: strings.Clone(wire), wireBytes: []byte(wire)}
	fresh.turn.Store(uint64(rand.Uint32())) // Short-lived producers must not all start on one queue.
	t, _ := p.topics.LoadOrStore(fresh.name, fresh)
	return t.(*topic), nil
}

// plan returns the plan for the topic's latest route. It does I/O only while there is none.
func (p *DefaultProducer) plan(ctx context.Context, t *topic, deadline time.Time) (*plan, error) {
	current, route := t.current.Load(), p.in.CachedRoute(t.wire)
	switch {
	case current != nil && current.route == route:
		return current, nil
	case route != nil:
		return p.replan(t, route), nil
	case current != nil && time.Since(current.borrowedAt) < borrowFor:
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
	return p.replan(t, route), nil
}

func (p *DefaultProducer) replan(t *topic, route *instance.Route) *plan {
	t.planning.Lock()
	// Another sender may have been here with a newer route, and a plan must never go back.
	route = cmp.Or(p.in.CachedRoute(t.wire), route)
	old := t.current.Load()
	if old != nil && old.route == route && old.borrowedAt.IsZero() {
		t.planning.Unlock()
		return old
	}
	fresh := p.newPlan(t, route, old)
	t.current.Store(fresh)
	t.planning.Unlock()

	if old != nil && t.keyed.Load() && !slices.Equal(old.stable, fresh.stable) {
		convert.Emit(p.client, rocketmq.Event{
			Kind: rocketmq.EventKeysMoved, Group: p.group, Topic: t.name, Count: int64(len(fresh.stable)),
			Detail: fmt.Sprintf("the topic went from %d to %d queues, so sharding keys move and may be consumed out of order", len(old.stable), len(fresh.stable)),
		})
	}
	return fresh
}

func (p *DefaultProducer) newPlan(t *topic, route *instance.Route, old *plan) *plan {
	n := &plan{route: route}
	borrowed := route.Topic != t.wire
	if borrowed {
		n.borrowedAt = time.Now()
	}
	for _, broker := range route.Brokers {
		s := &topicBroker{name: broker.Name, nameBytes: []byte(broker.Name), addr: broker.Master, queues: broker.WriteQueues, borrowed: borrowed}
		if borrowed {
			s.queues = min(s.queues, createdQueues)
		}
		if s.queues > 0 {
			s.penalty = p.penaltySlot(s.name)
			n.brokers = append(n.brokers, s)
		}
	}
	if old != nil {
		n.keepPlaces(old, t.keyed.Load())
	}
	for _, s := range n.brokers {
		if s.addr != "" {
			n.open = append(n.open, s)
		}
		for id := range s.queues {
			n.stable = append(n.stable, rocketmq.Queue{Topic: t.name, Broker: s.name, ID: int(id)})
			if s.addr != "" {
				n.spread = append(n.spread, target{s, id})
			}
		}
	}
	return n
}

// keepPlaces adds the brokers that the new route lacks. One that was only borrowed matters just if keys count on it.
func (n *plan) keepPlaces(old *plan, keyed bool) {
	for _, s := range old.brokers {
		if n.broker(s.name) == nil && (keyed || !s.borrowed) {
			away := *s
			away.addr = ""
			n.brokers = append(n.brokers, &away)
		}
	}
	slices.SortFunc(n.brokers, func(a, b *topicBroker) int { return cmp.Compare(a.name, b.name) })
}

func (n *plan) broker(name string) *topicBroker {
	for _, s := range n.brokers {
		if s.name == name {
			return s
		}
	}
	return nil
}
