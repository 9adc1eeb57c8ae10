package popping_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

type running struct {
	*consumer.PopConsumer
	stop func() error // returns what Run did
}

func listen(s *stage.Stage, handler consumer.Handler, options ...consumer.PopOption) running {
	pop := newPop(s, options...)
	require.NoError(s.T, pop.Subscribe(s.Topic, rocketmq.All(), handler))
	return run(s, pop)
}

func run(s *stage.Stage, pop *consumer.PopConsumer) running {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- pop.Run(ctx) }()
	r := running{pop, sync.OnceValue(func() error { cancel(); return <-result })}
	s.T.Cleanup(func() { _ = r.stop() }) // Tests that care have looked.
	return r
}

func collect(got *stage.Log[string]) consumer.Handler {
	return func(_ context.Context, d *rocketmq.Delivery) error {
		got.Add(string(d.Body))
		return nil
	}
}

func attemptOf(d *rocketmq.Delivery) string { return fmt.Sprintf("%s#%d", d.Body, d.Attempt) }

func awaitCount[T any](s *stage.Stage, log *stage.Log[T], n int) []T {
	s.T.Helper()
	if !s.Await(func() bool { return log.Len() >= n }) {
		s.T.Fatalf("want %d calls, got %v", n, log.All())
	}
	return log.All()
}

// holding notes each message and keeps it until release is called or its context ends.
func holding(s *stage.Stage, got *stage.Log[string]) (handler consumer.Handler, release func()) {
	released, release := context.WithCancel(s.T.Context())
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		got.Add(attemptOf(d))
		select {
		case <-released.Done():
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}, release
}

func noDelay() consumer.PopOption {
	return consumer.WithRetryDelay(func(int) time.Duration { return 0 })
}

func TestListenerHandlesABacklogOnce(t *testing.T) {
	s := stage.New(t, 4, testbed.Pop)
	var want []string
	for id := range 4 {
		bodies := stage.Names(fmt.Sprint("q", id, "-"), 500)
		s.SendTo(s.Queue(id), bodies...)
		want = append(want, bodies...)
	}
	var got stage.Log[string]
	pop := listen(s, collect(&got))
	assert.ElementsMatch(t, want, awaitCount(s, &got, len(want)))
	require.NoError(t, pop.stop())
	assert.ErrorIs(t, pop.Run(s.Context(t)), consumer.ErrAlreadyRun)
}

func TestListenerStartsAtLastExactly(t *testing.T) {
	s := stage.New(t, 2, testbed.Pop)
	s.SendTo(s.Queue(0), stage.Names("old", 100)...)
	s.AwaitEnd(s.Queue(0), 100)
	var (
		got   stage.Log[string]
		ready stage.Log[consumer.Assignment]
	)
	pop := listen(s, collect(&got), consumer.WithStart(consumer.FromLast()), consumer.WithAssignmentHook(ready.Add))
	require.NoError(t, pop.WaitReady(s.Context(t)))
	assert.Len(t, awaitCount(s, &ready, 1)[0].Queues, 2)
	s.SendTo(s.Queue(0), "new")
	assert.Equal(t, []string{"new"}, awaitCount(s, &got, 1))
}

func TestFailuresPanicsAndTimeoutsAreRetriedThenDeadLettered(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), "error", "panic", "timeout", "always", "hopeless", "later")
	var got stage.Log[string]
	listen(s, func(ctx context.Context, d *rocketmq.Delivery) error {
		got.Add(attemptOf(d))
		switch attemptOf(d) {
		case "error#1", "always#1", "always#2":
			return errors.New("failed")
		case "panic#1":
			panic("boom")
		case "timeout#1":
			<-ctx.Done()
			return ctx.Err()
		case "hopeless#1":
			return consumer.DeadLetter(nil)
		case "later#1":
			return consumer.RetryAfter(time.Hour, nil)
		}
		return nil
	}, noDelay(), consumer.WithMaxRetries(1), consumer.WithHandlerTimeout(500*time.Millisecond))

	assert.ElementsMatch(t, strings.Fields("error#1 error#2 panic#1 panic#2 timeout#1 timeout#2 always#1 always#2 hopeless#1 later#1"), awaitCount(s, &got, 10))
	assert.ElementsMatch(t, []string{"always", "hopeless"}, stage.Bodies(s.DeadLetters(2).Messages))
	assert.Contains(t, s.AwaitEvent(consumer.EventHandlerPanicked).Detail, "listener_test.go")
	s.AwaitEvent(consumer.EventHandlerTimedOut)
}

func TestADeadLetterIsTheMessageAsStored(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.Send("intact")
	listen(s, func(_ context.Context, d *rocketmq.Delivery) error {
		clear(d.Body)
		return errors.New("failed")
	}, noDelay(), consumer.WithMaxRetries(1))
	letter := s.DeadLetters(1).Messages[0]
	assert.Equal(t, "intact#3", attemptOf(letter))
	assert.Equal(t, s.Topic, letter.SystemProperty(protocol.PropRetryTopic))
}

func TestLeaseIsRenewedWhileItsHandlerRunsAndStatusNamesIt(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.Send("long")
	var got stage.Log[string]
	handler, release := holding(s, &got)
	pop := listen(s, handler, consumer.WithInvisibleTime(lease), consumer.WithWorkers(1), consumer.WithStallThreshold(brief))
	awaitCount(s, &got, 1)
	other := newPop(s)
	nothingReturnsWithin(s, other, lease+brief)

	blocked := s.AwaitState(pop.Status, consumer.StateBlocked)
	require.NotNil(t, blocked.Blocker)
	assert.Equal(t, "ConsumeMessageThread_"+s.Group+"_1", blocked.Blocker.Name)
	s.AwaitEvent(consumer.EventStalled)
	info := s.RunningInfo(pop.Status().Member)
	assert.EqualValues(t, protocol.ConsumeTypePop, info.Properties[protocol.InfoConsumeType])
	assert.EqualValues(t, 1, info.PopQueues[protocol.Queue{Topic: s.Topic, BrokerName: "broker-a", ID: -1}].Unacknowledged)
	assert.Contains(t, info.Stacks, "popping_test.holding")

	release()
	require.NoError(t, pop.stop())
	assert.Equal(t, []string{"long#1"}, got.All())
}

func TestMoreMembersThanQueuesAllGetWork(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), stage.Names("job", 30)...)
	var got [3]stage.Log[string]
	for i := range got {
		handler, _ := holding(s, &got[i])
		listen(s, handler, consumer.WithWorkers(2))
	}
	var all []string
	for i := range got {
		all = append(all, awaitCount(s, &got[i], 2)...)
	}
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), 6)
}

func TestStoppingFinishesRunningHandlersAndHandsBackTheRest(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), "a", "b", "c")
	var got stage.Log[string]
	handler, release := holding(s, &got)
	// The rate limit keeps b and c waiting, popped but not begun.
	pop := listen(s, handler, consumer.WithInvisibleTime(time.Hour), consumer.WithRateLimit(0.001))
	awaitCount(s, &got, 1)
	stopped := make(chan error)
	go func() { stopped <- pop.stop() }()

	rest := receive(s, newPop(s), 2)
	assert.ElementsMatch(t, []string{"b#1", "c#1"}, []string{attemptOf(rest[0]), attemptOf(rest[1])})
	release()
	require.NoError(t, <-stopped)
	assert.Equal(t, []string{"a#1"}, got.All())
}

func TestDrainTimeoutIsAnErrorAndLosesNothing(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.Send("stuck")
	var got stage.Log[string]
	handler, _ := holding(s, &got)
	pop := listen(s, handler, consumer.WithInvisibleTime(time.Hour), consumer.WithDrainTimeout(10*time.Millisecond))
	awaitCount(s, &got, 1)
	assert.ErrorIs(t, pop.stop(), consumer.ErrDrainTimeout)
	assert.Equal(t, []string{"stuck"}, stage.Bodies(receive(s, newPop(s), 1)))
}

func TestOrderedListenerRetriesInPlaceAndHoldsUpNoOtherQueue(t *testing.T) {
	s := stage.New(t, 2, testbed.Pop)
	s.SendTo(s.Queue(0), "A", "B", "hopeless", "C")
	s.SendTo(s.Queue(1), append([]string{"waits"}, stage.Names("behind", 40)...)...)
	var got stage.Log[string]
	pop := listen(s, func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Queue.ID == 1 {
			assert.Equal(t, "waits", string(d.Body))
			return consumer.RetryAfter(time.Hour, nil)
		}
		got.Add(attemptOf(d))
		switch attemptOf(d) {
		case "A#1":
			return errors.New("failed")
		case "A#2":
			panic("boom")
		case "hopeless#1":
			return consumer.DeadLetter(nil)
		}
		return nil
	}, consumer.WithOrdered(), noDelay(), consumer.WithWorkers(1), consumer.WithStallThreshold(brief))

	assert.Equal(t, strings.Fields("A#1 A#2 A#3 B#1 hopeless#1 C#1"), awaitCount(s, &got, 6))
	assert.Equal(t, []string{"hopeless"}, stage.Bodies(s.DeadLetters(1).Messages))
	s.AwaitState(pop.Status, consumer.StateRetrying)
	require.NoError(t, pop.stop())
	assert.Equal(t, []string{"waits"}, stage.Bodies(receive(s, newPop(s, consumer.WithOrdered()), 1)))
}

func TestOrderedMembersKeepEachQueuesOrder(t *testing.T) {
	s := stage.New(t, 3, testbed.Pop)
	var got [3]stage.Log[string]
	for range 2 {
		listen(s, func(ctx context.Context, d *rocketmq.Delivery) error { return collect(&got[d.Queue.ID])(ctx, d) }, consumer.WithOrdered())
	}
	want := stage.Names("m", 200)
	for id := range got {
		s.SendTo(s.Queue(id), want...)
	}
	for id := range got {
		assert.Equal(t, want, awaitCount(s, &got[id], len(want)))
	}
}

func TestBatchSubscriptionComesAndGoesWhileRunning(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.Topic = testbed.Name(t)
	pop := run(s, newPop(s, consumer.WithBatchSize(4)))
	var sizes stage.Log[int]
	require.NoError(t, pop.SubscribeBatch(s.Topic, rocketmq.All(), func(_ context.Context, batch []*rocketmq.Delivery) error {
		for range batch {
			sizes.Add(len(batch))
		}
		return nil
	}))
	s.AwaitEvent(consumer.EventTopicMissing)
	s.CreateTopic(t, s.Topic, 1)
	s.SendTo(s.Queue(0), stage.Names("m", 20)...)
	assert.Equal(t, 4, slices.Max(awaitCount(s, &sizes, 20)))

	require.NoError(t, pop.Unsubscribe(s.Context(t), s.Topic))
	s.Send("by hand")
	assert.Equal(t, []string{"by hand"}, stage.Bodies(receive(s, pop.PopConsumer, 1)))
}

func TestDeduplicationIsPerGroupAndCountsOnlySuccesses(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), "order-1", "order-1", "order-1", "order-2")
	store, err := consumer.NewMemoryDedupStore(100)
	require.NoError(t, err)
	byBody := consumer.WithDedupKey(func(d *rocketmq.Delivery) string { return string(d.Body) })
	for range 2 {
		s.Group = s.Bed.Group(t)
		var got stage.Log[string]
		listen(s, func(_ context.Context, d *rocketmq.Delivery) error {
			if got.Add(string(d.Body)); got.Len() == 1 {
				return consumer.RetryAfter(time.Hour, nil)
			}
			return nil
		}, consumer.WithWorkers(1), consumer.WithMiddleware(consumer.Deduplicate(store, byBody)))
		assert.Equal(t, []string{"order-1", "order-1", "order-2"}, awaitCount(s, &got, 3))
	}
}

func BenchmarkPopListener(b *testing.B) {
	bed := testbed.Get(b)
	bed.Require(b, testbed.Pop)
	s := stage.On(b, bed, 8)
	s.Backlog(b.N, 8)
	b.ReportAllocs()
	b.ResetTimer()
	var handled atomic.Int64
	done := make(chan struct{})
	pop := listen(s, func(context.Context, *rocketmq.Delivery) error {
		if handled.Inc() == int64(b.N) {
			close(done)
		}
		return nil
	})
	<-done
	b.StopTimer()
	require.NoError(b, pop.stop())
}

func TestADistantBrokerGetsMorePopsAndAcksAtATime(t *testing.T) {
	for name, c := range map[string]struct {
		request rmqtest.Request
		near    int // how many a broker that answers at once gets
	}{"pops": {rmqtest.Pop, 4}, "acks": {rmqtest.Ack, 1}} {
		t.Run(name, func(t *testing.T) {
			s := stage.Faulty(t, 4)
			s.Backlog(2000, 4)
			const roundTrip = 30 * time.Millisecond
			s.Cluster.On(c.request).Times(1).Delay(roundTrip) // The first ack shows the round trip.
			held := s.Cluster.On(c.request).Hang()
			s.Cluster.On(rmqtest.Pop).Delay(roundTrip)
			s.Cluster.On(rmqtest.Ack).Delay(roundTrip)
			listen(s, collect(new(stage.Log[string])), consumer.WithWorkers(256))
			held.Wait(c.near + 1)
			held.Clear()
		})
	}
}
