package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// ErrAlreadySubscribed is exported by the consumer package.
var ErrAlreadySubscribed = errors.New("consumer: already subscribed")

// Source gets a member's messages. No lock of the member is held during its calls.
type Source interface {
	// Assign gives the member's share of a topic after every rebalance, changed or not. It can race with
	// Unsubscribe, so the source checks sub.Removed under its own lock. A pop or broadcasting member gets every queue.
	Assign(sub *Subscription, queues []rocketmq.Queue)
	// Statuses describes what it holds, in any order.
	Statuses() []status.Queue
	ResetOffset(q rocketmq.Queue, offset int64)
}

type MemberConfig struct {
	Kind               transport.MemberKind
	Broadcast, Ordered bool
	Start              transport.Start
	Retries            int // that a server must allow
	RebalanceInterval  time.Duration
	StallThreshold     time.Duration
	DrainTimeout       time.Duration
	Allocate           func(Allocation) ([]rocketmq.Queue, error)
	// Dispatcher is nil for a member without handlers.
	Dispatcher *dispatch.Dispatcher
	Settings   []transport.Setting
	// These may be nil.
	OnAssignment func(topic string, queues []rocketmq.Queue)
	OnJoin       func(*rocketmq.MemberInfo) func()
	// Conflicting makes the error that an event reports a conflict with.
	Conflicting func(Conflict) error
}

// Member implements [transport.Member].
type Member struct {
	*Group
	Config MemberConfig
	// Source must be set before Join.
	Source Source

	rebalancer  *instance.RebalanceService
	comparison  syncx.Signal // asks to compare subscriptions with another member
	assignments assignmentHook
	lastOutage  atomic.Time
	// retryRouteDue is when, in Unix nanoseconds, a missing retry topic deserves an event; or 0.
	retryRouteDue atomic.Int64
	// background ends with the lifetime's context.
	background sync.WaitGroup

	mu         sync.Mutex
	subs       map[string]*Subscription // by topic
	membership transport.Membership     // nil until Join
	joinedAt   time.Time
	conflicts  []Conflict
}

func NewMember(g *Group, config MemberConfig) *Member {
	m := &Member{Group: g, Config: config, comparison: syncx.NewSignal(), subs: make(map[string]*Subscription)}
	m.rebalancer = g.Instance.NewRebalanceService(config.RebalanceInterval, m.rebalance)
	m.assignments.member = m
	return m
}

// Subscribe adds a topic, before or after Join. It does no I/O. The handler may be nil.
func (m *Member) Subscribe(name string, filter rocketmq.Filter, handler *dispatch.Handler) (*Subscription, error) {
	topic, err := m.Transport.Topic(name, filter)
	if err == nil && m.Config.Kind == transport.Popped {
		err = m.Transport.CheckPop(topic)
	}
	if err != nil {
		return nil, fmt.Errorf("consumer: subscribe to %.200q: %w", name, err)
	}
	sub := m.newSubscription(topic, filter, handler)
	return sub, m.add(sub)
}

func (m *Member) add(sub *Subscription) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Life.Err(); err != nil {
		return err
	}
	if m.subs[sub.Topic.Name] != nil {
		return fmt.Errorf("%w to topic %s", ErrAlreadySubscribed, sub.Topic.Name)
	}
	m.subs[sub.Topic.Name] = sub
	if m.membership != nil {
		m.watch(sub)
		m.rebalancer.Wake()
	}
	return nil
}

// Unsubscribe removes a topic. Its queues are the caller's to release.
func (m *Member) Unsubscribe(topic string) (*Subscription, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sub := m.subs[topic]
	if sub == nil || sub.IsRetries() {
		return nil, fmt.Errorf("%w to topic %s", retry.ErrNotSubscribed, topic)
	}
	delete(m.subs, topic)
	sub.removed.Store(true)
	if m.membership != nil {
		sub.stopWatch()
		m.membership.Announce()
		m.comparison.Raise()
	}
	return sub, nil
}

func (m *Member) watch(sub *Subscription) {
	sub.stopWatch = m.Transport.Watch(sub.Topic.Name, func() {
		sub.routeChanged()
		m.rebalancer.Wake()
	})
}

// Subscription returns nil for a topic that is not subscribed.
func (m *Member) Subscription(topic string) *Subscription {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.subs[topic]
}

// Subscriptions lists them by topic.
func (m *Member) Subscriptions() []*Subscription {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.subs), func(a, b *Subscription) int { return cmp.Compare(a.Topic.Name, b.Topic.Name) })
}

// HandlerOf returns nil for a topic that has none.
func (m *Member) HandlerOf(topic string) *dispatch.Handler {
	if sub := m.Subscription(topic); sub != nil {
		return sub.Handler
	}
	return nil
}

// Join enters the group and starts rebalancing in the background, unless it has done so.
func (m *Member) Join() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.Life.Err(); err != nil || m.membership != nil {
		return err
	}
	membership, err := m.Transport.Join(m)
	if err != nil {
		return fmt.Errorf("consumer: join group %s: %w", m.Name, err)
	}
	m.membership, m.joinedAt = membership, time.Now()
	for _, sub := range m.subs {
		m.watch(sub)
	}
	m.spawn("RebalanceService", m.rebalancer.Run)
	m.spawn("StallWatchService", m.WatchStalls)
	if m.Config.OnJoin != nil {
		m.spawn("JoinHookService", m.observeMembership)
	}
	if !m.Config.Broadcast && m.Transport.Lacks(transport.ReadingByOffset) == nil {
		m.spawn("SubscriptionCheckService", m.watchConflicts)
		m.spawn("RetryTopicService", m.watchInherited)
	}
	return nil
}

func (m *Member) spawn(role string, work func(context.Context)) {
	m.background.Go(func() { m.Owner.Do(role, func() { work(m.Life.Context()) }) })
}

func (m *Member) joined() transport.Membership {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.membership
}

// SharesQueues reports whether other members may come to own this one's queues, and commit their offsets.
func (m *Member) SharesQueues() bool {
	return !m.Config.Broadcast && m.Config.Kind != transport.Popped && m.joined() != nil
}

// Leave shuts the member down. drain runs once the source will get no further share,
// and while the member is still in the group, so that nobody takes its queues meanwhile.
func (m *Member) Leave(ctx context.Context, drain func() error) error {
	membership := m.joined()
	m.background.Wait()
	if d := m.Config.Dispatcher; d != nil {
		defer d.Close()
		defer context.AfterFunc(ctx, func() { d.Cancel(dispatch.ErrDrainTimeout) })()
	}
	err := drain()
	if membership != nil {
		membership.Leave(context.WithoutCancel(ctx))
		for _, sub := range m.Subscriptions() {
			sub.stopWatch()
		}
	}
	for !m.assignments.caughtUp() && syncx.Sleep(ctx, time.Millisecond) == nil {
	}
	return err
}

func (m *Member) Profile() transport.Profile {
	c := &m.Config
	profile := transport.Profile{Kind: c.Kind, Broadcast: c.Broadcast, Ordered: c.Ordered, Start: c.Start, Retries: c.Retries}
	for _, sub := range m.Subscriptions() {
		if !sub.Inherited { // Members find those at different times, and brokers want them all to list the same.
			profile.Subscriptions = append(profile.Subscriptions, sub.Subscription)
		}
	}
	return profile
}

func (m *Member) Rebalance() { m.rebalancer.Wake() }

func (m *Member) ResetOffset(q rocketmq.Queue, offset int64) { m.Source.ResetOffset(q, offset) }

func (m *Member) Handle(ctx context.Context, d *rocketmq.Delivery) (transport.Handled, error) {
	if h := m.HandlerOf(d.Topic); h != nil {
		return m.Config.Dispatcher.CallOnce(ctx, h, d)
	}
	return transport.Handled{}, fmt.Errorf("this member of group %s has no handler for topic %s", m.Name, d.Topic)
}
