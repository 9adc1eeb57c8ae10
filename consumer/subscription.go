package consumer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// subscription is one topic of a member.
type subscription struct {
	listener
	topic     string
	wireTopic string
	filter    rocketmq.Filter
	version   int64
	retry     bool // one of the group's retry topics, which retries describes
	retries   group.RetryTopic
	inherited bool // see inherited.go
	starter   *group.Starter
	stats     *topicStats
	paused    atomic.Bool
	removed   atomic.Bool
	// retriesRunning counts handler calls on its messages that came through the retry topic.
	retriesRunning atomic.Int64
	stopWatch      func() // guarded by member.mu

	// Only the rebalance uses these.
	announced  bool
	shortSince time.Time // when members were first missed after an outage

	mu         sync.Mutex
	state      State
	err        error
	allocation Allocation // what share was worked out from
	share      []rocketmq.Queue
	rerouted   chan struct{} // closed and replaced when the route changes
}

func (c *core) newSubscription(topic string, filter rocketmq.Filter, l listener) (*subscription, error) {
	wireTopic := c.in.Namespace().Wrap(topic)
	if err := protocol.CheckTopic(wireTopic); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	if err := fetch.CheckFilter(filter); err != nil {
		return nil, fmt.Errorf("consumer: subscribe to %s: %w", topic, err)
	}
	var retries *group.RetryTopic
	if wireTopic == protocol.RetryTopic(c.wireGroup) {
		retries = &group.RetryTopic{WireGroup: c.wireGroup}
	}
	return c.subscriptionTo(wireTopic, filter, l, retries), nil
}

// subscriptionTo takes nil for a topic that is not one of the group's retry topics.
func (c *core) subscriptionTo(wireTopic string, filter rocketmq.Filter, l listener, retries *group.RetryTopic) *subscription {
	s := &subscription{
		listener: l, topic: c.in.Namespace().Unwrap(wireTopic), wireTopic: wireTopic, filter: filter,
		version: time.Now().UnixMilli(), stats: newTopicStats(), state: StateStarting, rerouted: make(chan struct{}),
	}
	if retries != nil {
		s.retry, s.retries = true, *retries
	}
	s.starter = c.newStarter(s.topic, protocol.IsRetryTopic(wireTopic))
	return s
}

func (s *subscription) wire() protocol.Subscription {
	return convert.Subscription(s.wireTopic, s.filter, s.version)
}

// pause waits for d, but not beyond the end of ctx or a change of the topic's route.
func (s *subscription) pause(ctx context.Context, d time.Duration) {
	s.mu.Lock()
	rerouted := s.rerouted
	s.mu.Unlock()
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-rerouted:
	case <-ctx.Done():
	}
}

func (s *subscription) routeChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.rerouted)
	s.rerouted = make(chan struct{})
}

func (s *subscription) setState(state State, err error) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = s.state != state
	s.state, s.err = state, err
	return changed
}

func (s *subscription) setShare(from Allocation, queues []rocketmq.Queue) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = s.allocation.Member == "" || !slices.Equal(s.share, queues)
	s.allocation, s.share = from, queues
	return changed
}

// members returns the group as it was when the share was last worked out.
func (s *subscription) members() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.allocation.Members
}

// status works out the owners only if it is given an allocator.
func (s *subscription) status(allocator Allocator) TopicStatus {
	s.mu.Lock()
	t := TopicStatus{Topic: s.topic, Filter: s.filter, State: s.state, Err: s.err}
	a, mine := s.allocation, s.share
	s.mu.Unlock()
	s.stats.fill(&t)
	if allocator == nil || len(a.Members) == 0 {
		return t
	}
	t.Owners = make(map[rocketmq.Queue]string, len(a.Queues))
	self := a.Member
	for _, a.Member = range a.Members {
		theirs, _ := share(allocator, a) // after an error their queues show no owner
		for _, q := range theirs {
			t.Owners[q] = a.Member
		}
	}
	for _, q := range mine {
		t.Owners[q] = self
	}
	return t
}
