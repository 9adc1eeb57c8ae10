package pushing_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
)

func TestTwoMembersShare100000Messages(t *testing.T) {
	s := newScene(t, 8)
	var got stage.Log[int]
	a, b := s.start(collect(&got)), s.start(collect(&got))
	s.Until("an even split", func() bool { return a.reads(4) && b.reads(4) })
	s.expectOnce(&got, s.send(100_000))
	for _, m := range []*member{a, b} {
		for _, q := range m.queues() {
			assert.Positive(t, q.Offset, "every queue had its part")
		}
	}
	require.NoError(t, a.stop())
	require.NoError(t, b.stop())
	require.Equal(t, 100_000, s.Stored())
	require.Equal(t, 100_000, got.Len())
}

func TestStoredOffsetWinsOverTheStart(t *testing.T) {
	s := newScene(t, 2)
	var first, second stage.Log[int]
	m := s.start(collect(&first))
	s.expectOnce(&first, s.send(20))
	require.NoError(t, m.stop())
	missed := s.send(20)
	s.start(collect(&second), consumer.WithStart(consumer.FromLast()))
	s.expectOnce(&second, missed)
}

func TestLastDoesNotReplayAYoungTopic(t *testing.T) {
	s := newScene(t, 2)
	old := s.preload(100)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithStart(consumer.FromLast())).ready()
	if !s.Has(testbed.ExactStart) {
		s.expectOnce(&got, append(old, s.send(1)...))
		require.NotEmpty(t, m.eventsOf(consumer.EventStartUncertain))
		return
	}
	require.Equal(t, 100, s.Stored(), "the start is committed before the consumer is ready")
	s.expectOnce(&got, s.send(1))
}

func TestStartFromATime(t *testing.T) {
	s := newScene(t, 1)
	s.Require(t, testbed.ExactStart)
	s.send(5)
	start := time.Now().Add(5 * time.Millisecond)
	s.Until("the clock to pass the start", func() bool { return time.Since(start) > 5*time.Millisecond })
	want := s.preload(5)
	var got stage.Log[int]
	s.start(collect(&got), consumer.WithStart(consumer.FromTime(start)))
	s.expectOnce(&got, want)
}

func TestMissingTopicIsAwaitedAndReadFromItsBeginning(t *testing.T) {
	s := newScene(t, 1)
	s.Topic = testbed.Name(t)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithStart(consumer.FromLast()))
	require.Equal(t, s.Topic, m.awaitEvent(consumer.EventTopicMissing).Topic)
	require.True(t, slices.ContainsFunc(m.Status().Topics, func(topic consumer.TopicStatus) bool {
		return topic.Topic == s.Topic && topic.State == consumer.StateTopicMissing
	}))
	s.CreateTopic(t, s.Topic, 2)
	s.expectOnce(&got, s.send(10))
}

func TestNewQueuesAreReadFromTheirBeginning(t *testing.T) {
	s := newScene(t, 1)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithStart(consumer.FromLast())).ready()
	s.CreateTopic(t, s.Topic, 4)
	s.expectOnce(&got, s.send(20))
	require.Len(t, m.queues(), 4)
}

func TestFiltersLeaveNoLag(t *testing.T) {
	// "Aa" and "BB" have one hash, so the broker cannot tell them apart.
	tags := []string{"Aa", "BB", "中", "other"}
	for name, test := range map[string]struct {
		filter rocketmq.Filter
		want   []int
	}{
		"tags": {rocketmq.Tags("Aa", "中"), []int{0, 2, 4, 6, 8, 10}},
		"sql":  {rocketmq.SQL("n BETWEEN 3 AND 8 AND TAGS <> 'BB'"), []int{3, 4, 6, 7, 8}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			s.send(12, func(n int, m *rocketmq.Message) {
				m.Tag, m.Properties = tags[n%4], map[string]string{"n": strconv.Itoa(n)}
			})
			s.send(1000, func(_ int, m *rocketmq.Message) { m.Tag = "other" })
			var got stage.Log[int]
			m := s.member(consumer.WithCommitInterval(20 * time.Millisecond))
			require.NoError(t, m.Subscribe(s.Topic, test.filter, collect(&got)))
			m.run()
			s.Until("the offset to pass what is filtered out", func() bool { return s.Stored() == 1012 })
			require.Equal(t, test.want, sorted(&got))
			require.Zero(t, m.Status().Lag())
		})
	}
}

func TestBatchHandler(t *testing.T) {
	s := newScene(t, 2)
	want := s.send(300)
	var got, sizes stage.Log[int]
	m := s.member(consumer.WithBatchSize(7))
	require.NoError(t, m.SubscribeBatch(s.Topic, rocketmq.All(), func(_ context.Context, batch []*rocketmq.Delivery) error {
		if slices.ContainsFunc(batch, func(d *rocketmq.Delivery) bool { return numberOf(d) == 150 && d.Attempt == 1 }) {
			return consumer.RetryAfter(time.Second, nil)
		}
		sizes.Add(len(batch))
		for _, d := range batch {
			assert.Equal(t, batch[0].Queue, d.Queue)
			got.Add(numberOf(d))
		}
		return nil
	}))
	m.run()
	s.expectOnce(&got, want)
	require.Equal(t, 7, slices.Max(sizes.All()))
}

func TestMiddlewareAndHooksWrapTheHandler(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	type key struct{}
	var trail stage.Log[string]
	s.ClientOptions = []rocketmq.Option{rocketmq.WithHooks(rocketmq.Hooks{
		BeforeHandle: func(ctx context.Context, _ *rocketmq.HandleInfo) context.Context {
			return context.WithValue(ctx, key{}, "hook")
		},
		AfterHandle: func(_ context.Context, info *rocketmq.HandleInfo, outcome rocketmq.HandleOutcome) {
			assert.NoError(t, outcome.Err)
			trail.Add("after " + info.Group)
		},
	})}
	named := func(name string) consumer.Middleware {
		return func(next consumer.Handler) consumer.Handler {
			return func(ctx context.Context, d *rocketmq.Delivery) error {
				trail.Add(name)
				return next(ctx, d)
			}
		}
	}
	s.start(func(ctx context.Context, _ *rocketmq.Delivery) error {
		trail.Add("handler under " + ctx.Value(key{}).(string))
		return nil
	}, consumer.WithMiddleware(named("outer"), named("middle")), consumer.WithMiddleware(named("inner")))
	s.Until("the call", func() bool { return trail.Len() == 5 })
	require.Equal(t, []string{"outer", "middle", "inner", "handler under hook", "after " + s.Group}, trail.All())
}

func TestSubscribePauseAndUnsubscribeWhileRunning(t *testing.T) {
	s := newScene(t, 2)
	other := sceneOn(t, s.Bed, 1)
	var got, gotOther stage.Log[int]
	var assignments stage.Log[consumer.Assignment]
	m := s.start(collect(&got), consumer.WithAssignmentHook(assignments.Add)).ready()
	require.NoError(t, m.Subscribe(other.Topic, rocketmq.All(), collect(&gotOther)))
	m.ready()
	require.Equal(t, []string{s.Topic, other.Topic}, []string{assignments.All()[0].Topic, assignments.All()[1].Topic})
	require.Len(t, assignments.All()[0].Queues, 2)

	require.NoError(t, m.Pause(s.Topic))
	want := s.send(10)
	s.Until("the paused topic to be buffered", func() bool { return m.queues()[0].Buffered+m.queues()[1].Buffered == 10 })
	s.expectOnce(&gotOther, other.send(10))
	require.Equal(t, consumer.StatePaused, m.queues()[0].State)
	require.Zero(t, got.Len())
	require.NoError(t, m.Resume())
	s.expectOnce(&got, want)

	require.NoError(t, m.Unsubscribe(s.Context(t), s.Topic))
	want = s.send(10)
	other.send(1)
	s.expectOnce(&gotOther, span(0, 11))
	var again stage.Log[int]
	require.NoError(t, m.Subscribe(s.Topic, rocketmq.All(), collect(&again)))
	s.expectOnce(&again, want)
	require.Equal(t, 10, got.Len())
}
