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
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/testbed"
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
	s.cluster = cluster
	return s
}

func TestOffsetStaysBeforeAFailedHandBack(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	s.send(10)
	s.cluster.On(rmqtest.SendBack).Refuse(rmqtest.CodeSystemError)
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Offset == 5 {
			return errHandler
		}
		return nil
	}, consumer.WithCommitInterval(10*time.Millisecond))
	require.EqualValues(t, 5, m.awaitEvent(consumer.EventHandBackFailed).Offset)
	s.until("the rest to be handled", func() bool { return m.queues()[0].Buffered == 1 && s.committed() == 5 })
	require.ErrorContains(t, m.awaitState(consumer.StateRetrying).Err, "refused by rmqtest")
	s.cluster.CutOff(m.client)

	var got record[int]
	s.start(collect(&got))
	s.expectOnce(&got, span(5, 10))
}

func TestMessageIsRetriedFromMemoryWhileTheBrokerRefusesIt(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	s.send(1)
	s.cluster.On(rmqtest.SendBack).Refuse(rmqtest.CodeUnavailable)
	var attempts record[int]
	s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if attempts.add(d.Attempt); d.Attempt < 3 {
			return errHandler
		}
		return nil
	}, retryAtOnce())
	s.until("the commit", func() bool { return s.committed() == 1 })
	require.Equal(t, []int{1, 2, 3}, attempts.all())
}

func TestRetryTopicWithoutARouteIsReportedOnceItIsNeeded(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	hidden := s.cluster.On(rmqtest.Route).Topic(protocol.RetryTopic(s.group)).Refuse(rmqtest.CodeTopicNotFound)
	var attempts record[int]
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if attempts.add(d.Attempt); d.Attempt == 1 {
			return errHandler
		}
		return nil
	}, consumer.WithStallThreshold(10*time.Millisecond), consumer.WithRebalanceInterval(20*time.Millisecond)).ready()
	hidden.Wait(5)
	require.Empty(t, m.eventsOf(consumer.EventTopicMissing))
	s.send(1)
	require.Equal(t, protocol.RetryTopic(s.group), m.awaitEvent(consumer.EventTopicMissing).Topic)
	hidden.Clear()
	s.expectOnce(&attempts, []int{1, 2})
}

func TestRunReportsAFailedLastCommit(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	var got record[int]
	m := s.start(collect(&got)).ready()
	s.cluster.On(rmqtest.CommitOffset).Refuse(rmqtest.CodeNoPermission)
	s.expectOnce(&got, s.send(1))
	require.ErrorIs(t, m.stop(), rocketmq.ErrPermissionDenied)
}

func TestIdleMemberStopsWithoutWaitingForItsPull(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	pulls := s.cluster.On(rmqtest.Pull).Topic(s.topic).Hang()
	m := s.start(collect(new(record[int])))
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
	var got record[int]
	var queues record[rocketmq.Queue]
	handler := func(_ context.Context, d *rocketmq.Delivery) error {
		queues.add(d.Queue)
		got.add(numberOf(d))
		return nil
	}
	a, b := s.start(handler, consumer.WithOrdered()), s.start(handler, consumer.WithOrdered())
	for round := range restarts {
		s.until("an even split", func() bool { return a.reads(3) && b.reads(3) })
		if round%2 == 0 {
			s.cluster.Broker(1).Crash()
		}
		s.cluster.Broker(1).Restart()
		before, back := queues.len(), time.Now()
		s.until("every queue to resume", func() bool {
			s.send(6)
			resumed := queues.all()[before:]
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
	var got record[int]
	m := s.start(collect(&got), consumer.WithStallThreshold(100*time.Millisecond)).ready()
	cut := s.cluster.CutOff(m.client)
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
	var got record[int]
	absent := s.start(collect(&got))
	s.send(5)
	s.until("a commit", func() bool { return s.committed() == 5 })
	cut := s.cluster.CutOff(absent.client)
	standIn := s.start(collect(&got))
	s.send(3000)
	s.expectOnce(&got, span(0, 3005))
	require.NoError(t, standIn.stop())

	require.NoError(t, absent.Pause())
	cut.Clear()
	s.until("the member to catch up without handling anything", func() bool {
		require.Equal(t, 3005, s.committed())
		return absent.queues()[0].Offset == 3005
	})
	require.NoError(t, absent.Resume())
	s.send(1)
	s.expectOnce(&got, span(0, 3006))
}

func TestQueuesOfALeaverAreTakenDuringAnotherBrokersOutage(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2, rmqtest.WithBrokers(2))
	handler := collect(new(record[int]))
	a, b := s.start(handler), s.start(handler)
	s.until("an even split", func() bool { return a.reads(2) && b.reads(2) })
	if a.queues()[0].Queue.Broker != s.cluster.Broker(1).Name() {
		a, b = b, a
	}
	s.cluster.Broker(1).On(rmqtest.Pull).Disconnect()
	s.send(40) // ends the pulls that were already parked
	a.awaitState(consumer.StateBrokerUnreachable)
	require.NoError(t, b.stop())
	s.until("the other to take over", func() bool { return len(a.queues()) == 4 })
}

func TestFailedUnlockIsRepeated(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2, rmqtest.WithSetting("lockMaxLiveTime", "3600000"))
	handler := collect(new(record[int]))
	a := s.start(handler, consumer.WithOrdered()).ready()
	refusals := s.cluster.On(rmqtest.Unlock).Times(2).Refuse(rmqtest.CodeBusy)
	b := s.start(handler, consumer.WithOrdered())
	s.until("an even split", func() bool { return a.reads(1) && b.reads(1) })
	require.Equal(t, 2, refusals.Hits())
}

func TestConflictIsFoundWhenMembersMayNotBeAsked(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2)
	s.cluster.On(rmqtest.Request(protocol.ReqRunningInfo)).Refuse(rmqtest.CodeNoPermission)
	first := s.start(collect(new(record[int]))).ready()
	second := s.member()
	time.Sleep(2 * time.Millisecond) // the broker keeps the subscription made in the later millisecond
	require.NoError(t, second.Subscribe(s.topic, rocketmq.Tags("paid"), collect(new(record[int]))))
	second.run()
	require.Equal(t, &consumer.Conflict{Topic: s.topic, Ours: "*", Theirs: "paid"}, first.awaitEvent(consumer.EventSubscriptionConflict).Err)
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
	var got record[int]
	m := s.start(collect(&got), consumer.WithStart(consumer.FromLast()), consumer.WithOffsetStore(forgetfulStore{})).ready()
	require.NoError(t, m.Pause())
	want := s.send(20)
	s.cluster.Broker(1).Stop()
	s.until("the queue to be given up", func() bool { return m.reads(1) })
	s.cluster.Broker(1).Restart()
	require.NoError(t, m.Resume())
	s.expectOnce(&got, want)
}

func TestBroadcastMissesNothingAcrossAReconnect(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2)
	var got record[int]
	m := s.start(collect(&got), consumer.WithBroadcast(), consumer.WithStart(consumer.FromLast())).ready()
	s.send(5)
	cut := s.cluster.CutOff(m.client)
	s.send(5)
	m.awaitState(consumer.StateBrokerUnreachable)
	cut.Clear()
	s.expectOnce(&got, span(0, 10))
}

// lockHolder runs an ordered member whose handler holds its message until its context ends.
func lockHolder(t *testing.T, lifetime time.Duration) (*scene, *member, *record[context.Context]) {
	t.Parallel()
	s := faultyScene(t, 1, rmqtest.WithSetting("lockMaxLiveTime", strconv.FormatInt(lifetime.Milliseconds(), 10)))
	s.send(1)
	calls := new(record[context.Context])
	m := s.start(func(ctx context.Context, _ *rocketmq.Delivery) error {
		calls.add(ctx)
		<-ctx.Done()
		return ctx.Err()
	}, consumer.WithOrdered(), consumer.WithLockLifetime(lifetime), consumer.WithDrainTimeout(time.Millisecond))
	s.until("the call", func() bool { return calls.len() > 0 })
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
	require.Equal(t, 1, calls.len())
	require.NoError(t, calls.all()[0].Err())
}

func TestHandlerIsCancelledBeforeItsLockLapses(t *testing.T) {
	s, holder, calls := lockHolder(t, 2*time.Second)
	s.cluster.On(rmqtest.Lock).Count().Wait(4) // renewals
	s.cluster.CutOff(holder.client)
	var causes record[error]
	s.start(func(context.Context, *rocketmq.Delivery) error {
		causes.add(context.Cause(calls.last(1)[0]))
		return nil
	}, consumer.WithOrdered())
	s.until("the hand-over", func() bool { return causes.len() > 0 })
	require.ErrorIs(t, causes.all()[0], consumer.ErrQueueLost)
	holder.awaitEvent(consumer.EventLockLost)
}

// It is not parallel, because it counts the process's goroutines.
func TestComingsAndGoingsLeaveNothingBehind(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	t.Run("", func(t *testing.T) {
		s := faultyScene(t, 4)
		logger, log := test.NewNullLogger()
		s.clientOptions = []rocketmq.Option{rocketmq.WithLogger(logger)}
		handler := collect(new(record[int]))
		m := s.start(handler, consumer.WithOrdered()).ready()
		s.clientOptions = nil
		peer := s.newClient()
		cycle := func() {
			push, err := consumer.NewPush(peer, s.group, consumer.WithOrdered(), consumer.WithWorkers(1))
			require.NoError(t, err)
			require.NoError(t, push.Subscribe(s.topic, rocketmq.All(), handler))
			visitor := (&member{PushConsumer: push, scene: s, client: peer}).run()
			for deadline := time.Now().Add(s.Patience); len(visitor.queues()) == 0; time.Sleep(time.Millisecond) {
				require.True(t, time.Now().Before(deadline), "the visitor gets no share")
			}
			require.NoError(t, visitor.stop())
		}
		settle := func() { s.until("the first member to have all", func() bool { return m.reads(4) }) }
		cycle()
		settle()
		baseline := runtime.NumGoroutine()
		log.Reset()
		began := time.Now()
		for range 200 {
			cycle()
		}
		settle()
		s.until("goroutines to end", func() bool { return runtime.NumGoroutine() <= baseline+3 })
		require.Less(t, float64(len(log.AllEntries())), 20+2*time.Since(began).Seconds())

		requests, began := s.cluster.On(rmqtest.Any).From(m.client).Count(), time.Now()
		time.Sleep(200 * time.Millisecond) // nothing to wait for: the member should be quiet
		require.Less(t, float64(requests.Hits()), 20+10*time.Since(began).Seconds())
	})
}
