package pulling_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// newPoller starts at the first message and commits often, unless options say otherwise.
func newPoller(s *stage.Stage, options ...consumer.PollerOption) *consumer.Poller {
	defaults := []consumer.PollerOption{consumer.WithStart(consumer.FromFirst()), consumer.WithCommitInterval(20 * time.Millisecond)}
	poller, err := consumer.NewPoller(s.NewClient(), s.Group, append(defaults, options...)...)
	require.NoError(s.T, err)
	return poller
}

func subscribed(s *stage.Stage, options ...consumer.PollerOption) *consumer.Poller {
	s.T.Helper()
	poller := newPoller(s, options...)
	require.NoError(s.T, poller.Subscribe(s.Topic, rocketmq.All()))
	require.NoError(s.T, poller.WaitReady(s.Context(s.T)))
	return poller
}

// poll returns the next n bodies. The last of them is left unfinished.
func poll(s *stage.Stage, poller *consumer.Poller, n int) (bodies []string) {
	s.T.Helper()
	for ctx := s.Context(s.T); len(bodies) < n; {
		got, err := poller.Poll(ctx, n-len(bodies))
		require.NoError(s.T, err, "after %v; %v", bodies, poller.Status().Queues)
		bodies = append(bodies, stage.Bodies(got)...)
	}
	return bodies
}

func pollNothing(s *stage.Stage, poller *consumer.Poller) {
	s.T.Helper()
	got, err := poller.Poll(s.Context(s.T), 1, consumer.WaitAtMost(brief))
	require.NoError(s.T, err)
	require.Empty(s.T, stage.Bodies(got))
}

func TestAutomaticCommitNeverPassesTheLastPoll(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "a", "b", "c", "d")
	first := subscribed(s)
	assert.Equal(t, []string{"a", "b"}, poll(s, first, 2))
	assert.Equal(t, []string{"c"}, poll(s, first, 1))
	s.Until("the commit of a and b", func() bool { return s.Stored() == 2 })
	require.NoError(t, first.Close(s.Context(t)))
	_, err := first.Poll(s.Context(t), 1)
	assert.ErrorIs(t, err, rocketmq.ErrClosed)

	second := subscribed(s, consumer.WithStart(consumer.FromLast()), consumer.WithCommitInterval(time.Hour))
	assert.Equal(t, []string{"c", "d"}, poll(s, second, 2), "a stored offset wins")
	pollNothing(s, second)
	require.NoError(t, second.Close(s.Context(t)))
	assert.Equal(t, 4, s.Stored())
}

func TestManualCommit(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "a", "b", "c", "d")
	poller := subscribed(s, consumer.WithManualCommit())
	poll(s, poller, 3)
	require.NoError(t, poller.Commit(s.Context(t)))
	assert.Equal(t, 3, s.Stored())
	require.NoError(t, poller.CommitOffsets(s.Context(t), map[rocketmq.Queue]int64{s.Queue(0): 1}))
	assert.ErrorIs(t, poller.CommitOffsets(s.Context(t), map[rocketmq.Queue]int64{s.Queue(9): 1}), consumer.ErrNotAssigned)

	assert.Equal(t, []string{"d"}, poll(s, poller, 1))
	pollNothing(s, poller)
	require.NoError(t, poller.Close(s.Context(t)))
	assert.Equal(t, 1, s.Stored())
}

func TestIteratorFinishesAMessageByGoingOn(t *testing.T) {
	s := stage.New(t, 1)
	s.InNamespace("ns", 1)
	s.SendTo(s.Queue(0), "a", "b", "c")
	poller := subscribed(s)
	for d, err := range poller.Messages(s.Context(t)) {
		require.NoError(t, err)
		assert.Equal(t, s.Topic, d.Topic)
		assert.Equal(t, s.Queue(0), d.Queue)
		if string(d.Body) == "b" {
			break
		}
	}
	require.NoError(t, poller.Close(s.Context(t)))
	assert.EqualValues(t, 1, s.Committed(t, "ns%"+s.Group, "ns%"+s.Topic))
}

func TestStartAtLastSkipsHistoryAndIsStoredAtOnce(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), stage.Names("old", 100)...)
	s.AwaitEnd(s.Queue(0), 100)
	poller := subscribed(s, consumer.WithStart(consumer.FromLast()), consumer.WithManualCommit())
	s.Send("new")
	if !s.Has(testbed.ExactStart) {
		s.AwaitEvent(consumer.EventStartUncertain)
		assert.Equal(t, append(stage.Names("old", 100), "new"), poll(s, poller, 101))
		return
	}
	assert.Equal(t, []string{"new"}, poll(s, poller, 1))
	assert.Equal(t, 100, s.Stored())
}

func TestAssignSeekAndPause(t *testing.T) {
	s := stage.New(t, 2)
	s.Group = testbed.Name(t)
	a, b := s.Queue(0), s.Queue(1)
	s.SendTo(a, "a0", "a1", "a2")
	s.SendTo(b, "b0")
	poller := newPoller(s)
	_, err := poller.Poll(s.Context(t), 1)
	require.ErrorIs(t, err, consumer.ErrNotSubscribed)
	require.NoError(t, poller.Assign(rocketmq.All(), a, b))
	assert.ErrorContains(t, poller.Subscribe(s.Topic, rocketmq.All()), "not both")
	assert.ErrorIs(t, poller.Assign(rocketmq.Tags("x"), a), consumer.ErrAlreadySubscribed)
	assert.ErrorIs(t, poller.Seek(s.Queue(2), 0), consumer.ErrNotAssigned)

	require.NoError(t, poller.Pause(b))
	require.NoError(t, poller.Seek(a, 1))
	assert.Equal(t, []string{"a1", "a2"}, poll(s, poller, 2))
	pollNothing(s, poller)
	assert.Equal(t, b, s.AwaitState(poller.Status, consumer.StatePaused).Queue)

	require.NoError(t, poller.SeekTo(s.Context(t), a, consumer.FromFirst()))
	assert.Equal(t, []string{"a0"}, poll(s, poller, 1))
	require.NoError(t, poller.Unassign(a))
	require.NoError(t, poller.Resume(b))
	assert.Equal(t, []string{"b0"}, poll(s, poller, 1))
	assert.Equal(t, []rocketmq.Queue{b}, poller.Assignment())

	require.NoError(t, poller.Assign(rocketmq.All(), a))
	assert.Equal(t, []string{"a1", "a2"}, poll(s, poller, 2), "it goes on from its last commit")
}

func TestHooksWaitForTheApplicationAndHandQueuesOver(t *testing.T) {
	s := stage.New(t, 2)
	var (
		calls stage.Log[string]
		first *consumer.Poller
	)
	first = newPoller(s, consumer.WithManualCommit(),
		consumer.WithOnAssign(func(_ context.Context, queues []rocketmq.Queue) {
			for _, q := range queues {
				calls.Add("assign")
				assert.NoError(t, first.Seek(q, 1))
			}
		}),
		consumer.WithOnRevoke(func(ctx context.Context, queues []rocketmq.Queue) {
			assert.Len(t, queues, 1)
			assert.NoError(t, first.Commit(ctx))
			calls.Add("revoke")
		}))
	s.SendTo(s.Queue(0), "skipped", "a")
	s.SendTo(s.Queue(1), "skipped", "b")
	require.NoError(t, first.Subscribe(s.Topic, rocketmq.All()))
	assert.ElementsMatch(t, []string{"a", "b"}, poll(s, first, 2))

	second := subscribed(s, consumer.WithManualCommit(), consumer.WithDrainTimeout(time.Millisecond))
	s.AwaitState(first.Status, consumer.StateReleasing)
	assert.Equal(t, []string{"assign", "assign"}, calls.All(), "the application still holds messages")
	pollNothing(s, first)
	s.Until("the revoke hook", func() bool { return calls.Len() == 3 })
	assert.Equal(t, 4, s.Stored())
	assert.ElementsMatch(t, []rocketmq.Queue{s.Queue(0), s.Queue(1)}, append(first.Assignment(), second.Assignment()...))

	require.NoError(t, first.Close(s.Context(t)))
	assert.Equal(t, []string{"assign", "assign", "revoke", "revoke"}, calls.All())
	s.Until("the survivor has both queues", func() bool { return len(second.Assignment()) == 2 })
}

func TestLateCommitOfALostQueueDoesNotRewindItsNewOwner(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "a", "b", "c")
	s.ClientOptions = []rocketmq.Option{rocketmq.WithClientID("z" + s.Group)}
	slow := subscribed(s)
	poll(s, slow, 1)

	s.ClientOptions = []rocketmq.Option{rocketmq.WithClientID("a" + s.Group)}
	quick := subscribed(s, consumer.WithDrainTimeout(time.Millisecond))
	assert.Equal(t, []string{"a", "b", "c"}, poll(s, quick, 3))
	require.NoError(t, quick.Commit(s.Context(t)))
	s.AwaitState(slow.Status, consumer.StateReleasing)
	require.NoError(t, slow.Commit(s.Context(t)))
	assert.Equal(t, 3, s.Stored())
}

func TestUnsubscribeCommitsAndStopsTheTopic(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "a", "b")
	poller := subscribed(s, consumer.WithCommitInterval(time.Hour))
	poll(s, poller, 1)
	require.NoError(t, poller.Unsubscribe(s.Topic))
	pollNothing(s, poller)
	s.Until("the last commit", func() bool { return s.Stored() == 1 })
	require.NoError(t, poller.Subscribe(s.Topic, rocketmq.All()))
	assert.Equal(t, []string{"b"}, poll(s, poller, 1))
}

func TestMissingTopicIsWaitedForAndReadFromItsBeginning(t *testing.T) {
	s := stage.New(t, 1)
	s.Topic = testbed.Name(t)
	poller := newPoller(s, consumer.WithStart(consumer.FromLast()))
	require.NoError(t, poller.Subscribe(s.Topic, rocketmq.All()))
	s.AwaitEvent(consumer.EventTopicMissing)
	short, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err := poller.Poll(short, 1)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, rocketmq.ErrTopicNotFound)

	s.CreateTopic(t, s.Topic, 1)
	s.Send("first")
	assert.Equal(t, []string{"first"}, poll(s, poller, 1))
}

func TestLagReachesZeroWhenTheFilterPassesNothing(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), stage.Names("untagged", 50)...)
	poller := newPoller(s)
	assert.ErrorContains(t, poller.Subscribe(s.Topic, rocketmq.SQL("a = = 1")), "position")
	require.NoError(t, poller.Subscribe(s.Topic, rocketmq.Tags("wanted")))
	s.Until("the commit", func() bool { return s.Stored() == 50 })
	assert.Zero(t, poller.Status().Lag())
}

func TestDifferentFiltersInOneGroupAreReported(t *testing.T) {
	s := stage.New(t, 2)
	for _, tag := range []string{"paid", "shipped"} {
		poller := newPoller(s)
		require.NoError(t, poller.Subscribe(s.Topic, rocketmq.Tags(tag)))
		require.NoError(t, poller.WaitReady(s.Context(t)))
	}
	conflict := s.AwaitEvent(consumer.EventSubscriptionConflict).Err
	assert.ErrorContains(t, conflict, "paid")
	assert.ErrorContains(t, conflict, "shipped")
}

func TestPollerObeysAnOffsetReset(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "a", "b")
	poller := subscribed(s, consumer.WithManualCommit())
	poll(s, poller, 2)
	require.NoError(t, poller.Commit(s.Context(t)))
	resetToStart(s)
	s.Send("c") // wakes the parked pull, which hears of no reset
	s.AwaitEvent(consumer.EventOffsetMoved)
	assert.Equal(t, []string{"a", "b", "c"}, poll(s, poller, 3))
	s.Until("the commit of the reset", func() bool { return s.Stored() == 0 })
}

func TestPollerThatIsNotPolledSaysSoWithinItsLimits(t *testing.T) {
	s := stage.New(t, 2)
	const size, limit = 1000, 40_000
	for id := range 2 {
		s.SendTo(s.Queue(id), slices.Repeat([]string{strings.Repeat("x", size)}, 100)...)
		s.AwaitEnd(s.Queue(id), 100)
	}
	poller := subscribed(s, consumer.WithBufferBytes(limit), consumer.WithStallThreshold(100*time.Millisecond))
	s.Until("a stall with its reason", func() bool {
		return slices.ContainsFunc(s.Events.All(), func(e rocketmq.Event) bool {
			return e.Kind == consumer.EventStalled && strings.Contains(e.Detail, string(consumer.StateNotPolled))
		})
	})
	s.Until("the lag", func() bool { return poller.Status().Lag() == 200 })
	status := poller.Status()
	assert.LessOrEqual(t, status.Queues[0].BufferedBytes+status.Queues[1].BufferedBytes, limit)

	info := s.RunningInfo(status.Member)
	assert.EqualValues(t, protocol.ConsumeTypePull, info.Properties[protocol.InfoConsumeType])
	assert.Len(t, info.Queues, 2)
	assert.Positive(t, info.Status[s.Topic].PullTPS)
	assert.Contains(t, info.Stacks, "(*Queue).pullLoop")
	assert.Len(t, poll(s, poller, 200), 200)
}

func BenchmarkPoller(b *testing.B) {
	s := stage.On(b, testbed.Get(b), 8)
	s.Backlog(b.N, 8)
	b.ReportAllocs()
	b.ResetTimer()
	left := b.N
	for _, err := range subscribed(s).Messages(b.Context()) {
		if err != nil {
			b.Fatal(err)
		}
		if left--; left == 0 {
			break
		}
	}
}

func TestBroadcastingPollersKeepTheirOwnOffsetsInFiles(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "a", "b")
	dir := t.TempDir()
	open := func(name string) *consumer.Poller {
		return subscribed(s, consumer.WithBroadcast(), consumer.WithOffsetStore(consumer.NewFileOffsetStore(filepath.Join(dir, name))))
	}
	one, other := open("one.json"), open("other.json")
	assert.Equal(t, []string{"a", "b"}, poll(s, other, 2))
	assert.Equal(t, []string{"a"}, poll(s, one, 1))
	require.NoError(t, one.Commit(s.Context(t)))
	require.NoError(t, one.Close(s.Context(t)))

	again := open("one.json")
	assert.Equal(t, []string{"b"}, poll(s, again, 1))
	require.NoError(t, again.Close(s.Context(t)))
	require.NoError(t, other.Close(s.Context(t)))
}

func TestSeekBeyondTheEndGoesToTheEnd(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "old")
	s.AwaitEnd(s.Queue(0), 1)
	poller, err := consumer.NewPoller(s.NewClient(), s.Group)
	require.NoError(t, err)
	require.NoError(t, poller.Assign(rocketmq.All(), s.Queue(0)))
	require.NoError(t, poller.Seek(s.Queue(0), 99))
	assert.EqualValues(t, 1, s.AwaitEvent(consumer.EventOffsetMoved).Offset)
}

// Closing the poller ends the hook's context, and the producers are closed after that.
func TestAHookThatClosesTheClientLetsItsProducersFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
		client, sent, closed := cluster.Client(), make(chan error, 1), make(chan error, 1)
		sender, err := producer.New(client)
		require.NoError(t, err)
		cluster.On(rmqtest.Send).Delay(time.Second)
		poller, err := consumer.NewPoller(client, "billing", consumer.WithOnAssign(func(ctx context.Context, _ []rocketmq.Queue) {
			assert.NoError(t, sender.SendAsync(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("last")}, func(_ producer.Result, err error) { sent <- err }))
			closed <- client.Close(ctx)
		}), consumer.WithOnRevoke(func(ctx context.Context, _ []rocketmq.Queue) { assert.NoError(t, client.Close(ctx)) }))
		require.NoError(t, err)
		require.NoError(t, poller.Subscribe("orders", rocketmq.All()))
		require.NoError(t, <-sent)
		require.NoError(t, <-closed)
	})
}
