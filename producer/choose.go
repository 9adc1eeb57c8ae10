package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// place pins a message that has a selector or a sharding key to its queue.
func (p *DefaultProducer) place(s *outgoing, plan *plan) (err error) {
	if s.placement != anyQueue || s.Message.ShardingKey == "" && p.selector == nil {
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
	if s.err != nil { // The selector is asked only once.
		return s.err
	}
	var queue rocketmq.Queue
	if panicked := p.guard("the selector", s.topic.name, func() { queue, err = p.selector.Select(s.shown, plan.keyQueues) }); panicked != nil {
		err = panicked
	}
	if err == nil && !slices.Contains(plan.keyQueues, queue) {
		err = fmt.Errorf("%s is not among the queues that it was given", queue)
	}
	if err != nil {
		s.err = fmt.Errorf("selector: %w", err)
		return s.err
	}
	s.queue, s.placement = queue, fixedQueue
	return nil
}

func noQueues(t *topic) error {
	return fmt.Errorf("%w: no master in the route of %s takes sends (are they up, and is the topic writable, with read and write queues?)", rocketmq.ErrQueueUnavailable, t.name)
}

// choose returns where the next attempt goes. failed names the brokers that this send has already tried.
func (p *DefaultProducer) choose(ctx context.Context, s *outgoing, plan *plan, failed []string, now time.Time) (none transport.SendTarget, _ error) {
	if err := p.place(s, plan); err != nil {
		return none, err
	}
	if s.placement != anyQueue {
		return s.locate(ctx, plan)
	}
	if len(plan.spread) == 0 {
		return none, noQueues(s.topic)
	}
	next := plan.spread[s.topic.turn.Inc()%uint64(len(plan.spread))]
	if !slices.Contains(failed, next.Broker) && p.isHealthy(next, now) {
		return next, nil
	}
	brokers := narrow(plan.open, func(b *transport.SendBroker) bool { return !slices.Contains(failed, b.Name) })
	brokers = narrow(brokers, func(b *transport.SendBroker) bool { return p.isHealthy(b.Target(0), now) })
	brokers = narrow(brokers, func(b *transport.SendBroker) bool { return !p.sender.Unreachable(b.Addr) })
	turn, count := s.topic.fallbackTurn.Inc(), uint64(len(brokers))
	chosen := brokers[turn%count]
	return chosen.Target(int(turn / count % uint64(chosen.Writable))), nil
}

// narrow returns the brokers that are better, or all if none is.
func narrow(brokers []*transport.SendBroker, isBetter func(*transport.SendBroker) bool) []*transport.SendBroker {
	if better := slices.DeleteFunc(slices.Clone(brokers), func(b *transport.SendBroker) bool { return !isBetter(b) }); len(better) > 0 {
		return better
	}
	return brokers
}

// locate returns the target for a message's queue, or says why it takes no sends.
func (s *outgoing) locate(ctx context.Context, plan *plan) (none transport.SendTarget, _ error) {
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
	case b != nil && (s.queue.ID >= 0 && s.queue.ID < b.Writable || isReply && b.Addr != ""):
		return b.Target(s.queue.ID), nil
	case !isReply && !slices.Contains(plan.keyQueues, s.queue):
		reason = "it is not among the topic's writable queues"
	case b == nil:
		reason = "its broker is missing from the topic's route"
	default:
		reason = b.Limit
	}
	return none, fmt.Errorf("%w: %s: %s", rocketmq.ErrQueueUnavailable, s.queue, reason)
}

// hasAlternative reports whether a send could move from the broker named current to one that it has not tried.
func (s *outgoing) hasAlternative(plan *plan, current string, failed []string) bool {
	return s.placement == anyQueue && slices.ContainsFunc(plan.open, func(other *transport.SendBroker) bool {
		return other.Name != current && !slices.Contains(failed, other.Name)
	})
}

// penalty is how long a broker is avoided after an attempt. The steps for latency are those of Java's fault tolerance.
func penalty(result transport.Error, latency time.Duration) time.Duration {
	switch {
	case latency >= 5*time.Second, errors.Is(result.Err, context.DeadlineExceeded):
		return 10 * time.Second
	case latency >= 1800*time.Millisecond:
		return 5 * time.Second
	case latency >= 550*time.Millisecond, result.Failure == transport.Busy && !result.MayHaveApplied:
		return 2 * time.Second
	default:
		return 0
	}
}

// master tells brokers apart, though those behind a proxy share an address, and a new master has the name of the old.
type master struct{ broker, addr string }

func (p *DefaultProducer) penalize(to transport.SendTarget, duration time.Duration) {
	if duration > 0 && !p.isPenalized(to, time.Now().Add(duration)) {
		p.penalties.Store(master{to.Broker, to.Addr}, time.Now().Add(duration))
	}
}

func (p *DefaultProducer) isPenalized(to transport.SendTarget, at time.Time) bool {
	until, found := p.penalties.Load(master{to.Broker, to.Addr})
	return found && at.Before(until.(time.Time))
}

// isHealthy is false during a penalty, and after it until the broker answers heartbeats,
// so that no message is spent on finding out that it is still dead.
func (p *DefaultProducer) isHealthy(to transport.SendTarget, now time.Time) bool {
	return !p.faultTolerant || !p.isPenalized(to, now) && !p.sender.Unreachable(to.Addr)
}
