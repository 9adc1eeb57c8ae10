package consumer

import (
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestLocalOffsetStoresKeepGroupsAndQueuesApart(t *testing.T) {
	t.Parallel()
	queues := queuesOn("T", 2, "b")
	for name, store := range map[string]OffsetStore{
		"memory": NewMemoryOffsetStore(),
		"file":   NewFileOffsetStore(filepath.Join(t.TempDir(), "offsets.json")),
	} {
		require.NoError(t, store.Save(t.Context(), "g", map[rocketmq.Queue]int64{queues[0]: 7, queues[1]: 9}))
		require.NoError(t, store.Save(t.Context(), "g", map[rocketmq.Queue]int64{queues[0]: 0}))
		for q, want := range map[rocketmq.Queue]int64{queues[0]: 0, queues[1]: 9} {
			got, found, err := store.Load(t.Context(), "g", q)
			require.NoError(t, err)
			assert.True(t, found, name)
			assert.Equal(t, want, got, name)
		}
		_, found, err := store.Load(t.Context(), "other", queues[0])
		require.NoError(t, err)
		assert.False(t, found, name)
	}
}

func TestOffsetTableAdvancesOnlyForward(t *testing.T) {
	t.Parallel()
	var (
		table   OffsetTable
		writers sync.WaitGroup
		q       = rocketmq.Queue{Topic: "T", Broker: "b"}
	)
	for offset := range int64(64) {
		writers.Go(func() { table.Advance(q, offset) })
	}
	writers.Wait()
	snapshot := table.Snapshot()
	assert.False(t, table.Advance(q, 63))

	table.Set(q, 5)
	table.deleteUnchanged(snapshot)
	assert.Equal(t, map[rocketmq.Queue]int64{q: 63}, snapshot)
	assert.Equal(t, map[rocketmq.Queue]int64{q: 5}, table.Snapshot())

	table.Delete(q)
	_, found := table.Get(q)
	assert.False(t, found)
}

func TestConcurrentSavesAreEachInTheFileWhenTheyReturn(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "offsets.json")
	store := NewFileOffsetStore(path)
	var savers sync.WaitGroup
	for _, q := range queuesOn("T", 32, "b") {
		savers.Go(func() {
			assert.NoError(t, store.Save(t.Context(), "g", map[rocketmq.Queue]int64{q: 7}))
			offset, _, err := NewFileOffsetStore(path).Load(t.Context(), "g", q)
			assert.NoError(t, err)
			assert.EqualValues(t, 7, offset)
		})
	}
	savers.Wait()
}
