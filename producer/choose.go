package producer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
)

// place pins a message that has a selector or a sharding key to its queue.
func (p *DefaultProducer) place(s *outgoing, plan *plan) (err error) {
	if s.pinned || s.items > 0 || s.key == "" && p.selector == nil {
		return nil
	}
	if len(plan.stable) == 0 {
		return noQueues(s.topic)
	}
	if !s.topic.keyed.Load() {
		s.topic.keyed.Store(true)
	}
	if p.selector == nil {
		s.queue, s.pinned = plan.stable[p.keyHash.index(s.key, len(plan.stable))], true
		return nil
	}
	var queue rocketmq.Queue
	if panicked := p.guard("the selector", s.topic.name, func() { queue, err = p.selector.Select(s.message, plan.stable) }); panicked != nil {
		err = panicked
	}
	if err == nil && !slices.Contains(plan.stable, queue) {
		err = fmt.Errorf("%s is not among the queues that it was given", queue)
	}
	if err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	s.queue, s.pinned = queue, true
	return nil
}

func noQueues(t *topic) error {
	return fmt.Errorf("%w: no master in the route of %s takes sends (are they up, and is the topic writable?)", rocketmq.ErrQueueUnavailable, t.wire)
}

// choose returns where the next attempt goes. failed names the brokers that this send has already tried.
func (p *DefaultProducer) choose(ctx context.Context, s *outgoing, plan *plan, failed []string, now time.Time) (target, error) {
	if err := p.place(s, plan); err != nil {
		return target{}, err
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
	brokers := slices.DeleteFunc(slices.Clone(plan.open), func(s *topicBroker) bool { return slices.Contains(failed, s.name) })
	if healthy := slices.DeleteFunc(slices.Clone(brokers), func(s *topicBroker) bool { return !p.isHealthy(s, now) }); len(healthy) > 0 {
		brokers = healthy
	} else if len(brokers) == 0 || len(failed) == 0 {
		brokers = p.reachable(plan.open)
	}
	turn, count := s.topic.fallbackTurn.Inc(), uint64(len(brokers))
	chosen := brokers[turn%count]
	return target{chosen, int32(turn / count % uint64(chosen.queues))}, nil
}

// reachable narrows a choice among bad brokers to those that at least answer, if any does.
func (p *DefaultProducer) reachable(brokers []*topicBroker) []*topicBroker {
	if up := slices.DeleteFunc(slices.Clone(brokers), func(s *topicBroker) bool { return p.in.Unreachable(s.addr) }); len(up) > 0 {
		return up
	}
	return brokers
}

func (p *DefaultProducer) locate(ctx context.Context, queue rocketmq.Queue, plan *plan) (target, error) {
	s := plan.broker(queue.Broker)
	if s == nil || queue.ID < 0 || queue.ID >= int(s.queues) {
		return target{}, fmt.Errorf("%w: %s is not among the topic's writable queues", rocketmq.ErrQueueUnavailable, queue)
	}
	if s.addr == "" && s.borrowed {
		// Keys were spread over this broker before the topic existed. The first send to it creates the topic there too.
		creating := *s
		creating.addr, _ = p.in.Master(ctx, protocol.TemplateTopic, s.name)
		s = &creating
	}
	if s.addr == "" {
		return target{}, fmt.Errorf("%w: the master of %s is away or not writable", rocketmq.ErrQueueUnavailable, queue)
	}
	return target{s, int32(queue.ID)}, nil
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

func (s *topicBroker) penalize(duration time.Duration) {
	if duration == 0 {
		return
	}
	if until := time.Now().Add(duration); !s.isPenalized(until) {
		s.penalty.current.Store(&penalty{s.addr, until})
	}
}

func (s *topicBroker) isPenalized(at time.Time) bool {
	current := s.penalty.current.Load()
	return current != nil && current.addr == s.addr && at.Before(current.until)
}

// isHealthy is false during a penalty, and after it until the broker answers heartbeats,
// so that no message is spent on finding out that it is still dead.
func (p *DefaultProducer) isHealthy(s *topicBroker, now time.Time) bool {
	return !p.faultTolerant || !s.isPenalized(now) && !p.in.Unreachable(s.addr)
}
