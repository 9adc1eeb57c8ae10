// Package pulling_test checks PullConsumer and Poller through their public API, on whichever broker testbed gives it.
package pulling_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// brief is how long a test waits for something that must not come.
const brief = 200 * time.Millisecond

func newPull(s *stage.Stage, options ...consumer.PullOption) *consumer.PullConsumer {
	pull, err := consumer.NewPull(s.NewClient(), s.Group, options...)
	require.NoError(s.T, err)
	return pull
}

func TestPullStatuses(t *testing.T) {
	s := stage.New(t, 1)
	pull, q := newPull(s), s.Queue(0)
	for _, tag := range []string{stage.Tag, stage.CollidingTag, "other", stage.Tag} {
		s.SendMessage(rocketmq.Message{Tag: tag, Body: []byte(tag)})
	}
	s.AwaitEnd(q, 4)

	for name, c := range map[string]struct {
		filter       rocketmq.Filter
		offset, next int64
		limit        int
		status       consumer.PullStatus
		bodies       []string
	}{
		"limited":       {rocketmq.All(), 1, 3, 2, consumer.PullFound, []string{stage.CollidingTag, "other"}},
		"by tag":        {rocketmq.Tags(stage.Tag), 0, 4, 32, consumer.PullFound, []string{stage.Tag, stage.Tag}},
		"by SQL":        {rocketmq.SQL("TAGS = 'other'"), 0, 4, 32, consumer.PullFound, []string{"other"}},
		"no match":      {rocketmq.Tags("absent"), 0, 4, 32, consumer.PullNoMatchedMessage, nil},
		"same hash":     {rocketmq.Tags(stage.CollidingTag), 3, 4, 32, consumer.PullNoMatchedMessage, nil},
		"at the end":    {rocketmq.All(), 4, 4, 32, consumer.PullNoNewMessage, nil},
		"beyond it all": {rocketmq.All(), 99, 0, 32, consumer.PullIllegalOffset, nil},
	} {
		got, err := pull.Pull(s.Context(t), q, c.filter, c.offset, c.limit)
		require.NoError(t, err, name)
		assert.Equal(t, c.status, got.Status, name)
		assert.ElementsMatch(t, c.bodies, stage.Bodies(got.Messages), name)
		assert.Equal(t, []int64{c.next, 0, 4}, []int64{got.NextOffset, got.MinOffset, got.MaxOffset}, name)
	}
}

func TestPullListsQueuesAndJoinsNoGroup(t *testing.T) {
	s := stage.New(t, 3)
	pull := newPull(s)
	queues, err := pull.Queues(s.Context(t), s.Topic)
	require.NoError(t, err)
	assert.Equal(t, []rocketmq.Queue{s.Queue(0), s.Queue(1), s.Queue(2)}, queues)
	_, err = pull.Pull(s.Context(t), queues[0], rocketmq.All(), 0, 1)
	require.NoError(t, err)
	assert.Equal(t, queues, subscribed(s).Assignment())

	_, err = pull.Queues(s.Context(t), testbed.Name(t))
	assert.ErrorIs(t, err, rocketmq.ErrTopicNotFound)
}

func TestPullBlockingEndsOnMessageLimitContextOrClose(t *testing.T) {
	s := stage.New(t, 1)
	pull, q := newPull(s), s.Queue(0)
	got, err := pull.PullBlocking(s.Context(t), q, rocketmq.All(), 0, 1, consumer.WaitAtMost(brief))
	require.NoError(t, err)
	assert.Equal(t, consumer.PullNoNewMessage, got.Status)

	short, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	_, err = pull.PullBlocking(short, q, rocketmq.All(), 0, 1)
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	ended := make(chan error)
	go func() {
		if got, err = pull.PullBlocking(s.Context(t), q, rocketmq.All(), 0, 1); err == nil {
			ended <- nil
			_, err = pull.PullBlocking(s.Context(t), q, rocketmq.All(), 1, 1)
		}
		ended <- err
	}()
	s.Send("late")
	require.NoError(t, <-ended)
	assert.Equal(t, []string{"late"}, stage.Bodies(got.Messages))
	require.NoError(t, pull.Close(s.Context(t)))
	assert.ErrorIs(t, <-ended, rocketmq.ErrClosed)
}

func TestOffsetsReachTheBrokerOnCommitAndClose(t *testing.T) {
	s := stage.New(t, 1)
	s.Group = testbed.Name(t) // 5.x refuses a commit for a group that does not exist yet.
	pull, q := newPull(s), s.Queue(0)
	s.SendTo(q, "a", "b", "c")
	s.AwaitEnd(q, 3)
	fetch := func(source consumer.OffsetSource) int64 {
		offset, found, err := pull.FetchOffset(s.Context(t), q, source)
		require.NoError(t, err)
		if !found {
			return -1
		}
		return offset
	}
	assert.EqualValues(t, -1, fetch(consumer.MemoryOnly))
	if s.Has(testbed.ExactStart) {
		assert.EqualValues(t, -1, fetch(consumer.MemoryThenStore))
	}

	require.NoError(t, pull.UpdateOffset(q, 2))
	require.NoError(t, pull.Commit(s.Context(t)))
	require.NoError(t, pull.UpdateOffset(q, 1))
	assert.EqualValues(t, 1, fetch(consumer.MemoryThenStore))
	assert.EqualValues(t, 2, fetch(consumer.StoreOnly))

	require.NoError(t, pull.Close(s.Context(t)))
	assert.ErrorIs(t, pull.UpdateOffset(q, 3), rocketmq.ErrClosed)
	pull = newPull(s)
	assert.EqualValues(t, 1, fetch(consumer.MemoryThenStore))
}

func TestOffsetAtGivesTheFirstMessageNotBefore(t *testing.T) { checkLookUps(t, stage.New(t, 1)) }

func checkLookUps(t *testing.T, s *stage.Stage) {
	pull, q := newPull(s), s.Queue(0)
	s.SendTo(q, stage.Names("early", 5)...)
	s.AwaitEnd(q, 5)
	gapFrom := time.Now()
	s.Until("a gap in time", func() bool { return time.Since(gapFrom) > 10*time.Millisecond })
	s.SendTo(q, stage.Names("late", 5)...)
	s.AwaitEnd(q, 10)
	all, err := pull.Pull(s.Context(t), q, rocketmq.All(), 0, 32)
	require.NoError(t, err)
	require.Len(t, all.Messages, 10)

	early, late := all.Messages[4].StoredAt, all.Messages[5].StoredAt
	for at, want := range map[time.Time]int64{
		early.Add(-time.Hour): 0, early.Add(2 * time.Millisecond): 5, late: 5, late.Add(time.Hour): 10,
	} {
		got, err := pull.OffsetAt(s.Context(t), q, at)
		require.NoError(t, err)
		assert.Equal(t, want, got, at.Sub(early))
	}
	first, err := pull.MinOffset(s.Context(t), q)
	require.NoError(t, err)
	assert.Zero(t, first)
}

func TestBadArgumentsAreRefusedWithTheirCause(t *testing.T) {
	s := stage.New(t, 1)
	pull, q := newPull(s), s.Queue(0)
	s.Send("would be served unfiltered")
	try := func(q rocketmq.Queue, filter rocketmq.Filter, offset int64, limit int) error {
		_, err := pull.Pull(s.Context(t), q, filter, offset, limit)
		return err
	}
	assert.ErrorContains(t, try(q, rocketmq.SQL("a = = 1"), 0, 1), "position")
	assert.ErrorContains(t, try(q, rocketmq.All(), -1, 1), "offset -1")
	assert.ErrorContains(t, try(q, rocketmq.All(), 0, 0), "0 messages")
	assert.ErrorContains(t, try(rocketmq.Queue{}, rocketmq.All(), 0, 1), "want a topic")
	assert.ErrorIs(t, try(rocketmq.Queue{Topic: s.Topic, Broker: "absent"}, rocketmq.All(), 0, 1), rocketmq.ErrQueueUnavailable)
	if err := try(q, rocketmq.SQL("a CONTAINS 'x'"), 0, 1); s.Has(testbed.SQLTextMatching) {
		assert.NoError(t, err)
	} else {
		assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
	}
}

func TestUndecodableRecordIsReportedAndThoseBehindItArrive(t *testing.T) {
	s := stage.New(t, 1)
	s.Send("before")
	s.SendUndecodable()
	s.Send("after")

	poller := subscribed(s)
	assert.Equal(t, []string{"before", "after"}, poll(s, poller, 2))
	assert.EqualValues(t, 1, s.AwaitEvent(consumer.EventUndecodable).Offset)
	assert.Equal(t, []int64{0}, s.DeadLetters(1).Undecodable)

	got, err := newPull(s).Pull(s.Context(t), s.Queue(0), rocketmq.All(), 0, 32)
	require.NoError(t, err)
	assert.Equal(t, []string{"before", "after"}, stage.Bodies(got.Messages))
	assert.Equal(t, []int64{1}, got.Undecodable)
}

func resetToStart(s *stage.Stage) {
	s.Operate(protocol.ReqResetOffsets, &protocol.ResetOffsetsRequest{
		Topic: s.Topic, Group: s.Group, Time: 1, Force: true, QueueID: protocol.Absent, Offset: protocol.Absent,
	})
}
