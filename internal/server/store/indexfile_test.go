package store

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
)

func TestACheckpointSpillsFewTailsUnlessMemoryNeedsMore(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ queues, length, due int }{
		"short tails stay":       {10, minSpill - 1, 0},
		"a few queues all go":    {10, minSpill, 10},
		"many queues take turns": {1000, 100, usualSpills},
		"memory stays bounded":   {1000, 1024, 1000 - maxKeptSlots/1024},
	} {
		views, tail := make([]queue, c.queues), make([]slot, c.length)
		for i := range views {
			views[i].tail = tail
		}
		assert.Len(t, dueToSpill(views), c.due, name)
	}
}

func TestTailsThatACheckpointKeepsSurviveARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	const queues = usualSpills + 6
	for id := range int32(queues) {
		r.sendMany(QueueID{"orders", id}, minSpill+int(id))
	}
	require.NoError(t, r.Checkpoint())
	assert.Len(t, r.paths(queueDirName), usualSpills)
	assert.Len(t, r.index.view(orders).tail, minSpill, "the shortest is among those that stay")
	require.NoError(t, r.continueOn(r.mem.Kill()))
	for id := range int32(queues) {
		require.Equal(t, numbered(0, minSpill+int64(id)), r.bodies(QueueID{"orders", id}))
	}
}

func TestARestartLeavesTheSyncsOfIndexFilesToTheNextCheckpoint(t *testing.T) {
	t.Parallel()
	const queues = 200
	r := newRig(t, Options{})
	for id := range int32(queues) {
		r.sendMany(QueueID{"orders", id}, minSpill)
	}
	survivor, syncs := r.mem.Kill(), new(atomic.Int64)
	survivor.SetFault(func(op memfs.Op, path string) error {
		if op == memfs.OpSync && strings.Contains(filepath.ToSlash(path), queueDirName) {
			syncs.Inc()
		}
		return nil
	})
	r.options.CheckpointBytes = r.End() / 20 // so that the replay has to spill
	require.NoError(t, r.continueOn(survivor))
	require.Zero(t, syncs.Load())
	require.Greater(t, len(r.paths(queueDirName)), queues/2)

	require.NoError(t, r.Checkpoint())
	require.NoError(t, r.continueOn(r.mem.Crash()))
	for id := range int32(queues) {
		require.Equal(t, numbered(0, minSpill), r.bodies(QueueID{"orders", id}))
	}
	require.Zero(t, r.Stats().IndexRepairs)
}
