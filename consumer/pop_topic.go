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
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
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
	brokers := make([]string, len(queues))
	for i, q := range queues {
		brokers[i] = q.Broker
	}
	t.mu.Lock()
	t.queues = queues
	t.mu.Unlock()
	t.source.SetBrokers(slices.Compact(brokers))
	t.announce()
}

// Prepare stores the start of the broker's queues. Those that need none are popped from their beginning.
func (t *popTopic) Prepare(ctx context.Context, broker string) error {
	t.mu.Lock()
	queues := t.queues
	t.mu.Unlock()
	var starts errgroup.Group
	starts.SetLimit(maxStartsInFlight)
	for _, q := range queues {
		if q.Broker == broker && !t.sub.appearedLater(q) {
			starts.Go(func() error { return t.prepareQueue(ctx, q) })
		}
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	t.mu.Lock()
	t.prepared[broker] = true
	t.mu.Unlock()
	t.announce()
	return nil
}

// prepareQueue also reports what expired while the group was away, which a pop skips without saying so.
func (t *popTopic) prepareQueue(ctx context.Context, q rocketmq.Queue) error {
	c := t.consumer.core
	offset, found, err := c.offsetStore.Load(ctx, c.group, q)
	if err != nil {
		return err
	}
	if !found {
		if !c.start.first { // Storing that start could only undo another member's pops.
			_, err = c.findStart(ctx, q, false)
		}
		return err
	}
	first, err := c.reader.MinOffset(ctx, q)
	if err == nil && offset < first {
		c.reportMove(q, offset, fetch.Result{Status: fetch.Expired, Next: first})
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

// announce calls the assignment hook if the queues have changed and all have their start.
func (t *popTopic) announce() {
	p := t.consumer
	if p.core.onAssignment == nil {
		return
	}
	p.hookMu.Lock()
	defer p.hookMu.Unlock()
	t.mu.Lock()
	queues := t.queues
	due := t.readyLocked() && !slices.Equal(queues, t.announced)
	if due {
		t.announced = queues
	}
	t.mu.Unlock()
	if due {
		defer p.core.survive("the assignment hook")
		p.core.onAssignment(Assignment{Topic: t.sub.topic, Queues: slices.Clone(queues)})
	}
}

// Sift settles the messages that the application should not get.
func (t *popTopic) Sift(began time.Time, leases []*pop.Lease) []*pop.Lease {
	p := t.consumer
	t.sub.stats.addPull(began, len(leases))
	var previous *pop.Lease
	return slices.DeleteFunc(leases, func(l *pop.Lease) bool {
		d := l.Delivery
		// An ordered pop also counts attempts for messages that merely waited
		// behind another. A handler's retries are counted as it makes them.
		counted := !p.core.ordered || t.sub.size == 0 && (previous == nil || !pop.SameRun(previous, l))
		// A dead letter arrives with the attempts of the group that gave up on it.
		counted = counted && !protocol.IsDeadLetterTopic(t.sub.wireTopic)
		previous = l
		switch {
		case l.Undecodable != nil:
			p.core.reportUndecodable(d.Queue, d.Offset, l.Undecodable)
			p.handBackOrReport(l, verdict{dead: true, cause: l.Undecodable})
		case !t.sub.filter.MatchesTag(d.Tag):
			l.Ack(t) // Brokers compare only the hashes of tags.
		case counted && d.Attempt-1 > p.core.retryLimit():
			p.handBackOrReport(l, verdict{dead: true, cause: errRetriesUsedUp})
		default:
			return false
		}
		return true
	})
}

// Acked implements [pop.AckListener] for acks that nobody waits for.
func (t *popTopic) Acked(l *pop.Lease, err error) {
	if err == nil || errors.Is(err, ErrSettled) {
		return
	}
	p := t.consumer
	if p.life.closing() {
		p.unacked.Inc()
	}
	p.core.emit(messageEvent(EventAckFailed, l.Delivery, err, "the message will be delivered again"))
}

// Health raises one event per outage.
func (t *popTopic) Health(broker string, err error) {
	if err != nil {
		t.consumer.core.emit(rocketmq.Event{Kind: EventPullFailed, Queue: t.allQueuesOf(broker), Err: err, Detail: "cannot pop from the broker; trying again"})
	}
}

func (t *popTopic) allQueuesOf(broker string) rocketmq.Queue {
	return rocketmq.Queue{Topic: t.sub.topic, Broker: broker, ID: int(protocol.AllQueues)}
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
			Queue: t.allQueuesOf(b.Name), State: StateRunning, Since: b.Since,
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
