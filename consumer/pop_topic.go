package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// maxStartsInFlight bounds the queues of one broker whose start is being stored at a time.
const maxStartsInFlight = 32

var errRetriesUsedUp = errors.New("its leases ran out more often than WithMaxRetries allows")

// popTopic is one topic of a PopConsumer. It implements [pop.Observer].
type popTopic struct {
	consumer *PopConsumer
	sub      *subscription
	source   *pop.Source
	listener *popListener // nil until Run, and for Receive; guarded by the consumer's lock

	mu        sync.Mutex
	queues    []rocketmq.Queue
	prepared  map[string]bool  // by broker
	announced []rocketmq.Queue // what the assignment hook last got
}

func (t *popTopic) setQueues(queues []rocketmq.Queue) {
	t.mu.Lock()
	t.queues = queues
	t.announce()
	t.mu.Unlock()
	t.source.SetBrokers(t.sub.topic, brokersOf(queues))
}

func brokersOf(queues []rocketmq.Queue) []string {
	brokers := make([]string, len(queues))
	for i, q := range queues {
		brokers[i] = q.Broker
	}
	return slices.Compact(brokers)
}

// Prepare applies the start rule to the broker's queues. One that is left without an offset is popped from its oldest message.
func (t *popTopic) Prepare(ctx context.Context, target pop.Target) error {
	if target.Topic != t.sub.topic {
		return nil
	}
	t.mu.Lock()
	queues := t.queues
	t.mu.Unlock()
	var starts errgroup.Group
	starts.SetLimit(maxStartsInFlight)
	for _, q := range queues {
		if q.Broker == target.Broker {
			starts.Go(func() error { return t.prepareQueue(ctx, q) })
		}
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prepared[target.Broker] = true
	t.announce()
	return nil
}

// prepareQueue also reports what expired while the group was away, which a pop skips without saying so.
func (t *popTopic) prepareQueue(ctx context.Context, q rocketmq.Queue) error {
	c := t.consumer.core
	position, err := t.sub.starter.Find(ctx, q)
	if err != nil || !position.Stored { // Storing the oldest offset could only undo another member's pops.
		return err
	}
	first, err := c.reader.MinOffset(ctx, q)
	if err == nil && position.Offset < first {
		c.reportMove(q, position.Offset, fetch.Result{Status: fetch.Expired, Next: first})
	}
	return err
}

func (t *popTopic) ready() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.readyLocked()
}

func (t *popTopic) readyLocked() bool {
	return len(t.queues) > 0 && !slices.ContainsFunc(t.queues, func(q rocketmq.Queue) bool { return !t.prepared[q.Broker] })
}

// announce has the assignment hook called if the queues have changed and all have their start. It needs the lock.
func (t *popTopic) announce() {
	if t.readyLocked() && !slices.Equal(t.queues, t.announced) {
		t.announced = t.queues
		t.consumer.member.assignments.post(t.sub, t.queues)
	}
}

// Sift settles the messages that the application should not get, and passes on retries of the consumer's other topics.
func (t *popTopic) Sift(began time.Time, leases []*pop.Lease) []*pop.Lease {
	p := t.consumer
	t.sub.stats.addPull(began, len(leases))
	var previous *pop.Lease
	return slices.DeleteFunc(leases, func(l *pop.Lease) bool {
		d, leads := l.Delivery, previous == nil || !pop.SameRun(previous, l)
		previous = l
		if l.Undecodable != nil {
			p.core.reportUndecodable(d.Queue, d.Offset, l.Undecodable)
			p.handBackOrReport(l, DeadLetter(l.Undecodable))
			return true
		}
		owner, wanted := t.ownerOf(l)
		switch {
		case !wanted:
			l.Ack(t)
		case owner == nil:
			p.handBackOrReport(l, errOrphan(d))
		case owner.usedUp(d, leads):
			p.handBackOrReport(l, DeadLetter(errRetriesUsedUp))
		case owner != t:
			owner.source.Adopt(l)
		default:
			return false
		}
		return true
	})
}

// ownerOf returns the topic that a message is for, which is nil if that is not subscribed.
// A message is not wanted if it is another group's, or passed the filter only by the hash of its tag.
func (t *popTopic) ownerOf(l *pop.Lease) (owner *popTopic, wanted bool) {
	p, d := t.consumer, l.Delivery
	if l.Topic() == t.sub.topic {
		retries := group.RetryTopic{WireGroup: p.core.wireGroup, WireOrigin: t.sub.wireTopic, Source: l.Source()}
		return t, t.sub.filter.MatchesTag(d.Tag) && (l.Source() == protocol.PopOriginal || retries.Owns(d))
	}
	retries := p.member.subscription(l.Topic()).retries // An inherited topic is never unsubscribed.
	p.core.nameOrigin(retries, d)
	return p.topic(d.Topic), retries.Owns(d)
}

// usedUp reports whether a message has had all of its attempts. leads says that it is the first of its queue in the pop.
func (t *popTopic) usedUp(d *rocketmq.Delivery, leads bool) bool {
	c := t.consumer.core
	switch {
	case d.Attempt == 1:
	case d.Queue.Topic == protocol.RetryTopic(c.group):
		// A redriven dead letter comes this way, and gets one more attempt.
	case c.ordered && (t.sub.size > 0 || !leads):
		// An ordered pop also counts attempts for messages that merely waited behind another.
		// A handler's retries are counted as it makes them.
	case protocol.IsDeadLetterTopic(t.sub.wireTopic):
		// A dead letter arrives with the attempts of the group that gave up on it.
	default:
		return d.Attempt-1 > c.retryLimit(c.life.ctx, d) && !c.life.closing()
	}
	return false
}

// Acked implements [pop.AckListener] for acks that nobody waits for.
func (t *popTopic) Acked(l *pop.Lease, err error) {
	if err == nil || errors.Is(err, ErrSettled) {
		return
	}
	p := t.consumer
	if p.core.life.closing() {
		p.unacked.Inc()
	}
	p.core.emit(messageEvent(EventAckFailed, l.Delivery, err, "the message will be delivered again"))
}

// Health raises one event per outage.
func (t *popTopic) Health(target pop.Target, err error) {
	if err != nil {
		t.consumer.core.emit(rocketmq.Event{Kind: EventPullFailed, Queue: allQueuesOf(target), Err: err, Detail: "cannot pop from the broker; trying again"})
	}
}

func allQueuesOf(target pop.Target) rocketmq.Queue {
	return rocketmq.Queue{Topic: target.Topic, Broker: target.Broker, ID: int(protocol.AllQueues)}
}

func (t *popTopic) currentListener() *popListener {
	t.consumer.mu.Lock()
	defer t.consumer.mu.Unlock()
	return t.listener
}

func (t *popTopic) stop(ctx context.Context) error {
	l := t.currentListener()
	if l == nil {
		t.source.Close(ctx)
		return nil
	}
	if err := l.stop(ctx); err != nil {
		return fmt.Errorf("topic %s: %w", t.sub.topic, err)
	}
	return nil
}

func (t *popTopic) statuses() []QueueStatus {
	brokers, l := t.source.Brokers(), t.currentListener()
	statuses := make([]QueueStatus, len(brokers))
	for i, b := range brokers {
		s := &statuses[i]
		*s = QueueStatus{
			Queue: allQueuesOf(b.Target), State: StateRunning, Since: b.Since,
			Offset: noOffset, Committed: noOffset, MaxOffset: noOffset, LastPull: b.LastPop,
			Lag: b.Remaining + int64(b.Held), Buffered: b.Held, BufferedBytes: b.HeldBytes,
		}
		if l != nil {
			l.describe(s)
		}
		switch {
		case b.Err != nil:
			s.State, s.Err, s.Since = stateOf(b.Err), b.Err, b.Since
		case !b.Prepared:
			s.State = StateStarting
		}
	}
	return statuses
}
