package producer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// place pins a message that has a selector or a sharding key to its queue.
func (p *DefaultProducer) place(s *outgoing, plan *plan) (err error) {
	if s.pinned || s.items > 0 || s.key == "" && p.selector == nil {
		return nil
	}
	if err := plan.route.SendListErr; err != nil {
		return err
	}
	if len(plan.keyQueues) == 0 {
		return noQueues(s.topic)
	}
	if !s.topic.keyed.Load() {
		s.topic.keyed.Store(true)
	}
	if p.selector == nil {
		s.queue, s.pinned, s.hashed = plan.keyQueues[p.keyHash.index(s.key, len(plan.keyQueues))], true, true
		return nil
	}
	var queue rocketmq.Queue
	if panicked := p.guard("the selector", s.topic.name, func() { queue, err = p.selector.Select(s.message, plan.keyQueues) }); panicked != nil {
		err = panicked
	}
	if err == nil && !slices.Contains(plan.keyQueues, queue) {
		err = fmt.Errorf("%s is not among the queues that it was given", queue)
	}
	if err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	s.queue, s.pinned = queue, true
	return nil
}

func noQueues(t *topic) error {
	return fmt.Errorf("%w: no master in the route of %s takes sends (are they up, and is the topic writable, with read and write queues?)", rocketmq.ErrQueueUnavailable, t.wire)
}

// choose returns where the next attempt goes. failed names the brokers that this send has already tried.
func (p *DefaultProducer) choose(ctx context.Context, s *outgoing, plan *plan, failed []string, now time.Time) (target, error) {
	if err := p.place(s, plan); err != nil {
		return target{}, err
	}
	if s.reply {
		return p.replyTarget(s.queue.Broker, plan)
	}
	if s.pinned {
		return p.locate(ctx, s.queue, plan)
	}
	if len(plan.spread) == 0 {
		return target{}, noQueues(s.topic)
	}
	next := plan.spread[s.topic.turn.Inc()%uint64(len(plan.spread))]
	if !slices.Contains(failed, next.name) && p.isHealthy(next.topicBroker, now) {
		return next, nil
	}
	brokers := slices.DeleteFunc(slices.Clone(plan.open), func(b *topicBroker) bool { return slices.Contains(failed, b.name) })
	if healthy := slices.DeleteFunc(slices.Clone(brokers), func(b *topicBroker) bool { return !p.isHealthy(b, now) }); len(healthy) > 0 {
		brokers = healthy
	} else if len(brokers) == 0 || len(failed) == 0 {
		brokers = p.reachable(plan.open)
	}
	turn, count := s.topic.fallbackTurn.Inc(), uint64(len(brokers))
	chosen := brokers[turn%count]
	return target{chosen, int32(turn / count % uint64(chosen.usable))}, nil
}

// reachable narrows a choice among bad brokers to those that at least answer, if any does.
func (p *DefaultProducer) reachable(brokers []*topicBroker) []*topicBroker {
	if up := slices.DeleteFunc(slices.Clone(brokers), func(b *topicBroker) bool { return p.in.Unreachable(b.addr) }); len(up) > 0 {
		return up
	}
	return brokers
}

// locate returns the target for a chosen queue, or says why it takes no sends.
func (p *DefaultProducer) locate(ctx context.Context, queue rocketmq.Queue, plan *plan) (target, error) {
	b := plan.broker(queue.Broker)
	if b == nil || queue.ID < 0 || queue.ID >= int(b.queues) {
		return target{}, fmt.Errorf("%w: %s is not among the topic's writable queues", rocketmq.ErrQueueUnavailable, queue)
	}
	if b.addr == "" && b.fromTemplate {
		// Keys were spread over this broker before the topic existed. The first send to it creates the topic there too.
		creating := *b
		creating.addr, _ = p.in.Master(ctx, protocol.TemplateTopic, b.name)
		b = &creating
	}
	if b.addr != "" && queue.ID < int(b.usable) {
		return target{b, int32(queue.ID)}, nil
	}
	var reason string
	switch routed := plan.route.Broker(b.name); {
	case routed == nil:
		reason = "its broker is missing from the topic's route"
	case routed.ReadOnly:
		reason = "the topic or its broker is read-only"
	case b.addr == "":
		reason = "its broker has no master"
	default:
		reason = fmt.Sprintf("no consumer would read it, since the topic has %d read queues there", routed.ReadQueues)
	}
	return target{}, fmt.Errorf("%w: %s: %s", rocketmq.ErrQueueUnavailable, queue, reason)
}

// replyTarget returns a broker's master whatever the topic allows, since a reply is not written to the request's topic.
func (p *DefaultProducer) replyTarget(broker string, plan *plan) (target, error) {
	addr, err := plan.route.Master(broker)
	return target{topicBroker: &topicBroker{name: broker, nameBytes: []byte(broker), addr: addr, penalty: p.penaltySlot(broker)}}, err
}

// hasAlternative reports whether a send could move from the broker named current to one that it has not tried.
func (s *outgoing) hasAlternative(plan *plan, current string, failed []string) bool {
	return !s.pinned && slices.ContainsFunc(plan.open, func(other *topicBroker) bool {
		return other.name != current && !slices.Contains(failed, other.name)
	})
}

// How long a broker is avoided after an attempt that timed out, and after one that it could not take.
const (
	timeoutPenalty = 10 * time.Second
	failurePenalty = 2 * time.Second
)

// latencyPenalty has the steps of Java's latency fault tolerance.
func latencyPenalty(latency time.Duration) time.Duration {
	switch {
	case latency < 550*time.Millisecond:
		return 0
	case latency < 1800*time.Millisecond:
		return 2 * time.Second
	case latency < 5*time.Second:
		return 5 * time.Second
	default:
		return timeoutPenalty
	}
}

// penaltySlot is shared by all of a broker's topics.
type penaltySlot struct{ current atomic.Pointer[penalty] }

type penalty struct {
	addr  string // A new master starts clean.
	until time.Time
}

func (p *DefaultProducer) penaltySlot(broker string) *penaltySlot {
	slot, _ := p.penalties.LoadOrStore(broker, new(penaltySlot))
	return slot.(*penaltySlot)
}

func (b *topicBroker) penalize(duration time.Duration) {
	if duration == 0 {
		return
	}
	if until := time.Now().Add(duration); !b.isPenalized(until) {
		b.penalty.current.Store(&penalty{b.addr, until})
	}
}

func (b *topicBroker) isPenalized(at time.Time) bool {
	current := b.penalty.current.Load()
	return current != nil && current.addr == b.addr && at.Before(current.until)
}

// isHealthy is false during a penalty, and after it until the broker answers heartbeats,
// so that no message is spent on finding out that it is still dead.
func (p *DefaultProducer) isHealthy(b *topicBroker, now time.Time) bool {
	return !p.faultTolerant || !b.isPenalized(now) && !p.in.Unreachable(b.addr)
}
