package pushing_test

import (
	"context"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// faultyScene always has a bundled cluster, so a run against Apache skips it.
func faultyScene(t *testing.T, queues int, options ...rmqtest.Option) *scene {
	if os.Getenv("RMQ_TEST_NAMESRV") != "" {
		t.Skip("needs the faults of the bundled broker")
	}
	options = append(options, rmqtest.WithSetting("messageDelayLevel", strings.Repeat("1s ", 18)))
	cluster := rmqtest.Start(t, options...)
	s := sceneOn(t, testbed.At(cluster.NameServer(), testbed.Bundled), queues)
	s.Cluster = cluster
	return s
}

func TestOffsetStaysBeforeAFailedHandBack(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	s.send(10)
	s.Cluster.On(rmqtest.SendBack).Refuse(rmqtest.CodeSystemError)
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Offset == 5 {
			return errHandler
		}
		return nil
	}, consumer.WithCommitInterval(10*time.Millisecond))
	require.EqualValues(t, 5, m.awaitEvent(consumer.EventHandBackFailed).Offset)
	s.Until("the rest to be handled", func() bool { return m.queues()[0].Buffered == 1 && s.Stored() == 5 })
	require.ErrorContains(t, m.awaitState(consumer.StateRetrying).Err, "refused by rmqtest")
	s.Cluster.CutOff(m.client)

	var got stage.Log[int]
	s.start(collect(&got))
	s.expectOnce(&got, span(5, 10))
}

func TestMessageIsRetriedFromMemoryWhileTheBrokerRefusesIt(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	s.send(1)
	s.Cluster.On(rmqtest.SendBack).Refuse(rmqtest.CodeUnavailable)
	var attempts stage.Log[int]
	s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if attempts.Add(d.Attempt); d.Attempt < 3 {
			return errHandler
		}
		return nil
	}, retryAtOnce())
	s.Until("the commit", func() bool { return s.Stored() == 1 })
	require.Equal(t, []int{1, 2, 3}, attempts.All())
}

func TestRetryTopicWithoutARouteIsReportedOnceItIsNeeded(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	hidden := s.Cluster.On(rmqtest.Route).Topic(protocol.RetryTopic(s.Group)).Refuse(rmqtest.CodeTopicNotFound)
	var attempts stage.Log[int]
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if attempts.Add(d.Attempt); d.Attempt == 1 {
			return errHandler
		}
		return nil
	}, consumer.WithStallThreshold(10*time.Millisecond), consumer.WithRebalanceInterval(20*time.Millisecond)).ready()
	hidden.Wait(5)
	require.Empty(t, m.eventsOf(consumer.EventTopicMissing))
	s.send(1)
	require.Equal(t, protocol.RetryTopic(s.Group), m.awaitEvent(consumer.EventTopicMissing).Topic)
	hidden.Clear()
	s.expectOnce(&attempts, []int{1, 2})
}

func TestRunReportsAFailedLastCommit(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	var got stage.Log[int]
	m := s.start(collect(&got)).ready()
	s.Cluster.On(rmqtest.CommitOffset).Refuse(rmqtest.CodeNoPermission)
	s.expectOnce(&got, s.send(1))
	require.ErrorIs(t, m.stop(), rocketmq.ErrPermissionDenied)
}

func TestIdleMemberStopsWithoutWaitingForItsPull(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	pulls := s.Cluster.On(rmqtest.Pull).Topic(s.Topic).Hang()
	m := s.start(collect(new(stage.Log[int])))
	pulls.Wait(1)
	stopped := make(chan error, 1)
	go func() { stopped <- m.stop() }()
	select {
	case err := <-stopped:
		require.NoError(t, err)
	case <-time.After(10 * time.Second): // the pull itself times out after 18 s
		t.Fatal("Run waits for a pull that is never answered")
	}
}

func TestOrderedQueuesResumeAfterBrokerRestarts(t *testing.T) { testBrokerRestarts(t, 3) }

func TestLongOrderedQueuesResumeAfterBrokerRestarts(t *testing.T) {
	testbed.Long(t)
	require.Less(t, testBrokerRestarts(t, 20), 5*time.Second)
}

func testBrokerRestarts(t *testing.T, restarts int) (slowest time.Duration) {
	t.Parallel()
	s := faultyScene(t, 2, rmqtest.WithBrokers(3))
	var got stage.Log[int]
	var queues stage.Log[rocketmq.Queue]
	handler := func(_ context.Context, d *rocketmq.Delivery) error {
		queues.Add(d.Queue)
		got.Add(numberOf(d))
		return nil
	}
	a, b := s.start(handler, consumer.WithOrdered()), s.start(handler, consumer.WithOrdered())
	for round := range restarts {
		s.Until("an even split", func() bool { return a.reads(3) && b.reads(3) })
		if round%2 == 0 {
			s.Cluster.Broker(1).Crash()
		}
		s.Cluster.Broker(1).Restart()
		before, back := queues.Len(), time.Now()
		s.Until("every queue to resume", func() bool {
			s.send(6)
			resumed := queues.All()[before:]
			slices.SortFunc(resumed, rocketmq.Queue.Compare)
			return len(slices.Compact(resumed)) == 6
		})
		slowest = max(slowest, time.Since(back))
		s.expectAll(&got, span(0, s.sent))
	}
	return slowest
}

func TestUnreachableBrokerIsExplained(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithStallThreshold(100*time.Millisecond)).ready()
	cut := s.Cluster.CutOff(m.client)
	want := s.send(3)
	require.Error(t, m.awaitState(consumer.StateBrokerUnreachable).Err)
	m.awaitStall(string(consumer.StateBrokerUnreachable))
	cut.Clear()
	s.expectOnce(&got, want)
	m.awaitEvent(consumer.EventResumed)
}

func TestMemberThatWasCutOffDoesNotRewindTheGroup(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	var got stage.Log[int]
	absent := s.start(collect(&got))
	s.send(5)
	s.Until("a commit", func() bool { return s.Stored() == 5 })
	cut := s.Cluster.CutOff(absent.client)
	standIn := s.start(collect(&got))
	s.send(3000)
	s.expectOnce(&got, span(0, 3005))
	require.NoError(t, standIn.stop())

	require.NoError(t, absent.Pause())
	cut.Clear()
	s.Until("the member to catch up without handling anything", func() bool {
		require.Equal(t, 3005, s.Stored())
		return absent.queues()[0].Offset == 3005
	})
	require.NoError(t, absent.Resume())
	s.send(1)
	s.expectOnce(&got, span(0, 3006))
}

func TestQueuesOfALeaverAreTakenDuringAnotherBrokersOutage(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2, rmqtest.WithBrokers(2))
	handler := collect(new(stage.Log[int]))
	a, b := s.start(handler), s.start(handler)
	s.Until("an even split", func() bool { return a.reads(2) && b.reads(2) })
	if a.queues()[0].Queue.Broker != s.Cluster.Broker(1).Name() {
		a, b = b, a
	}
	s.Cluster.Broker(1).On(rmqtest.Pull).Disconnect()
	s.send(40) // ends the pulls that were already parked
	a.awaitState(consumer.StateBrokerUnreachable)
	require.NoError(t, b.stop())
	s.Until("the other to take over", func() bool { return len(a.queues()) == 4 })
}

func TestFailedUnlockIsRepeated(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2, rmqtest.WithSetting("lockMaxLiveTime", "3600000"))
	handler := collect(new(stage.Log[int]))
	a := s.start(handler, consumer.WithOrdered()).ready()
	refusals := s.Cluster.On(rmqtest.Unlock).Times(2).Refuse(rmqtest.CodeBusy)
	b := s.start(handler, consumer.WithOrdered())
	s.Until("an even split", func() bool { return a.reads(1) && b.reads(1) })
	require.Equal(t, 2, refusals.Hits())
}

func TestConflictIsFoundWhenMembersMayNotBeAsked(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2)
	s.Cluster.On(rmqtest.Request(protocol.ReqRunningInfo)).Refuse(rmqtest.CodeNoPermission)
	first := s.start(collect(new(stage.Log[int]))).ready()
	second := s.member()
	time.Sleep(2 * time.Millisecond) // the broker keeps the subscription made in the later millisecond
	require.NoError(t, second.Subscribe(s.Topic, rocketmq.Tags("paid"), collect(new(stage.Log[int]))))
	second.run()
	require.Equal(t, &consumer.Conflict{Topic: s.Topic, Ours: "*", Theirs: "paid"}, first.awaitEvent(consumer.EventSubscriptionConflict).Err)
}

// forgetfulStore stands for a broker that crashed before it had saved its offsets.
type forgetfulStore struct{}

func (forgetfulStore) Load(context.Context, string, rocketmq.Queue) (int64, bool, error) {
	return 0, false, nil
}
func (forgetfulStore) Save(context.Context, string, map[rocketmq.Queue]int64) error { return nil }

func TestQueueThatReturnsWithoutItsOffsetIsNotSkipped(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1, rmqtest.WithBrokers(2))
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithStart(consumer.FromLast()), consumer.WithOffsetStore(forgetfulStore{})).ready()
	require.NoError(t, m.Pause())
	want := s.send(20)
	s.Cluster.Broker(1).Stop()
	s.Until("the queue to be given up", func() bool { return m.reads(1) })
	s.Cluster.Broker(1).Restart()
	require.NoError(t, m.Resume())
	s.expectOnce(&got, want)
}

func TestBroadcastMissesNothingAcrossAReconnect(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithBroadcast(), consumer.WithStart(consumer.FromLast())).ready()
	s.send(5)
	cut := s.Cluster.CutOff(m.client)
	s.send(5)
	m.awaitState(consumer.StateBrokerUnreachable)
	cut.Clear()
	s.expectOnce(&got, span(0, 10))
}

// lockHolder runs an ordered member whose handler holds its message until its context ends.
func lockHolder(t *testing.T, lifetime time.Duration) (*scene, *member, *stage.Log[context.Context]) {
	t.Parallel()
	s := faultyScene(t, 1, rmqtest.WithSetting("lockMaxLiveTime", strconv.FormatInt(lifetime.Milliseconds(), 10)))
	s.send(1)
	calls := new(stage.Log[context.Context])
	m := s.start(func(ctx context.Context, _ *rocketmq.Delivery) error {
		calls.Add(ctx)
		<-ctx.Done()
		return ctx.Err()
	}, consumer.WithOrdered(), consumer.WithLockLifetime(lifetime), consumer.WithDrainTimeout(time.Millisecond))
	s.Until("the call", func() bool { return calls.Len() > 0 })
	return s, m, calls
}

func TestLongLockNeverLapsesWhileHealthy(t *testing.T) {
	testbed.Long(t)
	const lifetime = 3 * time.Second
	s, holder, calls := lockHolder(t, lifetime)
	queue := holder.queues()[0].Queue
	for end := time.Now().Add(10 * lifetime); time.Now().Before(end); time.Sleep(lifetime / 20) {
		require.False(t, s.lockAsStranger(protocol.ReqLockQueues, queue))
	}
	require.Equal(t, 1, calls.Len())
	require.NoError(t, calls.All()[0].Err())
}

func TestHandlerIsCancelledBeforeItsLockLapses(t *testing.T) {
	s, holder, calls := lockHolder(t, 2*time.Second)
	s.Cluster.On(rmqtest.Lock).Count().Wait(4) // renewals
	s.Cluster.CutOff(holder.client)
	var causes stage.Log[error]
	s.start(func(context.Context, *rocketmq.Delivery) error {
		causes.Add(context.Cause(calls.Last(1)[0]))
		return nil
	}, consumer.WithOrdered())
	s.Until("the hand-over", func() bool { return causes.Len() > 0 })
	require.ErrorIs(t, causes.All()[0], consumer.ErrQueueLost)
	holder.awaitEvent(consumer.EventLockLost)
}

// It is not parallel, because it counts the process's goroutines.
func TestComingsAndGoingsLeaveNothingBehind(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	t.Run("", func(t *testing.T) {
		s := faultyScene(t, 4)
		logger, log := test.NewNullLogger()
		s.ClientOptions = []rocketmq.Option{rocketmq.WithLogger(logger)}
		handler := collect(new(stage.Log[int]))
		m := s.start(handler, consumer.WithOrdered()).ready()
		s.ClientOptions = nil
		peer := s.NewClient()
		cycle := func() {
			push, err := consumer.NewPush(peer, s.Group, consumer.WithOrdered(), consumer.WithWorkers(1))
			require.NoError(t, err)
			require.NoError(t, push.Subscribe(s.Topic, rocketmq.All(), handler))
			visitor := (&member{PushConsumer: push, scene: s, client: peer}).run()
			for deadline := time.Now().Add(s.Patience); len(visitor.queues()) == 0; time.Sleep(time.Millisecond) {
				require.True(t, time.Now().Before(deadline), "the visitor gets no share")
			}
			require.NoError(t, visitor.stop())
		}
		settle := func() { s.Until("the first member to have all", func() bool { return m.reads(4) }) }
		cycle()
		settle()
		baseline := runtime.NumGoroutine()
		log.Reset()
		began := time.Now()
		for range 200 {
			cycle()
		}
		settle()
		s.Until("goroutines to end", func() bool { return runtime.NumGoroutine() <= baseline+3 })
		require.Less(t, float64(len(log.AllEntries())), 20+2*time.Since(began).Seconds())

		requests, began := s.Cluster.On(rmqtest.Any).From(m.client).Count(), time.Now()
		time.Sleep(200 * time.Millisecond) // nothing to wait for: the member should be quiet
		require.Less(t, float64(requests.Hits()), 20+10*time.Since(began).Seconds())
	})
}
