package store

import (
	"path/filepath"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

func TestTornTailIsCutAtEveryLength(t *testing.T) {
	t.Parallel()
	logger, logged := test.NewNullLogger()
	r := newRig(t, Options{Logger: logger})
	r.sendMany(orders, 2)
	require.NoError(t, r.flush(false))
	last := r.sendMany(orders, 1)[0]
	g, size, killed := r.log.active(), r.Stats().LogEnd-last.Offset, r.mem.Kill()
	r.shut()
	for kept := int64(1); kept < size; kept++ {
		r.mem = killed.Kill()
		r.edit(g.path, func(f vfs.File) error { return f.Truncate(g.position(last.Offset) + kept) })
		require.NoError(t, r.continueOn(r.mem))
		require.Equal(t, kept, r.Stats().CutBytes)
		require.Equal(t, g.path, logged.LastEntry().Data["file"])
		require.Equal(t, last, r.sendMany(orders, 1)[0])
		require.Equal(t, numbered(0, 3), r.bodies(orders))
	}
}

func TestDamageToSyncedDataIsNeverCut(t *testing.T) {
	t.Parallel()
	for name, entry := range map[string]int{"first": 0, "middle": 10, "last": 19} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{SyncFlush: true, SegmentSize: 1000})
			sent := r.sendMany(orders, 20)
			path, position := r.damageEntry(sent[entry].Offset)
			r.Abandon()
			before, _ := r.mem.Size(path)
			requireDamage(t, r.open(), path, position)

			require.NoError(t, r.mem.Remove(filepath.Join(r.options.Dir, syncedName)))
			requireDamage(t, r.open(), path, position)
			after, _ := r.mem.Size(path)
			assert.Equal(t, before, after)
		})
	}
}

func TestMissingSegmentIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SegmentSize: 1000})
	r.sendMany(orders, 30)
	require.NoError(t, r.Close())
	whole := r.mem
	for _, path := range r.paths(logDirName) {
		without := whole.Kill()
		require.NoError(t, without.Remove(path))
		require.ErrorContains(t, r.continueOn(without), "are missing")
	}
}

func TestReadStopsAtDamageAndNamesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	sent := r.sendMany(orders, 50)
	r.restart()
	path, position := r.damageEntry(sent[3].Offset)
	check := func() {
		got, err := r.Read(nil, ReadRequest{Queue: orders})
		require.NoError(t, err)
		assert.Equal(t, numbered(0, 3), bodiesOf(t, got.Records))
		_, err = r.Read(nil, ReadRequest{Queue: orders, Offset: got.Next})
		requireDamage(t, err, path, position)
		got, err = r.Read(nil, ReadRequest{Queue: orders, Offset: 4, MaxMessages: 100})
		require.NoError(t, err)
		assert.Equal(t, numbered(4, 50), bodiesOf(t, got.Records))
	}
	check()
	_, err := r.Lookup(nil, sent[3].Offset)
	requireDamage(t, err, path, position)
	r.flipByte(r.paths(queueDirName)[0], 0) // an index rebuilt around the damage still reports it
	check()
}

// agedRig has index files, a deleted queue, a reused one, emptied ones, and state whose
// entries retention has dropped.
func agedRig(t *testing.T) (r *rig, check func()) {
	r = newRig(t, Options{SegmentSize: 4000, IndexFileSize: 1000, Retention: Retention{MaxBytes: 40_000}})
	expired, reused, deleted := QueueID{"expired", 0}, QueueID{"reused", 1}, QueueID{"deleted", 0}
	r.sendMany(expired, 5)
	handle := r.commit(parkEntry("pinned")).Offset
	r.sendMany(orders, 300)
	r.sendMany(reused, 9)
	r.sendMany(deleted, 3)
	r.commit(Entry{Drop: &Drop{Topic: "reused"}})
	r.commit(Entry{Drop: &Drop{Topic: "deleted"}})
	r.sendMany(reused, 2)
	emptied, refilled := QueueID{"reused", 2}, QueueID{"reused", 3}
	for _, q := range []QueueID{emptied, refilled} {
		r.sendMany(q, 3)
		r.commit(Entry{Drop: &Drop{Topic: q.Topic, FromQueue: q.ID, Empty: true}})
	}
	r.commit(Entry{Record: message(refilled, "next")})
	require.NoError(t, r.Retain())
	r.sendMany(orders, 10)
	r.commit(parkEntry("recent"))
	require.NoError(t, r.Retain())
	first := r.Bounds(orders).Min
	require.Positive(t, first)
	return r, func() {
		t.Helper()
		assert.Equal(t, numbered(first, 310), r.bodies(orders))
		assert.Equal(t, numbered(0, 2), r.bodies(reused))
		assert.Equal(t, Bounds{5, 5}, r.Bounds(expired))
		assert.Equal(t, []Bounds{{3, 3}, {3, 4}}, []Bounds{r.Bounds(emptied), r.Bounds(refilled)})
		assert.Equal(t, []string{"next"}, r.bodies(refilled))
		assert.Equal(t, []string{"expired", "orders", "reused"}, r.Topics())
		assert.Equal(t, 2, r.parking.Applied)
		assert.Equal(t, "pinned", r.lookup(handle))
		assert.Equal(t, numbered(299, 300), r.query(KeyQuery{Topic: "orders", Key: numberedBody(299)}))
	}
}

func TestIndexesAreRebuilt(t *testing.T) {
	t.Parallel()
	removeAll := func(dirs ...string) func(*rig) {
		return func(r *rig) {
			for _, dir := range dirs {
				for _, path := range r.paths(dir) {
					require.NoError(r.t, r.mem.Remove(path))
				}
			}
		}
	}
	for name, spoil := range map[string]func(*rig){
		"all deleted":        removeAll(indexDirName, queueDirName, keyDirName),
		"checkpoint deleted": removeAll(indexDirName),
		"queues deleted":     removeAll(queueDirName),
		"checkpoint damaged": func(r *rig) { r.flipByte(r.paths(indexDirName)[0], 20) },
		"slot damaged":       func(r *rig) { r.flipByte(r.paths(queueDirName)[2], 100) },
		"file cut short": func(r *rig) {
			r.edit(r.paths(queueDirName)[1], func(f vfs.File) error { return f.Truncate(30) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, check := agedRig(t)
			require.NoError(t, r.Close())
			spoil(r)
			r.options.CheckpointBytes = 2000 // so that the rebuild spills as it goes
			require.NoError(t, r.open())
			check()
			r.restart()
			check()
			assert.Zero(t, r.Stats().ReplayedBytes)
			assert.Zero(t, r.Stats().IndexRepairs)
		})
	}
}

func TestLogWithoutItsStateIsRefusedNotDeleted(t *testing.T) {
	t.Parallel()
	r, _ := agedRig(t)
	require.NoError(t, r.Close())
	segments := r.paths(logDirName)
	for _, name := range []string{checkpointName, baseName, syncedName} {
		require.NoError(t, r.mem.Remove(filepath.Join(r.options.Dir, name)))
	}
	assert.ErrorContains(t, r.open(), "are missing")
	assert.Equal(t, segments, r.paths(logDirName))
}

func TestRestartReplaysOnlyTheTail(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SegmentSize: 50_000})
	r.sendMany(orders, 1000)
	require.NoError(t, r.Checkpoint())
	assert.Empty(t, r.index.view(orders).tail, "saved slots leave memory")
	tail := r.sendMany(orders, 5)
	require.NoError(t, r.continueOn(r.mem.Kill()))
	assert.Equal(t, r.Stats().LogEnd-tail[0].Offset, r.Stats().ReplayedBytes)
	assert.Equal(t, numbered(0, 1005), r.bodies(orders))
}

func TestCheckpointsComeByThemselves(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{CheckpointBytes: 10_000})
	r.sendMany(orders, 1000)
	r.eventually(func() bool { return len(r.index.view(orders).tail) < 100 })
}

func TestSizesChangeBetweenRestarts(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	var total int64
	for _, size := range []int64{1 << 30, 900, 1 << 20, 1, 5000} {
		r.options.SegmentSize, r.options.IndexFileSize = size, size
		r.restart()
		r.sendMany(orders, 70)
		total += 70
		require.NoError(t, r.Checkpoint())
		require.Equal(t, numbered(0, total), r.bodies(orders))
	}
}

func TestLaterFormatsAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.commit(parkEntry("timer"))
	g := r.log.active()
	require.NoError(t, r.Close())

	_, err := Open(Options{Dir: r.options.Dir, FS: r.mem})
	assert.ErrorIs(t, err, ErrNewerFormat, "a machine is unknown")

	header := append([]byte(segmentMagic), 0, 0, 0, formatVersion+1, 0, 0, 0, 0, 0, 0, 0, 0)
	putUint32(header[12:], checksum(0, header[:12]))
	r.edit(g.path, func(f vfs.File) error {
		_, err := f.WriteAt(header, 0)
		return err
	})
	assert.ErrorIs(t, r.open(), ErrNewerFormat)
}
