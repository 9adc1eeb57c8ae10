package store

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
)

func (r *rig) verify() Report {
	r.mem.SetFault(func(op memfs.Op, path string) error {
		assert.NotContains(r.t, []memfs.Op{memfs.OpWrite, memfs.OpTruncate, memfs.OpRemove, memfs.OpRename}, op, path)
		return nil
	})
	defer r.mem.SetFault(nil)
	report, err := Verify(r.t.Context(), r.options)
	require.NoError(r.t, err)
	return report
}

func TestVerifyFindsEachKindOfDamage(t *testing.T) {
	t.Parallel()
	r, _ := agedRig(t)
	r.indexKeys()
	first, second := r.sendMany(orders, 3)[0], r.sendMany(orders, 3)[0]
	require.NoError(t, r.Close())
	clean := r.verify()
	assert.Empty(t, slices.Concat(clean.Damage, clean.Rebuildable))
	assert.Equal(t, r.log.end.Load()-r.log.start(), clean.Bytes)

	r.flipByte(r.paths(queueDirName)[1], slotSize+1)
	r.flipByte(r.paths(keyDirName)[0], keyBuckets*keyTableRow+1)
	r.edit(r.log.active().path, func(f vfs.File) error {
		_, err := f.WriteAt([]byte("torn"), r.log.active().position(r.log.end.Load()))
		return err
	})
	report := r.verify()
	assert.Empty(t, report.Damage)
	assert.EqualValues(t, 4, report.TornBytes)
	require.Len(t, report.Rebuildable, 2)
	requireDamage(t, report.Rebuildable[0], r.paths(queueDirName)[1], slotSize)

	base := filepath.Join(r.options.Dir, baseName)
	r.flipByte(base, 15)
	firstPath, firstPosition := r.damageEntry(first.Offset)
	secondPath, secondPosition := r.damageEntry(second.Offset)
	report = r.verify()
	require.Len(t, report.Damage, 3)
	requireDamage(t, report.Damage[0], base, 0)
	requireDamage(t, report.Damage[1], firstPath, firstPosition)
	requireDamage(t, report.Damage[2], secondPath, secondPosition)
	assert.Equal(t, clean.Entries-2, report.Entries)
}

func TestSalvageGivesUpOnlyWhatIsDamaged(t *testing.T) {
	t.Parallel()
	for _, checkpointed := range []bool{false, true} {
		r := newRig(t, Options{SyncFlush: true, SegmentSize: 3000})
		sent := r.sendMany(orders, 60)
		handle := r.commit(parkEntry("timer")).Offset
		sent = append(sent, r.sendMany(orders, 2)...)
		if checkpointed {
			require.NoError(t, r.Checkpoint())
		}
		r.Abandon()
		path, position := r.damageEntry(sent[5].Offset)
		r.damageEntry(sent[6].Offset)
		last := r.log.active()
		r.edit(last.path, func(f vfs.File) error { return f.Truncate(last.position(sent[61].Offset) + 10) })
		require.Error(t, r.open())

		losses, err := Salvage(r.options)
		require.NoError(t, err)
		require.Len(t, losses, 2)
		requireDamage(t, losses[0].Damage, path, position)
		assert.Equal(t, sent[7].Offset-sent[5].Offset, losses[0].Bytes)

		want := slices.Concat(numbered(0, 5), numbered(7, 61))
		require.NoError(t, r.open())
		assert.Equal(t, want, r.bodies(orders))
		assert.Equal(t, map[string]int64{"timer": handle}, r.parking.all())
		if checkpointed {
			assert.EqualValues(t, 62, r.Bounds(orders).Max, "no offset is used twice")
		}
		r.restart()
		r.flipByte(r.paths(queueDirName)[0], 0)
		assert.Equal(t, want, r.bodies(orders))
		require.NoError(t, r.Close())
		assert.Empty(t, r.verify().Damage)
	}
}

func TestSalvageLeavesAMissingSegmentAlone(t *testing.T) {
	t.Parallel()
	for _, missing := range []int{1, 3} {
		r := newRig(t, Options{SegmentSize: 1})
		r.sendMany(orders, 4)
		require.NoError(t, r.Close())
		require.NoError(t, r.mem.Remove(r.paths(logDirName)[missing]))
		_, err := Salvage(r.options)
		assert.ErrorContains(t, err, "not whole files")
	}
}

func TestUsageOfARunningStore(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.sendMany(orders, 40)
	require.NoError(t, r.Checkpoint())
	r.sendMany(QueueID{"orders", 1}, 10)
	ordersEnd := r.Stats().LogEnd
	r.sendMany(QueueID{"small", 0}, 1)
	end := r.Stats().LogEnd
	usage, err := MeasureUsage(t.Context(), r.options)
	require.NoError(t, err)
	assert.Equal(t, []TopicUsage{{"orders", 2, 50, ordersEnd, 40 * slotSize}, {"small", 1, 1, end - ordersEnd, 0}}, usage.Topics)
	assert.Equal(t, PartUsage{"commit log", r.path(logDirName), 1, end + segmentHeaderSize}, usage.Parts[0])
	assert.Equal(t, PartUsage{"queue index", r.path(queueDirName), 1, 40 * slotSize}, usage.Parts[1])
}
