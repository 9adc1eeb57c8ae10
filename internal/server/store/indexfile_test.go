package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
