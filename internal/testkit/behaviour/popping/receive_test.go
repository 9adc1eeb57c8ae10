// Package popping_test checks PopConsumer through its public API, on whichever broker testbed gives it.
package popping_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
)

const (
	// lease is short enough to wait out, and long enough to renew on a busy machine.
	lease = 1500 * time.Millisecond
	brief = 200 * time.Millisecond
)

// newPop starts at the first message, unless options say otherwise.
func newPop(s *stage.Stage, options ...consumer.PopOption) *consumer.PopConsumer {
	pop, err := consumer.NewPop(s.NewClient(), s.Group, append([]consumer.PopOption{consumer.WithStart(consumer.FromFirst())}, options...)...)
	require.NoError(s.T, err)
	return pop
}

func receive(s *stage.Stage, pop *consumer.PopConsumer, n int) (all []*rocketmq.Delivery) {
	s.T.Helper()
	for ctx := s.Context(s.T); len(all) < n; {
		got, err := pop.Receive(ctx, s.Topic, rocketmq.All(), n-len(all))
		require.NoError(s.T, err, "after %v", stage.Bodies(all))
		all = append(all, got...)
	}
	return all
}

func receiveNothing(s *stage.Stage, pop *consumer.PopConsumer, wait time.Duration) {
	s.T.Helper()
	got, err := pop.Receive(s.Context(s.T), s.Topic, rocketmq.All(), 1, consumer.WaitAtMost(wait))
	require.NoError(s.T, err)
	require.Empty(s.T, stage.Bodies(got))
}

// nothingReturnsWithin leases one more message for that long. Brokers revive in
// order of deadline, so anything that was due earlier comes back before it.
func nothingReturnsWithin(s *stage.Stage, pop *consumer.PopConsumer, d time.Duration) {
	s.T.Helper()
	s.Send("marker")
	marker := receive(s, pop, 1)
	require.Equal(s.T, []string{"marker"}, stage.Bodies(marker))
	require.NoError(s.T, pop.Nack(s.Context(s.T), marker[0], d))
	require.Equal(s.T, []string{"marker"}, stage.Bodies(receive(s, pop, 1)))
	receiveNothing(s, pop, brief)
}

func TestOnlyUnacknowledgedMessagesReturn(t *testing.T) {
	s := stage.New(t, 2, testbed.Pop)
	s.InNamespace("ns", 2)
	s.Send(stage.Names("m", 10)...)
	pop := newPop(s, consumer.WithInvisibleTime(lease))
	var left *rocketmq.Delivery
	var bodies []string
	for len(bodies) < 10 {
		got, err := pop.Receive(s.Context(t), s.Topic, rocketmq.All(), 32)
		require.NoError(t, err)
		bodies = append(bodies, stage.Bodies(got)...)
		if left == nil {
			left, got = got[0], got[1:]
		}
		require.NoError(t, pop.Ack(s.Context(t), got...))
	}
	assert.ElementsMatch(t, stage.Names("m", 10), bodies)

	again := receive(s, pop, 1)[0]
	assert.Equal(t, []any{left.ID, s.Topic, 1, 2}, []any{again.ID, again.Topic, left.Attempt, again.Attempt})
	require.NoError(t, pop.Ack(s.Context(t), again))
	assert.ErrorIs(t, pop.Extend(s.Context(t), again, lease), consumer.ErrSettled)
	nothingReturnsWithin(s, pop, lease)
}

func TestAMessageNackedTheMomentItArrivesReturns(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	names := stage.Names("m", 100)
	s.Send(names...)
	// With equal times the old lease and the new one fall due together, where Apache can mistake one for the other.
	pop := newPop(s, consumer.WithInvisibleTime(lease))
	for returned := map[string]bool{}; len(returned) < len(names); {
		d := receive(s, pop, 1)[0]
		var err error
		if d.Attempt == 1 {
			err = pop.Nack(s.Context(t), d, lease)
		} else {
			returned[d.ID], err = true, pop.Ack(s.Context(t), d)
		}
		if !errors.Is(err, consumer.ErrLeaseExpired) {
			require.NoError(t, err)
		}
	}
}

func TestAckAfterTwoExtensionsUsesTheNewestReceipt(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), "acked at once", "extended")
	pop := newPop(s, consumer.WithInvisibleTime(lease))
	got := receive(s, pop, 2)
	require.NoError(t, pop.Ack(s.Context(t), got[0]))
	require.NoError(t, pop.Extend(s.Context(t), got[1], lease))
	require.NoError(t, pop.Extend(s.Context(t), got[1], lease))
	require.NoError(t, pop.Ack(s.Context(t), got[1]))
	nothingReturnsWithin(s, pop, lease)
}

func TestSettlingTooLateOrAStrangersMessageIsAnError(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.Send("slow")
	pop := newPop(s, consumer.WithInvisibleTime(brief))
	first := receive(s, pop, 1)[0]
	assert.Equal(t, first.ID, receive(s, pop, 1)[0].ID)
	assert.ErrorIs(t, pop.Extend(s.Context(t), first, lease), consumer.ErrLeaseExpired)
	assert.ErrorIs(t, pop.Ack(s.Context(t), first), consumer.ErrLeaseExpired)

	assert.ErrorIs(t, pop.Ack(s.Context(t), &rocketmq.Delivery{}), consumer.ErrNotLeased)
	assert.ErrorIs(t, pop.Nack(s.Context(t), nil, 0), consumer.ErrNotLeased)
	assert.ErrorIs(t, newPop(s).Ack(s.Context(t), first), consumer.ErrNotLeased)
	assert.ErrorContains(t, pop.Nack(s.Context(t), first, -time.Second), "Nack(-1s)")
	_, err := pop.Receive(s.Context(t), s.Topic, rocketmq.Tags("other"), 1)
	assert.ErrorIs(t, err, consumer.ErrAlreadySubscribed)
	_, err = consumer.NewPop(s.NewClient(), s.Group, consumer.WithInvisibleTime(0))
	assert.ErrorContains(t, err, "WithInvisibleTime")

	_ = pop.Close(s.Context(t)) // A pop in flight may have brought the message once more.
	assert.ErrorIs(t, pop.Ack(s.Context(t), first), rocketmq.ErrClosed)
}

func TestNackPastTheLimitDeadLettersTheMessageIntact(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	sent := rocketmq.Message{Tag: "t", Keys: []string{"k"}, Properties: map[string]string{"p": "v"}, Body: []byte("poison")}
	id := s.SendMessage(sent).ID
	pop := newPop(s, consumer.WithMaxRetries(1))
	for attempt := 1; attempt <= 2; attempt++ {
		d := receive(s, pop, 1)[0]
		require.Equal(t, attempt, d.Attempt)
		require.NoError(t, pop.Nack(s.Context(t), d, 0))
	}
	s.Send("refused at once")
	require.NoError(t, pop.DeadLetter(s.Context(t), receive(s, pop, 1)[0], errors.New("malformed")))

	dead := s.DeadLetters(2).Messages
	require.Equal(t, []string{"poison", "refused at once"}, stage.Bodies(dead))
	sent.Topic = dead[0].Topic
	assert.Equal(t, sent, dead[0].Message)
	assert.Equal(t, id, dead[0].ID)
	for _, d := range dead {
		assert.Equal(t, s.Topic, d.SystemProperty("RETRY_TOPIC"))
	}
}

func TestMessageWhoseLeasesKeepRunningOutIsDeadLettered(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.Send("crashes its consumer")
	pop := newPop(s, consumer.WithMaxRetries(0), consumer.WithInvisibleTime(lease))
	receive(s, pop, 1)
	s.Until("the dead letter", func() bool {
		receiveNothing(s, pop, brief)
		return slices.ContainsFunc(s.Events.All(), func(e rocketmq.Event) bool { return e.Kind == consumer.EventDeadLettered })
	})
	assert.Equal(t, []string{"crashes its consumer"}, stage.Bodies(s.DeadLetters(1).Messages))
}

func TestPopFilters(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	for _, tag := range []string{stage.CollidingTag, "other", stage.Tag} {
		s.SendMessage(rocketmq.Message{Tag: tag, Body: []byte(tag)})
	}
	for filter, want := range map[rocketmq.Filter]string{rocketmq.Tags(stage.Tag): stage.Tag, rocketmq.SQL("TAGS = 'other'"): "other"} {
		s.Group = s.Bed.Group(t)
		got, err := newPop(s).Receive(s.Context(t), s.Topic, filter, 32)
		require.NoError(t, err)
		assert.Equal(t, []string{want}, stage.Bodies(got))
	}
	_, err := newPop(s).Receive(s.Context(t), s.Topic, rocketmq.SQL("a = = 1"), 1)
	assert.ErrorContains(t, err, "position")
}

func TestHigherPrioritiesComeFirst(t *testing.T) {
	t.Parallel()
	bed := testbed.Get(t)
	bed.Require(t, testbed.Pop, testbed.Priority)
	s := stage.On(t, bed, 4, "message.type=PRIORITY")
	for _, priority := range []int{1, rocketmq.PriorityLowest, 3, 2} {
		s.SendMessage(rocketmq.Message{Priority: priority, Body: []byte("job")})
	}
	s.AwaitEnd(s.Queue(2), 1)
	pop := newPop(s)
	for _, want := range []int{3, 2, 1, rocketmq.PriorityLowest} {
		assert.Equal(t, want, receive(s, pop, 1)[0].Priority)
	}
}

func TestOrderedReceiveOpensAQueueOnlyAfterItsAcks(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), "a", "b")
	pop := newPop(s, consumer.WithOrdered())
	a := receive(s, pop, 1)[0]
	receiveNothing(s, pop, brief)
	require.NoError(t, pop.Nack(s.Context(t), a, 0))

	a = receive(s, pop, 1)[0]
	assert.Equal(t, []any{"a", 2}, []any{string(a.Body), a.Attempt})
	require.NoError(t, pop.Extend(s.Context(t), a, time.Minute))
	require.NoError(t, pop.Ack(s.Context(t), a))
	assert.Equal(t, []string{"b"}, stage.Bodies(receive(s, pop, 1)))
}

func TestPopThatOutlivesItsReceiveSwallowsNothing(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	idle, closed := newPop(s, consumer.WithInvisibleTime(time.Hour)), newPop(s, consumer.WithInvisibleTime(time.Hour))
	for _, pop := range []*consumer.PopConsumer{closed, idle} {
		receiveNothing(s, pop, brief)
		require.NoError(t, pop.WaitReady(s.Context(t)))
		receiveNothing(s, pop, brief)
	}
	require.NoError(t, closed.Close(s.Context(t)))
	s.Send("wanted")
	got := receive(s, newPop(s), 1)[0]
	assert.Equal(t, []any{"wanted", 1}, []any{string(got.Body), got.Attempt})
}

func TestUndecodablePopIsReportedAndDeadLettered(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendUndecodable()
	s.Send("after")
	assert.Equal(t, []string{"after"}, stage.Bodies(receive(s, newPop(s), 1)))
	assert.Equal(t, s.Queue(0), s.AwaitEvent(consumer.EventUndecodable).Queue)
	assert.Equal(t, []int64{0}, s.DeadLetters(1).Undecodable)
}

func TestPopOnAnOldBrokerSaysThatItIsUnsupported(t *testing.T) {
	s := stage.New(t, 1)
	s.RequireLack(t, testbed.Pop)
	_, err := newPop(s).Receive(s.Context(t), s.Topic, rocketmq.All(), 1)
	assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
	assert.ErrorContains(t, err, "V4_9")

	pop := newPop(s)
	require.NoError(t, pop.Subscribe(s.Topic, rocketmq.All(), collect(new(stage.Log[string]))))
	assert.ErrorIs(t, pop.Run(s.Context(t)), rocketmq.ErrUnsupported)
}

func TestStatusCountsWhatReceiveHandedOutUntilItIsSettled(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), "ack", "nack", "extended", "dropped")
	pop := newPop(s, consumer.WithInvisibleTime(2*lease))
	got := receive(s, pop, 4)
	require.NoError(t, pop.Extend(s.Context(t), got[2], time.Minute))
	held := func() [2]int {
		q := pop.Status().Queues[0]
		return [2]int{q.Buffered, q.BufferedBytes}
	}
	assert.Equal(t, [2]int{4, 22}, held())
	require.NoError(t, errors.Join(pop.Ack(s.Context(t), got[0]), pop.Nack(s.Context(t), got[1], time.Minute)))
	assert.Equal(t, [2]int{2, 15}, held())
	s.Until("a lease to run out", func() bool { return held() == [2]int{1, 8} })
}

func TestLongPopGivesBackWhatInflatesBeyondItsLimit(t *testing.T) {
	testbed.Long(t)
	const count, size = 12, 15 << 20
	s := stage.Faulty(t, 1)
	s.SendCompressible(count, size)
	pop := newPop(s)
	for left := count + 1; left > 0; {
		got, err := pop.Receive(s.Context(t), s.Topic, rocketmq.All(), 32)
		require.NoError(t, err)
		require.LessOrEqual(t, (len(got)-1)*size, 128<<20)
		require.NoError(t, pop.Ack(s.Context(t), got...))
		left -= len(got)
	}
	assert.Empty(t, s.Cluster.DeadLetters(s.Group))
}

func TestDeadLettersCanBePoppedThoughTheirAttemptsAreUsedUp(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.Send("dead")
	failing := newPop(s)
	require.NoError(t, failing.DeadLetter(s.Context(t), receive(s, failing, 1)[0], nil))

	s.Topic, s.Group = "%DLQ%"+s.Group, s.Bed.Group(t)
	assert.Equal(t, []string{"dead"}, stage.Bodies(receive(s, newPop(s, consumer.WithMaxRetries(0)), 1)))
}

func TestNamesThatOverflowTheRetryTopicAreRefused(t *testing.T) {
	s := stage.New(t, 1)
	pop, err := consumer.NewPop(s.NewClient(), strings.Repeat("g", 200))
	require.NoError(t, err)
	assert.ErrorContains(t, pop.Subscribe(strings.Repeat("t", 100), rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { return nil }), "retry topic of 308 bytes")
}

func TestAReceiveThatEndsAtOnceStillFixesTheStart(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	pop := newPop(s, consumer.WithStart(consumer.FromLast()))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := pop.Receive(ended, s.Topic, rocketmq.All(), 1)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, pop.WaitReady(s.Context(t)))
	s.Send("after")
	assert.Equal(t, []string{"after"}, stage.Bodies(receive(s, pop, 1)))
}
