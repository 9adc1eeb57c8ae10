package consumer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// memberDelegate is the consumer that a member works for. No lock of the member is held during its calls.
type memberDelegate interface {
	// assign gives the member's share of a topic after every rebalance, changed
	// or not, one call at a time. It can race with unsubscribe, so the delegate
	// checks sub.removed under its own lock. A pop or broadcasting member gets every queue.
	assign(ctx context.Context, sub *subscription, queues []rocketmq.Queue)
	// queueStatuses describes the queues held, in any order.
	queueStatuses() []QueueStatus
}

// member is a consumer's place in its group: its subscriptions, its heartbeat
// and its share of the queues. It implements [instance.Consumer].
type member struct {
	*core
	consumeType string
	delegate    memberDelegate
	runner      *runner // nil for a consumer without handlers
	rebalancer  *instance.RebalanceService
	comparison  syncx.Signal // asks to compare subscriptions with another member
	lastOutage  atomic.Time
	// retryRouteDue is when, in Unix nanoseconds, a missing retry topic deserves an event; or 0.
	retryRouteDue atomic.Int64
	background    sync.WaitGroup
	assignments   assignmentHook

	mu         sync.Mutex
	subs       map[string]*subscription // by plain topic
	membership *instance.Membership     // nil until join
	stop       context.CancelFunc
	left       bool
	joinedAt   time.Time
	conflicts  []Conflict
}

// newMember takes one of protocol's ConsumeType values. The runner may be nil.
func newMember(c *core, consumeType string, r *runner, delegate memberDelegate) *member {
	m := &member{
		core: c, consumeType: consumeType, runner: r, delegate: delegate,
		comparison: syncx.NewSignal(), subs: make(map[string]*subscription), assignments: assignmentHook{core: c},
	}
	m.rebalancer = instance.NewRebalanceService(c.group, c.rebalanceInterval, m.rebalance)
	return m
}

// subscribe adds a topic, before or after join. It does no I/O.
func (m *member) subscribe(topic string, filter rocketmq.Filter, l listener) (*subscription, error) {
	sub, err := m.newSubscription(topic, filter, l)
	if err != nil {
		return nil, err
	}
	return sub, m.add(sub)
}

func (m *member) add(sub *subscription) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.life.closing():
		return rocketmq.ErrClosed
	case m.subs[sub.topic] != nil:
		return fmt.Errorf("%w to topic %s", ErrAlreadySubscribed, sub.topic)
	}
	m.subs[sub.topic] = sub
	if m.membership != nil {
		m.watch(sub)
		m.rebalancer.Wake()
	}
	return nil
}

// unsubscribe removes a topic. Its queues are the caller's to release.
func (m *member) unsubscribe(topic string) (*subscription, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sub := m.subs[topic]
	if sub == nil || sub.retry {
		return nil, fmt.Errorf("%w to topic %s", ErrNotSubscribed, topic)
	}
	delete(m.subs, topic)
	sub.removed.Store(true)
	if m.membership != nil && !m.left {
		sub.stopWatch()
		m.membership.Announce()
		m.comparison.Raise()
	}
	return sub, nil
}

func (m *member) watch(sub *subscription) {
	sub.stopWatch = m.in.Watch(sub.wireTopic, func() {
		sub.routeChanged()
		m.rebalancer.Wake()
	})
}

// subscription returns nil for a topic that is not subscribed.
func (m *member) subscription(topic string) *subscription {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.subs[topic]
}

func (m *member) subscriptions() []*subscription {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.subs), func(a, b *subscription) int { return cmp.Compare(a.topic, b.topic) })
}

// join registers with the client and starts rebalancing in the background. It does not wait.
func (m *member) join() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.left {
		return rocketmq.ErrClosed
	}
	membership, err := m.in.RegisterConsumer(m.wireGroup, m)
	if err != nil {
		return fmt.Errorf("consumer: join group %s: %w", m.group, err)
	}
	m.membership, m.joinedAt = membership, time.Now()
	for _, sub := range m.subs {
		m.watch(sub)
	}
	ctx, stop := context.WithCancel(m.owner.Context(context.Background()))
	m.stop = stop
	m.background.Go(func() { m.rebalancer.Run(ctx) })
	m.background.Go(func() { instance.Labelled(ctx, m.group, "StallWatchService", m.watchStalls) })
	if m.hooks.OnJoin != nil {
		m.background.Go(func() { m.observeMembership(ctx) })
	}
	if !m.broadcast {
		m.background.Go(func() { instance.Labelled(ctx, m.group, "SubscriptionCheckService", m.watchConflicts) })
		m.background.Go(func() { instance.Labelled(ctx, m.group, "RetryTopicService", m.watchInherited) })
	}
	return nil
}

func (m *member) hasJoined() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.membership != nil
}

// stopRebalancing returns once the delegate will get no further share. The
// member stays in the group, so nobody takes its queues while it drains.
func (m *member) stopRebalancing() {
	m.mu.Lock()
	stop := m.stop
	m.mu.Unlock()
	if stop != nil {
		stop()
	}
	m.background.Wait()
}

// leave ends the membership for good. It is idempotent.
func (m *member) leave(ctx context.Context) {
	m.mu.Lock()
	membership, already := m.membership, m.left
	m.left = true
	m.mu.Unlock()
	m.stopRebalancing()
	if membership == nil || already {
		return
	}
	subs := m.subscriptions()
	membership.Leave(ctx)
	for _, sub := range subs {
		sub.stopWatch()
	}
	for !m.assignments.caughtUp() && syncx.Sleep(ctx, time.Millisecond) == nil {
	}
}

// HeartbeatData implements [instance.Consumer].
func (m *member) HeartbeatData() protocol.ConsumerData {
	data := protocol.ConsumerData{Group: m.wireGroup, ConsumeType: m.consumeType, Model: protocol.ModelClustering, From: protocol.FromLastOffset}
	if m.broadcast {
		data.Model = protocol.ModelBroadcasting
	}
	switch {
	case m.start.first:
		data.From = protocol.FromFirstOffset
	case m.start.atTime:
		data.From = protocol.FromTimestamp
	}
	for _, sub := range m.subscriptions() {
		if !sub.inherited { // Members find those at different times, and brokers want them all to list the same.
			data.Subscriptions = append(data.Subscriptions, sub.wire())
		}
	}
	return data
}

// Rebalance implements [instance.Consumer].
func (m *member) Rebalance() { m.rebalancer.Wake() }

func (m *member) status() Status { return m.snapshot(m.allocator) }

// snapshot leaves out the owners of other members' queues if allocator is nil.
func (m *member) snapshot(allocator Allocator) Status {
	s := Status{Group: m.group, Member: m.in.ClientID(), Queues: m.delegate.queueStatuses()}
	slices.SortFunc(s.Queues, func(a, b QueueStatus) int { return a.Queue.Compare(b.Queue) })
	for i := range s.Queues {
		s.Queues[i].Owner = s.Member
	}
	if !m.sharesQueues() {
		allocator = nil
	}
	for _, sub := range m.subscriptions() {
		s.Topics = append(s.Topics, sub.status(allocator))
	}
	if m.runner != nil {
		s.Workers = m.runner.workerStatuses()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s.Conflicts = slices.Clone(m.conflicts)
	return s
}

// watchStalls raises one event when a queue has been held up for too long, and one when it moves again.
func (m *member) watchStalls(ctx context.Context) {
	stalled := map[rocketmq.Queue]State{}
	for syncx.Sleep(ctx, min(max(m.stallThreshold/4, 10*time.Millisecond), time.Second)) == nil {
		still := map[rocketmq.Queue]State{}
		for _, q := range m.delegate.queueStatuses() {
			e := rocketmq.Event{Kind: EventStalled, Queue: q.Queue, Offset: q.Offset, Count: q.Lag, Err: q.Err}
			switch was := stalled[q.Queue]; {
			case m.isStalled(q):
				if still[q.Queue] = q.State; was == q.State {
					continue
				}
				if e.Detail = q.String(); q.Blocker != nil {
					e.Worker, e.MessageID = q.Blocker.Name, q.Blocker.MessageID
				}
				m.emit(e)
			case was != "":
				e.Kind, e.Detail = EventResumed, q.String()
				m.inform(e)
			}
		}
		stalled = still
	}
}

func (m *member) isStalled(q QueueStatus) bool {
	return q.State != StateRunning && q.State != StatePaused && time.Since(q.Since) >= m.stallThreshold
}
