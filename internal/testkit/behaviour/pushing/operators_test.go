package pushing_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func (m *member) runningInfo() protocol.RunningInfo { return m.scene.RunningInfo(m.client.ID()) }

// neighbour runs a member of a new group on the client of m.
func (m *member) neighbour(handler consumer.Handler, options ...consumer.PushOption) *member {
	s := m.scene.newGroup(m.scene.Topic)
	push, err := consumer.NewPush(m.client, s.Group, append(options, consumer.WithStart(consumer.FromFirst()))...)
	require.NoError(s.T, err)
	require.NoError(s.T, push.Subscribe(s.Topic, rocketmq.All(), handler))
	return (&member{PushConsumer: push, scene: s, client: m.client}).run()
}

func TestRunningInfoShowsOneGroupAlone(t *testing.T) {
	s := newScene(t, 1)
	s.preload(5)
	held := newGate(t)
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if numberOf(d) == 3 {
			held.wait()
		}
		return nil
	}, consumer.WithWorkers(2), consumer.WithStallThreshold(50*time.Millisecond))
	other := m.neighbour(collect(new(stage.Log[int]))).ready()
	s.Until("the others to be handled", func() bool {
		q := m.ready().queues()[0]
		return q.Offset == 3 && q.Lag == 2 && q.Buffered == 1
	})
	blocker := m.awaitState(consumer.StateBlocked).Blocker
	m.awaitStall(blocker.MessageID)

	info := m.runningInfo()
	require.EqualValues(t, protocol.ConsumeTypePush, info.Properties[protocol.InfoConsumeType])
	require.EqualValues(t, "2", info.Properties[protocol.InfoWorkers])
	require.Len(t, info.Subscriptions, 2, "the topic and the retry topic")
	queue := info.Queues[protocol.Queue{Topic: s.Topic, BrokerName: blocker.Queue.Broker}]
	require.EqualValues(t, 3, queue.CommitOffset)
	require.Contains(t, queue.Stalled, blocker.MessageID)
	require.Positive(t, info.Status[s.Topic].PullTPS)
	require.Positive(t, info.Status[s.Topic].OKTPS)
	require.Len(t, info.Workers, 1)
	require.Equal(t, []string{blocker.Name, blocker.MessageID}, []string{info.Workers[0].Name, info.Workers[0].MessageID})
	require.GreaterOrEqual(t, info.Workers[0].BusyMillis, int64(50))
	for _, want := range []string{"ConsumeMessageThread_" + s.Group + "_2", "(*gate).wait", "RebalanceService", "PullMessageService"} {
		require.Contains(t, info.Stacks, want)
	}
	require.NotContains(t, info.Stacks, other.scene.Group)
	require.NotContains(t, other.runningInfo().Stacks, "(*gate).wait")
}

func TestBusyMembersAnswerAndObeyAtOnce(t *testing.T) {
	s := newScene(t, 4)
	want := s.send(2000)
	got := make([]stage.Log[int], 5)
	members := []*member{s.start(collect(&got[0]), consumer.WithRateLimit(2000))}
	for i := 1; i < len(got); i++ {
		members = append(members, members[0].neighbour(collect(&got[i]), consumer.WithRateLimit(2000)))
	}
	var wg sync.WaitGroup
	for i, m := range members {
		m.ready()
		wg.Go(func() {
			for n := 0; got[i].Len() < len(want) && n < 200; n++ {
				assert.NoError(t, m.Pause())
				assert.NoError(t, m.SetWorkers(1, 1+n%8))
				assert.NoError(t, m.Resume())
				assert.Len(t, m.Status().Topics, 2)
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	for range 4 {
		for _, m := range members {
			require.GreaterOrEqual(t, len(m.runningInfo().Queues), 4)
		}
	}
	wg.Wait()
	for i := range got {
		s.expectOnce(&got[i], want)
	}
}

func TestConsumeDirectly(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	var seen stage.Log[*rocketmq.Delivery]
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if seen.Add(d); seen.Len() == 3 {
			panic("the third time")
		}
		return nil
	})
	s.Until("the delivery", func() bool { return seen.Len() == 1 })
	for _, want := range []protocol.ConsumeResult{protocol.ConsumeSuccess, protocol.ConsumeThrew} {
		var result protocol.ConsumedDirectly
		request := &protocol.ConsumeDirectlyRequest{Group: s.Group, ClientID: m.client.ID(), OffsetID: seen.All()[0].OffsetID(), Topic: s.Topic}
		require.NoError(t, protocol.DecodeBody(s.Operate(protocol.ReqConsumeDirectly, request), &result))
		require.Equal(t, want, result.Result)
		require.Equal(t, seen.All()[0].ID, seen.Last(1)[0].ID)
	}
}

func TestOffsetResetIsObeyed(t *testing.T) {
	for name, mode := range map[string]consumer.PushOption{"concurrent": consumer.WithWorkers(2), "ordered": consumer.WithOrdered()} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			var got stage.Log[int]
			m := s.start(collect(&got), mode, consumer.WithCommitInterval(20*time.Millisecond))
			want := s.send(10)
			s.Until("a commit", func() bool { return s.Stored() == 10 })
			s.Operate(protocol.ReqResetOffsets, &protocol.ResetOffsetsRequest{Topic: s.Topic, Group: s.Group, Time: 1, Force: true, QueueID: -1, Offset: -1})
			s.send(1) // wakes the parked pull, which hears of no reset
			require.Zero(t, m.awaitEvent(consumer.EventOffsetMoved).Offset)
			s.Until("the second reading", func() bool { return got.Len() >= 21 && s.Stored() == 11 })
			require.Equal(t, slices.Sorted(slices.Values(slices.Concat(want, want))), sorted(&got)[:20])
		})
	}
}

func TestDifferentSubscriptionsAreReported(t *testing.T) {
	s := newScene(t, 2)
	start := func(tags ...string) *member {
		m := s.member()
		require.NoError(t, m.Subscribe(s.Topic, rocketmq.Tags(tags...), collect(new(stage.Log[int]))))
		return m.run().ready()
	}
	first, second := start("paid", "sent"), start("refunded")
	var conflict *consumer.Conflict
	require.ErrorAs(t, second.awaitEvent(consumer.EventSubscriptionConflict).Err, &conflict)
	require.Equal(t, consumer.Conflict{Topic: s.Topic, Member: first.client.ID(), Ours: "refunded", Theirs: "paid||sent"}, *conflict)
	require.ErrorContains(t, first.awaitEvent(consumer.EventSubscriptionConflict).Err, `"refunded"`)

	require.NoError(t, second.stop())
	third := start("sent", "paid")
	s.Until("agreement", func() bool { return first.reads(1) && len(first.Status().Conflicts) == 0 })
	require.Empty(t, third.eventsOf(consumer.EventSubscriptionConflict))
	topics := first.Status().Topics
	owners := topics[slices.IndexFunc(topics, func(topic consumer.TopicStatus) bool { return topic.Topic == s.Topic })].Owners
	require.Equal(t, map[rocketmq.Queue]string{first.queues()[0].Queue: first.client.ID(), third.queues()[0].Queue: third.client.ID()}, owners)
}
