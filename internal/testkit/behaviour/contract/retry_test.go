package contract_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// failing returns a handler that fails the first so many attempts at each message, and notes all of them.
func (s *scene) failing(times int, attempts *stage.Log[int]) consumer.Handler {
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		if attempts.Add(d.Attempt); d.Attempt <= times {
			return errFailed
		}
		return s.finish(ctx, d)
	}
}

func TestTheGroupsRetryLimitAppliesToAMemberThatNamesNone(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		s.configureGroup(func(c *protocol.GroupConfig) { c.MaxRetries = 2 })
		var attempts stage.Log[int]
		s.start(setup{handle: s.failing(100, &attempts)}).ready()
		s.Send("a")
		end := consumer.EventDeadLettered
		if s.kind.broadcast {
			end = consumer.EventDropped
		}
		require.Equal(s.T, s.Topic, s.AwaitEvent(end).Topic)
		require.Equal(s.T, []int{1, 2, 3}, attempts.All())
	}, noRetries, noLimit)
}

func TestAMessageOutlivesTheGroupsLimitUnderOrderOrALimitOfTheMembers(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		s.configureGroup(func(c *protocol.GroupConfig) { c.MaxRetries = 1 })
		u := setup{handle: s.failing(2, new(stage.Log[int]))}
		if !s.kind.ordered {
			u.handlerOptions = []consumer.HandlerOption{consumer.WithMaxRetries(2)}
		}
		s.start(u).ready()
		s.Send("a")
		s.expectOnly("a")
	}, noRetries, serverLimit)
}

func TestAGroupWithoutRetryQueuesKeepsAFailedMessage(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		withRetryTopic := s.Group
		// The broker makes the second group's retry topic, and gives it no queue.
		for _, group := range []string{withRetryTopic, testbed.Name(s.T)} {
			g := s.beside(group, s.Topic)
			g.configureGroup(func(c *protocol.GroupConfig) { c.RetryQueues = 0 })
			m := g.start(setup{handle: g.failing(1, new(stage.Log[int]))}).ready()
			g.Send(group)
			g.expect(group)
			m.stop()
		}
	}, noRetries)
}

type downStore struct {
	consumer.DedupStore
	down  atomic.Bool
	asked atomic.Int64
}

func (s *downStore) Seen(ctx context.Context, key string) (bool, error) {
	if s.asked.Inc(); s.down.Load() {
		return false, errors.New("the store is down")
	}
	return s.DedupStore.Seen(ctx, key)
}

func TestMessagesWaitOutAnOutageOfTheDeduplicationStore(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		memory, err := consumer.NewMemoryDedupStore(10)
		require.NoError(s.T, err)
		store := &downStore{DedupStore: memory}
		store.down.Store(true)
		m := s.start(setup{handlerOptions: []consumer.HandlerOption{consumer.WithMaxRetries(0), consumer.WithMiddleware(consumer.Deduplicate(store))}}).ready()
		s.Send("a")
		s.Until("several tries", func() bool { return store.asked.Load() >= 3 })
		m.awaitCause("the store is down")
		store.down.Store(false)
		s.expectOnly("a")
		require.Equal(s.T, 1, s.done.All()[0].Attempt)
	}, noHandlers)
}

func TestAGroupDeployedAsAnotherKindGetsItsPendingRetries(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		for _, old := range []kind{{engine: push}, {engine: popHandler}} {
			if noPop.applies(old, s.Bed) {
				continue
			}
			g := s.beside(s.Bed.Group(s.T), s.Bed.Topic(s.T, 1))
			other := s.beside(g.Group, s.Bed.Topic(s.T, 1))
			g.moreTopics = []string{other.Topic}
			g.leaveRetries(old, func() { g.Send("a"); other.Send("b") }, 2)

			// The new kind fails each once more, unless it cannot.
			var seen sync.Map
			g.start(setup{handle: func(ctx context.Context, d *rocketmq.Delivery) error {
				if _, again := seen.LoadOrStore(d.ID, true); !again && s.kind.engine != poller {
					return errFailed
				}
				return g.finish(ctx, d)
			}})
			g.expectOnly("a", "b")
			for _, d := range g.done.All() {
				require.Equal(s.T, map[string]string{"a": g.Topic, "b": other.Topic}[string(d.Body)], d.Topic)
			}
		}
	}, ownOffsets, noRetryTopics)
}

// leaveRetries runs a member that fails the n messages that send stores, and stops it before it has finished any.
func (s *scene) leaveRetries(k kind, send func(), n int) {
	var failed stage.Log[int]
	m := s.startAs(k, setup{handle: s.failing(100, &failed)}).ready()
	send()
	s.Until("the first attempts", func() bool {
		return len(slices.DeleteFunc(failed.All(), func(attempt int) bool { return attempt > 1 })) >= n
	})
	m.stop()
	if k.pops() && s.IsApache() {
		// A topic that the broker makes while others are being created can stay out of the routes.
		for _, topic := range s.topics() {
			s.CreateTopic(s.T, protocol.PopRetryV1.Topic(s.Group, topic), 1)
		}
	}
}

func TestRetriesReachOnlyTheirGroupThoughTheirTopicIsShared(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		s.Require(s.T, testbed.Pop)
		// The pops of "pay_eu" on "orders" fail into %RETRY%pay_eu_orders.
		pay, orders := testbed.Name(s.T), testbed.Name(s.T)
		failing := s.beside(pay+"_eu", orders)
		// So do those of "pay" on "eu_orders", and the push members of "pay_eu_orders".
		others := []*scene{s.beside(pay, "eu_"+orders), s.beside(pay+"_eu_"+orders, s.Topic)}
		for _, g := range append([]*scene{failing}, others...) {
			s.CreateTopic(s.T, g.Topic, 1)
			s.CreateGroup(s.T, g.Group)
		}
		var members []running
		for _, g := range others {
			members = append(members, g.start(setup{}).ready())
		}
		failing.startAs(kind{engine: popHandler}, setup{handle: failing.failing(1, new(stage.Log[int]))}).ready()
		failing.Send("theirs")
		failing.expectOnly("theirs")

		shared := protocol.PopRetryV1.Topic(failing.Group, failing.Topic)
		for i, g := range others {
			// The bundled broker passes over another group's retry by itself. Both ways move the offset.
			s.Until("the other group to pass the retry", func() bool { return s.Committed(s.T, g.Group, shared) > 0 })
			g.Send("own")
			g.expectOnly("own")
			members[i].stop()
			require.False(s.T, slices.ContainsFunc(g.Events.All(), func(e rocketmq.Event) bool { return e.Kind == consumer.EventHandlerFailed }))
		}
	}, ownOffsets, noRetryTopics)
}

func TestAPollerCanSetAMessageAside(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "bad")
	p, err := consumer.NewPoller(s.NewClient(), s.Group, consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	require.NoError(t, p.Subscribe(s.Topic, rocketmq.All()))
	polled, err := p.Poll(s.Context(t), 1)
	require.NoError(t, err)
	require.ErrorContains(t, p.DeadLetter(s.Context(t), new(rocketmq.Delivery), nil), "that Poll has returned")
	require.NoError(t, p.DeadLetter(s.Context(t), polled[0], errFailed))
	require.ErrorIs(t, s.AwaitEvent(consumer.EventDeadLettered).Err, errFailed)
	require.Equal(t, polled[0].ID, s.DeadLetters(1).Messages[0].ID)
}
