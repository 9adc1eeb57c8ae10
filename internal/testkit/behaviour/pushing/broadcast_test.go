package pushing_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
)

func TestBroadcastMembersGetEverythingAndResumeFromTheirFile(t *testing.T) {
	s := newScene(t, 3)
	s.preload(10)
	path := filepath.Join(t.TempDir(), "offsets.json")
	start := func(got *stage.Log[int], options ...consumer.PushOption) *member {
		return s.start(collect(got), append(options, consumer.WithBroadcast(), consumer.WithStart(consumer.FromLast()))...).ready()
	}
	var inMemory, onDisk stage.Log[int]
	start(&inMemory)
	m := start(&onDisk, consumer.WithOffsetStore(consumer.NewFileOffsetStore(path)))
	s.expectOnce(&onDisk, s.send(20))
	require.NoError(t, m.stop())
	s.send(20)
	start(&onDisk, consumer.WithOffsetStore(consumer.NewFileOffsetStore(path)))
	s.expectOnce(&onDisk, span(10, 50))
	s.expectOnce(&inMemory, span(10, 50))
}

var errReadOnly = errors.New("read-only file system")

type readOnlyStore struct{ consumer.OffsetStore }

func (readOnlyStore) Save(context.Context, string, map[rocketmq.Queue]int64) error {
	return errReadOnly
}

func TestBroadcastGoesOnWhenItsStoreCannotBeWritten(t *testing.T) {
	s := newScene(t, 2)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithBroadcast(), consumer.WithStart(consumer.FromLast()),
		consumer.WithOffsetStore(readOnlyStore{consumer.NewMemoryOffsetStore()})).ready()
	s.expectOnce(&got, s.send(10))
	require.ErrorIs(t, m.awaitEvent(consumer.EventCommitFailed).Err, errReadOnly)
	require.ErrorIs(t, m.stop(), errReadOnly)
}

func TestBroadcastRetriesLocallyAndSaysWhenItGivesUp(t *testing.T) {
	s := newScene(t, 1)
	s.send(1)
	var attempts stage.Log[int]
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		attempts.Add(d.Attempt)
		return errHandler
	}, consumer.WithBroadcast(), consumer.WithMaxRetries(2), retryAtOnce())
	require.ErrorIs(t, m.awaitEvent(consumer.EventDropped).Err, errHandler)
	require.Equal(t, []int{1, 2, 3}, attempts.All())
	s.Until("no lag", func() bool { return m.Status().Lag() == 0 })
}

func TestBroadcastMembersThatShareADedupStoreEachGetEverything(t *testing.T) {
	s := newScene(t, 1)
	want := s.send(3)
	store, err := consumer.NewMemoryDedupStore(10)
	require.NoError(t, err)
	for range 2 {
		var got stage.Log[int]
		m := s.start(collect(&got), consumer.WithBroadcast(), consumer.WithMiddleware(consumer.Deduplicate(store)))
		s.expectOnce(&got, want)
		require.NoError(t, m.stop())
	}
}
