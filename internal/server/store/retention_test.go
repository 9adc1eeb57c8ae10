package store

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRetentionByAgeEmptiesAnIdleStore(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Retention: Retention{MaxAge: time.Hour}})
	old := r.sendMany(orders, 100)
	r.advance(40 * time.Minute)
	require.NoError(t, r.Retain())
	r.sendMany(orders, 50)
	r.restart()
	r.indexKeys()
	require.NoError(t, r.Retain())
	require.Equal(t, Bounds{0, 150}, r.Bounds(orders))

	r.advance(21 * time.Minute)
	require.NoError(t, r.Retain())
	assert.Equal(t, numbered(100, 150), r.bodies(orders))
	_, err := r.Lookup(nil, old[99].Offset)
	assert.ErrorIs(t, err, ErrNotFound)
	assert.Empty(t, r.query(KeyQuery{Topic: "orders", Key: numberedBody(99)}))

	r.advance(time.Hour)
	require.NoError(t, r.Retain())
	assert.Empty(t, r.paths(queueDirName))
	assert.Empty(t, r.paths(keyDirName))
	end := r.Stats().LogEnd
	require.NoError(t, r.continueOn(r.mem.Crash()))
	assert.Equal(t, Bounds{150, 150}, r.Bounds(orders))
	assert.Equal(t, end, r.Stats().LogStart)
	assert.Equal(t, Result{Offset: end, QueueOffset: 150, Time: r.clock.Load()}, r.sendMany(orders, 1)[0])
}

func TestRetentionBySizeShrinksLogAndIndexes(t *testing.T) {
	t.Parallel()
	const limit = 20_000
	r := newRig(t, Options{Retention: Retention{MaxBytes: limit}})
	for range 30 {
		r.sendMany(orders, 50)
		r.indexKeys()
		require.NoError(t, r.Retain())
		require.LessOrEqual(t, r.Stats().LogEnd-r.Stats().LogStart, int64(limit))
	}
	assert.Greater(t, r.Stats().LogEnd-r.Stats().LogStart, int64(limit/2))
	assert.Equal(t, numbered(r.Bounds(orders).Min, 1500), r.bodies(orders))
	for _, dir := range []string{logDirName, queueDirName, keyDirName} {
		assert.LessOrEqual(t, len(r.paths(dir)), 5, dir)
	}
}

func TestPinnedMessagesOutliveTheirSegments(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Retention: Retention{MaxAge: time.Hour}})
	r.commit(parkEntry("timer"))
	r.commit(Entry{Record: message(orders, "popped"), Changes: []Change{{MachineTimers, []byte("+popped")}}})
	handles, records := r.parking.all(), map[string][]byte{}
	for name, handle := range handles {
		records[name], _ = r.Lookup(nil, handle)
	}
	expireAll := func() {
		end := r.Stats().LogEnd
		r.advance(2 * time.Hour)
		require.NoError(t, r.Retain())
		require.Equal(t, end, r.Stats().LogStart)
		require.NoError(t, r.continueOn(r.mem.Crash()))
	}
	for range 3 {
		expireAll()
		for name, handle := range handles {
			got, err := r.Lookup(nil, handle)
			require.NoError(t, err)
			require.Equal(t, records[name], got)
		}
		require.Equal(t, Bounds{1, 1}, r.Bounds(orders), "a copy joins no queue")
		_, err := r.Lookup(nil, r.Stats().LogStart)
		require.ErrorIs(t, err, ErrNotFound, "a copy's place is no handle")
	}
	r.commit(r.fireEntry("timer"))
	r.commit(r.fireEntry("popped"))
	expireAll()
	assert.Zero(t, r.Stats().CarriedBytes)
	assert.Zero(t, r.index.carried.Len())
}

func TestPinsOverTheSizeLimitAreNotCopiedEndlessly(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Retention: Retention{MaxBytes: 2000}})
	for _, name := range numbered(0, 100) {
		r.commit(parkEntry(name))
	}
	require.NoError(t, r.Retain())
	r.restart()
	before := r.Stats()
	require.NoError(t, r.Retain())
	assert.Greater(t, before.CarriedBytes, int64(2000))
	assert.Equal(t, before.LogEnd, r.Stats().LogEnd)
}

func TestDropFreesIndexFilesWithoutARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	second := QueueID{"orders", 1}
	r.sendMany(orders, 40)
	dropped := r.sendMany(second, 50)[45]
	require.NoError(t, r.Checkpoint())
	require.Len(t, r.paths(queueDirName), 2)

	b := r.appendLater(Entry{Drop: &Drop{Topic: "orders", FromQueue: 1}}, Entry{Record: message(second, "again")})()
	assert.Zero(t, b.Result(1).QueueOffset)
	r.eventually(func() bool { return len(r.paths(queueDirName)) == 1 })
	assert.Equal(t, numbered(0, 40), r.bodies(orders))
	assert.Equal(t, []string{"again"}, r.bodies(second))
	_, err := r.Lookup(nil, dropped.Offset)
	assert.ErrorIs(t, err, ErrNotFound)
	assert.Empty(t, r.query(KeyQuery{Topic: "orders", Key: numberedBody(45)}))

	r.commit(Entry{Drop: &Drop{Topic: "orders"}})
	r.eventually(func() bool { return len(r.paths(queueDirName)) == 0 })
	assert.Empty(t, r.Topics())
}

func TestReadersRaceRetentionSafely(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{IndexFileSize: 1, MaxOpenFiles: 2, CheckpointBytes: 3000, Retention: Retention{MaxBytes: 30_000}})
	pinned := r.commit(parkEntry("pinned")).Offset
	done := make(chan struct{})
	var workers sync.WaitGroup
	for _, step := range []func() error{
		r.Retain,
		func() error { return r.keys.catchUp(t.Context(), r.log.synced.Load()) },
		func() error {
			_, err := r.Lookup(nil, pinned)
			return err
		},
		func() error {
			_, err := r.Query(t.Context(), KeyQuery{Topic: "orders", Key: numberedBody(r.Bounds(orders).Min)})
			return err
		},
		func() error {
			got, err := r.Read(nil, ReadRequest{Queue: orders, Offset: r.Bounds(orders).Min})
			assert.Equal(t, strings.Join(numbered(got.Next-int64(got.Count), got.Next), ""), strings.Join(bodiesOf(t, got.Records), ""))
			return err
		},
	} {
		workers.Go(func() {
			for assert.NoError(t, step()) {
				select {
				case <-done:
					return
				default:
				}
			}
		})
	}
	r.sendMany(orders, 2000)
	close(done)
	workers.Wait()
	assert.Zero(t, r.Stats().IndexRepairs, "a deleted file was mistaken for damage")
}

// pinnedRig has 2 MiB of parked messages, and a limit of half that.
func pinnedRig(t *testing.T) (r *rig, pinned int64) {
	r = newRig(t, Options{Retention: Retention{MaxBytes: 1 << 20, MaxAge: time.Hour}, MinFreeBytes: 1})
	for _, name := range numbered(0, 64) {
		entry := parkEntry(name)
		entry.Record = message(orders, strings.Repeat("x", 32<<10))
		r.commit(entry)
	}
	return r, r.End()
}

func TestPinnedMessagesAreCopiedOnlyWhenThatFreesMuchMore(t *testing.T) {
	t.Parallel()
	r, pinned := pinnedRig(t)
	var sent int64
	for sent < 12*pinned {
		r.send(orders, strings.Repeat("x", 128<<10))
		sent += 128 << 10
		require.NoError(t, r.Retain())
		require.Less(t, r.End()-r.Stats().LogStart, 4*pinned+2<<20, "the log stays bounded")
	}
	require.Less(t, r.End()-pinned, sent*3/2)
	require.Positive(t, r.Stats().CarriedBytes)
	for _, handle := range r.parking.all() {
		require.Len(t, r.lookup(handle), 32<<10)
	}
}

func TestCopyingPinnedMessagesIsNotPutOffWhenItMatters(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]func(*rig){
		"they reach their age": func(r *rig) { r.advance(2 * time.Hour) },
		"the disk fills up":    func(r *rig) { r.mem.SetFree(2<<20, r.options.Dir, r.opts.LogDirs[0]) },
		"they are pinned no more": func(r *rig) {
			for name := range r.parking.all() {
				r.commit(r.fireEntry(name))
			}
			r.advance(2 * time.Minute)
		},
	} {
		r, _ := pinnedRig(t)
		r.send(orders, strings.Repeat("x", 512<<10))
		r.send(orders, strings.Repeat("x", 512<<10))
		require.NoError(t, r.Retain())
		require.Zero(t, r.Stats().LogStart)
		event(r)
		require.NoError(t, r.Retain())
		require.Positive(t, r.Stats().LogStart, name)
	}
}
