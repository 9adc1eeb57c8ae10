package group

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/sync/singleflight"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// Subscription is one topic of a member.
type Subscription struct {
	transport.Subscription
	Handler *dispatch.Handler // may be nil
	Meters  *status.Meters
	Starter *Starter
	// Inherited is set for a retry topic that the member found by itself.
	Inherited bool

	removed, positioned atomic.Bool
	questions           singleflight.Group // to other members
	stopWatch           func()             // guarded by the member's lock

	// Only the rebalance uses these.
	announced  bool
	shortSince time.Time // when members were first missed after an outage

	mu         sync.Mutex
	condition  status.Condition
	allocation Allocation // what share was worked out from
	share      []rocketmq.Queue
	rerouted   syncx.Broadcast
}

func (m *Member) newSubscription(topic transport.Topic, filter rocketmq.Filter, handler *dispatch.Handler) *Subscription {
	s := &Subscription{
		Subscription: transport.Subscription{Topic: topic, Filter: filter, Version: time.Now().UnixMilli()},
		Handler:      handler, Meters: status.NewMeters(), Starter: newStarter(m, topic),
	}
	s.condition.Set(status.Starting, nil)
	if handler != nil {
		handler.Topic, handler.Meters = topic.Name, s.Meters
	}
	return s
}

// IsRetries reports whether the topic is one of the group's own retry topics.
func (s *Subscription) IsRetries() bool { return s.Topic.Kind == transport.OwnRetries }

func (s *Subscription) Removed() bool { return s.removed.Load() }

// Pause waits for d, but not beyond the end of ctx or a change of the topic's route.
func (s *Subscription) Pause(ctx context.Context, d time.Duration) {
	s.mu.Lock()
	rerouted := s.rerouted.Next()
	s.mu.Unlock()
	select {
	case <-time.After(d):
	case <-rerouted:
	case <-ctx.Done():
	}
}

func (s *Subscription) routeChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rerouted.Raise()
}

func (s *Subscription) Condition() status.Condition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.condition
}

// SetFailure takes nil once the member's share is known, and reports whether the state is new.
func (s *Subscription) SetFailure(err error) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.condition.Set(StateOf(err), err)
}

func (s *Subscription) setShare(from Allocation, queues []rocketmq.Queue) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = s.allocation.Member == "" || !slices.Equal(s.share, queues)
	s.allocation, s.share = from, queues
	return changed
}

// Members returns the group as it was when the share was last worked out.
func (s *Subscription) Members() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.allocation.Members
}

// Owners returns the member that should read each queue, or nil unless the group shares them out.
func (m *Member) Owners(s *Subscription) map[rocketmq.Queue]string {
	s.mu.Lock()
	a, mine := s.allocation, s.share
	s.mu.Unlock()
	if len(a.Members) == 0 {
		return nil
	}
	owners := make(map[rocketmq.Queue]string, len(a.Queues))
	for _, a.Member = range a.Members {
		theirs, _ := m.Config.Allocate(a) // After an error their queues show no owner.
		for _, q := range theirs {
			owners[q] = a.Member
		}
	}
	for _, q := range mine {
		owners[q] = m.Owner.Client
	}
	return owners
}
