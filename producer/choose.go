package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// place pins a message that has a selector or a sharding key to its queue.
func (p *DefaultProducer) place(s *outgoing, plan *plan) (err error) {
	if s.placement != anyQueue || s.Items > 0 || s.Message.ShardingKey == "" && p.selector == nil {
		return nil
	}
	if err := plan.route.PinnedErr; err != nil {
		return err
	}
	if len(plan.keyQueues) == 0 {
		return noQueues(s.topic)
	}
	if !s.topic.keyed.Load() {
		s.topic.keyed.Store(true)
	}
	if p.selector == nil {
		s.queue, s.placement = plan.keyQueues[p.keyHash.index(s.Message.ShardingKey, len(plan.keyQueues))], hashedQueue
		return nil
	}
	var queue rocketmq.Queue
	if panicked := p.guard("the selector", s.topic.name, func() { queue, err = p.selector.Select(s.shown, plan.keyQueues) }); panicked != nil {
		err = panicked
	}
	if err == nil && !slices.Contains(plan.keyQueues, queue) {
		err = fmt.Errorf("%s is not among the queues that it was given", queue)
	}
	if err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	s.queue, s.placement = queue, fixedQueue
	return nil
}

func noQueues(t *topic) error {
	return fmt.Errorf("%w: no master in the route of %s takes sends (are they up, and is the topic writable, with read and write queues?)", rocketmq.ErrQueueUnavailable, t.name)
}

// choose returns where the next attempt goes. failed names the brokers that this send has already tried.
func (p *DefaultProducer) choose(ctx context.Context, s *outgoing, plan *plan, failed []string, now time.Time) (target, error) {
	if err := p.place(s, plan); err != nil {
		return target{}, err
	}
	if s.placement != anyQueue {
		return p.locate(ctx, s, plan)
	}
	if len(plan.spread) == 0 {
		return target{}, noQueues(s.topic)
	}
	next := plan.spread[s.topic.turn.Inc()%uint64(len(plan.spread))]
	if !slices.Contains(failed, next.broker.Name) && p.isHealthy(next.broker, now) {
		return next, nil
	}
	brokers := slices.DeleteFunc(slices.Clone(plan.open), func(b *openBroker) bool { return slices.Contains(failed, b.Name) })
	if healthy := slices.DeleteFunc(slices.Clone(brokers), func(b *openBroker) bool { return !p.isHealthy(b, now) }); len(healthy) > 0 {
		brokers = healthy
	} else if len(brokers) == 0 || len(failed) == 0 {
		brokers = p.reachable(plan.open)
	}
	turn, count := s.topic.fallbackTurn.Inc(), uint64(len(brokers))
	chosen := brokers[turn%count]
	return target{chosen, int(turn / count % uint64(chosen.Writable))}, nil
}

// reachable narrows a choice among bad brokers to those that at least answer, if any does.
func (p *DefaultProducer) reachable(brokers []*openBroker) []*openBroker {
	if up := slices.DeleteFunc(slices.Clone(brokers), func(b *openBroker) bool { return p.sender.Unreachable(b.Addr) }); len(up) > 0 {
		return up
	}
	return brokers
}

// locate returns the target for a message's queue, or says why it takes no sends.
func (p *DefaultProducer) locate(ctx context.Context, s *outgoing, plan *plan) (target, error) {
	if to, ok := plan.target(s.queue); ok {
		return to, nil
	}
	b := plan.route.Broker(s.queue.Broker)
	if b == nil && slices.Contains(plan.uncreated, s.queue.Broker) {
		// Keys were spread over this broker before the topic existed. The first send to it creates the topic there too.
		if template, err := s.topic.sender.TemplateRoute(ctx); err == nil {
			b = template.Broker(s.queue.Broker)
		}
	}
	isReply := s.Purpose.Kind == transport.SendReply // It needs only a master, since it is not written to the request's topic.
	var reason string
	switch {
	case !isReply && !slices.Contains(plan.keyQueues, s.queue):
		reason = "it is not among the topic's writable queues"
	case b == nil:
		reason = "its broker is missing from the topic's route"
	case s.queue.ID < b.Writable, isReply && b.Addr != "":
		return target{p.newOpenBroker(*b), s.queue.ID}, nil
	default:
		reason = b.Limit
	}
	return target{}, fmt.Errorf("%w: %s: %s", rocketmq.ErrQueueUnavailable, s.queue, reason)
}

// hasAlternative reports whether a send could move from the broker named current to one that it has not tried.
func (s *outgoing) hasAlternative(plan *plan, current string, failed []string) bool {
	return s.placement == anyQueue && slices.ContainsFunc(plan.open, func(other *openBroker) bool {
		return other.Name != current && !slices.Contains(failed, other.Name)
	})
}

// timeoutPenalty is the longest that a broker is avoided.
const timeoutPenalty = 10 * time.Second

// failurePenalty is how long a broker is avoided after an attempt that timed out, or that it could not take.
func failurePenalty(e transport.Error) time.Duration {
	switch {
	case errors.Is(e.Err, context.DeadlineExceeded):
		return timeoutPenalty
	case e.Failure == transport.Busy && !e.MayHaveApplied:
		return 2 * time.Second
	default:
		return 0
	}
}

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

func (p *DefaultProducer) newOpenBroker(b transport.SendBroker) *openBroker {
	slot, _ := p.penalties.LoadOrStore(b.Name, new(penaltySlot))
	return &openBroker{b, slot.(*penaltySlot)}
}

func (b *openBroker) penalize(duration time.Duration) {
	if duration == 0 {
		return
	}
	if until := time.Now().Add(duration); !b.isPenalized(until) {
		b.penalty.current.Store(&penalty{b.Addr, until})
	}
}

func (b *openBroker) isPenalized(at time.Time) bool {
	current := b.penalty.current.Load()
	return current != nil && current.addr == b.Addr && at.Before(current.until)
}

// isHealthy is false during a penalty, and after it until the broker answers heartbeats,
// so that no message is spent on finding out that it is still dead.
func (p *DefaultProducer) isHealthy(b *openBroker, now time.Time) bool {
	return !p.faultTolerant || !b.isPenalized(now) && !p.sender.Unreachable(b.Addr)
}
