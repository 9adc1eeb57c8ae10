package pushing_test

import (
	"context"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
)

// shakyStore panics in its first Load and in its first Save.
type shakyStore struct {
	consumer.MemoryOffsetStore
	loads, saves atomic.Int32
}

func (s *shakyStore) Load(ctx context.Context, group string, q rocketmq.Queue) (int64, bool, error) {
	if s.loads.Inc() == 1 {
		panic("in Load")
	}
	return s.MemoryOffsetStore.Load(ctx, group, q)
}

func (s *shakyStore) Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	if s.saves.Inc() == 1 {
		panic("in Save")
	}
	return s.MemoryOffsetStore.Save(ctx, group, offsets)
}

func TestAnOffsetStoreThatPanicsIsAskedAgain(t *testing.T) {
	s := newScene(t, 1)
	want := s.send(3)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithOffsetStore(new(shakyStore)), consumer.WithBroadcast())
	s.expectOnce(&got, want)
	require.ErrorContains(t, m.awaitEvent(consumer.EventPullFailed).Err, "panic: in Load")
	require.NoError(t, m.stop())
}

func TestARetryDelayThatPanicsGivesWayToTheDefault(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	var attempts stage.Log[int]
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if attempts.Add(d.Attempt); d.Attempt == 1 {
			return errHandler
		}
		return nil
	}, consumer.WithOrdered(), consumer.WithRetryDelay(func(int) time.Duration { panic("boom") }))
	s.expectOnce(&attempts, []int{1, 2})
	require.ErrorContains(t, m.awaitEvent(rocketmq.EventCallbackPanicked).Err, "callbacks_test.go")
}

func TestANilPointerReturnedAsAnErrorCountsAsAPanic(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	var attempts stage.Log[int]
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		if attempts.Add(d.Attempt); d.Attempt == 1 {
			return (*fs.PathError)(nil)
		}
		return nil
	}, consumer.WithOrdered(), retryAtOnce())
	s.expectOnce(&attempts, []int{1, 2})
	require.ErrorContains(t, m.awaitEvent(consumer.EventHandlerPanicked).Err, "nil pointer")
}

type brokenDedupStore struct{ consumer.DedupStore }

func (brokenDedupStore) Remember(context.Context, string) error { panic("boom") }

func TestAHandledMessageIsAcknowledgedThoughRememberPanics(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	store, err := consumer.NewMemoryDedupStore(10)
	require.NoError(t, err)
	m := s.start(collect(new(stage.Log[int])), consumer.WithMiddleware(consumer.Deduplicate(brokenDedupStore{store})))
	s.Until("the commit", func() bool { return s.Stored() == 1 })
	require.Len(t, m.eventsOf(consumer.EventNotRemembered), 1)
	require.Empty(t, m.eventsOf(consumer.EventHandlerPanicked))
}
