package pushing_test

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
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

var errHandler = errors.New("the handler fails")

func retryAtOnce() consumer.HandlerOption {
	return consumer.WithRetryDelay(func(int) time.Duration { return 0 })
}

func TestRetryKeepsTheMessageWithAndWithoutANamespace(t *testing.T) {
	for _, namespace := range []string{"", "tenant"} {
		t.Run("namespace="+namespace, func(t *testing.T) {
			s := newScene(t, 2)
			if namespace != "" {
				s.ClientOptions = []rocketmq.Option{rocketmq.WithNamespace(namespace)}
				s.CreateTopic(t, namespace+"%"+s.Topic, 2)
			}
			s.Group = testbed.Name(t) // so that the consumer has to find its retry topic too
			if s.Kind == testbed.Apache4 {
				// 4.9 can fail to announce that topic while other tests create theirs.
				s.CreateGroup(t, protocol.Namespace(namespace).Wrap(s.Group))
			}
			want := s.send(10, func(_ int, m *rocketmq.Message) {
				m.Tag, m.Keys, m.Properties = "paid", []string{"k"}, map[string]string{"p": "v"}
			})
			var got stage.Log[int]
			var failed stage.Log[*rocketmq.Delivery]
			s.start(func(_ context.Context, d *rocketmq.Delivery) error {
				assert.Equal(t, s.Topic, d.Topic)
				if d.Attempt == 1 {
					failed.Add(d)
					return errHandler
				}
				first := failed.All()[slices.IndexFunc(failed.All(), func(f *rocketmq.Delivery) bool { return numberOf(f) == numberOf(d) })]
				assert.Equal(t, first.ID, d.ID)
				assert.Equal(t, first.Message, d.Message)
				assert.Equal(t, 2, d.Attempt)
				got.Add(numberOf(d))
				return nil
			})
			s.expectOnce(&got, want)
		})
	}
}

func TestFailuresEndInTheDeadLetterQueue(t *testing.T) {
	for name, mode := range map[string]consumer.PushOption{"concurrent": consumer.WithWorkers(2), "ordered": consumer.WithOrdered()} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			s.send(3)
			var calls stage.Log[int]
			m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
				calls.Add(numberOf(d))
				return []error{errHandler, consumer.DeadLetter(errHandler), nil}[numberOf(d)]
			}, mode, consumer.WithMaxRetries(1), retryAtOnce())
			require.ElementsMatch(t, []int{0, 1}, s.deadLetters(2))
			s.expectOnce(&calls, []int{0, 0, 1, 2})
			require.NoError(t, m.stop())
			require.Len(t, m.eventsOf(consumer.EventDeadLettered), 2)
			require.ErrorIs(t, m.awaitEvent(consumer.EventDeadLettered).Err, errHandler)
			require.Equal(t, 3, s.Stored())
		})
	}
}

func TestRetryAfterRoundsUpToADelayLevel(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	var levels stage.Log[string]
	s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return consumer.RetryAfter(31*time.Second, nil)
		}
		levels.Add(d.SystemProperty("DELAY"))
		return nil
	})
	s.Until("the retry", func() bool { return levels.Len() == 1 })
	require.Equal(t, []string{"5"}, levels.All(), "level 5 is one minute")
}

func TestPanicsAreReportedAndRetried(t *testing.T) {
	for name, mode := range map[string]consumer.PushOption{
		"concurrent": consumer.WithWorkers(2), "ordered": consumer.WithOrdered(), "broadcast": consumer.WithBroadcast(),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			want := s.send(50)
			var got stage.Log[int]
			m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
				if numberOf(d)%10 == 0 && d.Attempt == 1 {
					panic("every tenth")
				}
				got.Add(numberOf(d))
				return nil
			}, mode, retryAtOnce())
			s.expectOnce(&got, want)
			panics := m.eventsOf(consumer.EventHandlerPanicked)
			require.Len(t, panics, 5)
			var panicked *consumer.PanicError
			require.ErrorAs(t, panics[0].Err, &panicked)
			require.Equal(t, "every tenth", panicked.Value)
			require.Contains(t, panics[0].Detail, "retry_test.go")
			require.Contains(t, panics[0].Worker, "ConsumeMessageThread_"+s.Group)
		})
	}
}

func TestStuckHandlerIsNamedAndThenPassed(t *testing.T) {
	s := newScene(t, 1)
	want := s.send(10_001)
	var got stage.Log[int]
	var blocker stage.Log[consumer.WorkerStatus]
	var causes stage.Log[error]
	stuck := newGate(t)
	m := s.start(func(ctx context.Context, d *rocketmq.Delivery) error {
		if numberOf(d) == 7 && d.Attempt == 1 {
			blocker.Add(consumer.WorkerStatus{Name: consumer.WorkerName(ctx), MessageID: d.ID})
			<-ctx.Done()
			causes.Add(context.Cause(ctx))
			stuck.wait() // even a handler that never returns must not hold the queue
			return nil
		}
		got.Add(numberOf(d))
		return nil
	}, consumer.WithHandlerTimeout(2*time.Second), consumer.WithStallThreshold(200*time.Millisecond), consumer.WithOffsetSpan(2000))

	q := m.awaitState(consumer.StateBlocked)
	require.Equal(t, blocker.All()[0].Name, q.Blocker.Name)
	require.Equal(t, blocker.All()[0].MessageID, q.Blocker.MessageID)
	require.EqualValues(t, 7, q.Offset)
	require.LessOrEqual(t, got.Len(), 2007, "the span bounds how far the queue is read")
	m.awaitStall(q.Blocker.MessageID)

	s.expectOnce(&got, want)
	require.Equal(t, []error{consumer.ErrHandlerTimeout}, causes.All())
	require.ErrorIs(t, m.awaitEvent(consumer.EventHandlerTimedOut).Err, consumer.ErrHandlerTimeout)
	m.awaitEvent(consumer.EventResumed)
	s.Until("the offset to move", func() bool { return s.Stored() == len(want) })
}

func TestRetryOfAPausedTopicWaits(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	var attempts stage.Log[int]
	m := s.member()
	require.NoError(t, m.Subscribe(s.Topic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		if attempts.Add(d.Attempt); d.Attempt > 1 {
			return nil
		}
		return errors.Join(errHandler, m.Pause(s.Topic))
	}))
	m.run()
	s.Until("the retry to be held", func() bool {
		return slices.ContainsFunc(m.Status().Queues, func(q consumer.QueueStatus) bool {
			return q.Queue.Topic != s.Topic && q.State == consumer.StatePaused
		})
	})
	require.Equal(t, []int{1}, attempts.All())
	require.NoError(t, m.Resume(s.Topic))
	s.expectOnce(&attempts, []int{1, 2})
}

func TestRetryOfADroppedSubscriptionIsNotLost(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	m := s.start(func(context.Context, *rocketmq.Delivery) error { return errHandler }, consumer.WithMaxRetries(2))
	m.awaitEvent(consumer.EventHandlerFailed)
	require.NoError(t, m.Unsubscribe(s.Context(t), s.Topic))
	require.Equal(t, []int{0}, s.deadLetters(1))
}

// A broker labels a retry with the first topic that the message ever failed in, which this group does not subscribe to.
func TestReaderOfDeadLettersGetsItsOwnRetries(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	s.start(func(context.Context, *rocketmq.Delivery) error { return consumer.DeadLetter(errHandler) })
	s.deadLetters(1)

	reader := s.newGroup(protocol.DeadLetterTopic(s.Group))
	var attempts stage.Log[int]
	reader.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if attempts.Add(d.Attempt); d.Attempt < 4 {
			return errHandler
		}
		return nil
	}, retryAtOnce())
	s.expectOnce(&attempts, []int{2, 3, 4})
	s.Until("the commit", func() bool { return reader.Stored() == 1 })
}

// Only 4.9 takes such a group, and it cannot store a message in the group's retry topic.
func TestAGroupWithALongNameKeepsAFailedMessage(t *testing.T) {
	s := newScene(t, 1)
	s.RequireLack(t, testbed.Pop)
	s.Group += strings.Repeat("g", 121)
	var got stage.Log[int]
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return consumer.RetryAfter(time.Millisecond, nil)
		}
		got.Add(numberOf(d))
		return nil
	})
	s.expectOnce(&got, s.send(1))
	require.ErrorContains(t, m.awaitEvent(consumer.EventHandBackFailed).Err, "the limit is 120")
}
