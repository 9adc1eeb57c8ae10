package pushing_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
)

func TestLeaverFinishesItsHandlersAndNothingRepeats(t *testing.T) {
	s := newScene(t, 4)
	want := s.preload(200)
	var got stage.Log[int]
	var running atomic.Int32
	slow := newGate(t)
	leaver := s.start(func(ctx context.Context, d *rocketmq.Delivery) error {
		running.Inc()
		slow.wait()
		assert.NoError(t, ctx.Err(), "a handler's context outlives Run's")
		got.Add(numberOf(d))
		return nil
	}, consumer.WithWorkers(6))
	s.Until("busy workers", func() bool { return running.Load() == 6 })
	stopped := make(chan error)
	go func() { stopped <- leaver.stop() }()
	leaver.awaitState(consumer.StateReleasing)
	slow.open()
	require.NoError(t, <-stopped)
	require.Equal(t, 6, got.Len(), "no further call starts")
	require.Equal(t, 6, s.Stored())
	s.start(collect(&got))
	s.expectOnce(&got, want)
}

func TestDrainTimeoutCancelsHandlersAndKeepsTheirMessages(t *testing.T) {
	s := newScene(t, 1)
	s.send(3)
	var got stage.Log[int]
	var causes stage.Log[error]
	m := s.start(func(ctx context.Context, d *rocketmq.Delivery) error {
		if got.Add(numberOf(d)); numberOf(d) == 1 {
			<-ctx.Done()
			causes.Add(context.Cause(ctx))
		}
		return ctx.Err()
	}, consumer.WithDrainTimeout(100*time.Millisecond))
	s.expectOnce(&got, span(0, 3))
	require.ErrorIs(t, m.stop(), consumer.ErrDrainTimeout)
	require.Equal(t, []error{consumer.ErrDrainTimeout}, causes.All())
	require.Equal(t, 1, s.Stored())
}

func TestClosingTheClientDrainsItsConsumers(t *testing.T) {
	s := newScene(t, 2)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithCommitInterval(time.Hour))
	s.expectOnce(&got, s.send(10))
	require.NoError(t, m.client.Close(s.Context(t)))
	require.Equal(t, 10, s.Stored())
	require.NoError(t, m.stop())
	require.ErrorIs(t, m.Run(t.Context()), consumer.ErrAlreadyRun)
	require.ErrorIs(t, m.WaitReady(t.Context()), rocketmq.ErrClosed)
	require.ErrorIs(t, m.Subscribe("late", rocketmq.All(), collect(&got)), rocketmq.ErrClosed)
}

func TestCloseDrainsAndEndsRun(t *testing.T) {
	s := newScene(t, 2)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithCommitInterval(time.Hour))
	s.expectOnce(&got, s.send(10))
	require.NoError(t, m.Close(s.Context(t)))
	require.Equal(t, 10, s.Stored())
	require.NoError(t, m.Close(s.Context(t)))
	require.NoError(t, m.stop())

	idle, err := consumer.NewPush(m.client, "never-run")
	require.NoError(t, err)
	require.NoError(t, idle.Close(s.Context(t)))
	require.NoError(t, idle.Close(s.Context(t)))
	require.ErrorIs(t, idle.Run(s.Context(t)), rocketmq.ErrClosed)
	require.ErrorIs(t, idle.WaitReady(s.Context(t)), rocketmq.ErrClosed)
	require.ErrorIs(t, idle.Subscribe("late", rocketmq.All(), collect(&got)), rocketmq.ErrClosed)
}

func TestSecondMemberOnOneClientIsRefused(t *testing.T) {
	s := newScene(t, 1)
	var got stage.Log[int]
	m := s.start(collect(&got)).ready()
	second, err := consumer.NewPush(m.client, s.Group)
	require.NoError(t, err)
	require.ErrorContains(t, second.Run(s.Context(t)), "already runs a member")
	s.expectOnce(&got, s.send(1))
}

func TestNoCallStartsOnceStoppingHasBegunThoughAnEventHandlerIsSlow(t *testing.T) {
	s := newScene(t, 1)
	s.preload(3)
	slow := newGate(t)
	var got stage.Log[int]
	m := s.start(func(ctx context.Context, d *rocketmq.Delivery) error {
		got.Add(numberOf(d))
		<-ctx.Done()
		return ctx.Err()
	}, consumer.WithOrdered(), consumer.WithEventHandler(func(rocketmq.Event) { slow.wait() }))
	s.Until("the first call", func() bool { return got.Len() > 0 })
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = m.Close(ended) // Whether it outlasts its context is not the point.
	_ = m.stop()
	require.Equal(t, []int{0}, got.All())
}
