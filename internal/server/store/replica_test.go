package store

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
)

func newReplica(t testing.TB, segmentSize int64) *rig {
	return newRig(t, Options{Group: "broker-a", SegmentSize: segmentSize})
}

// replicate plays the group: it commits what leader has staged in term 1, one entry at a time.
func replicate(leader *rig, followers ...*rig) {
	for {
		offset, entries := leader.TakeStaged(1, 1)
		if len(entries) == 0 {
			return
		}
		for _, r := range append(followers, leader) {
			require.NoError(r.t, r.Follow(1, offset, entries))
		}
	}
}

func (r *rig) commitWith(followers []*rig, entries ...Entry) *Batch {
	wait := r.appendLater(entries...)
	replicate(r, followers...)
	return wait()
}

func (r *rig) sendWith(n int, followers ...*rig) {
	for range n {
		require.NoError(r.t, r.commitWith(followers, Entry{Record: message(orders, numberedBody(r.Bounds(orders).Max))}).Result(0).Err)
	}
}

// copyFrom does one step of catching up, and reports whether there was one to do.
func (r *rig) copyFrom(source *rig) (bool, error) {
	offset := r.End()
	entries, err := source.Export(offset, 500)
	if err == nil {
		return len(entries) > 0, r.Follow(0, offset, entries)
	}
	require.ErrorIs(r.t, err, ErrNotFound)
	base, err := source.Base()
	require.NoError(r.t, err)
	return true, r.Install(base)
}

func (r *rig) catchUp(source *rig) (err error) {
	for more := true; more && err == nil; {
		more, err = r.copyFrom(source)
	}
	return err
}

func TestReplicasAgreeWhateverTheirSegments(t *testing.T) {
	t.Parallel()
	leader, follower := newReplica(t, 0), newReplica(t, 300)
	require.ErrorIs(t, follower.trySend(orders, "refused"), ErrNotLeader)
	leader.Lead(1)

	wait := leader.appendLater(parkEntry("timer"), Entry{Record: message(orders, numberedBody(0))})
	assert.Empty(t, leader.bodies(orders), "nothing shows before the group commits it")
	assert.Zero(t, leader.Stats().LogEnd)
	replicate(leader, follower, follower) // twice is harmless
	handle := wait().Result(0).Offset
	leader.sendWith(9, follower)

	follower.restart()
	assert.Equal(t, numbered(0, 10), follower.bodies(orders))
	assert.Equal(t, "timer", follower.lookup(handle))
	assert.Equal(t, 1, follower.parking.Applied)
	assert.Equal(t, leader.End(), follower.End())
}

func TestResigningForgetsWhatWasStaged(t *testing.T) {
	t.Parallel()
	r := newReplica(t, 0)
	r.Lead(1)
	r.commitWith(nil, parkEntry("timer"))
	first, second := r.appendLater(r.fireEntry("timer")), r.appendLater(r.fireEntry("timer"))
	r.Resign()
	require.ErrorIs(t, first().Result(0).Err, ErrOutcomeUnknown)
	require.ErrorIs(t, second().Result(0).Err, ErrConflict)
	_, staged := r.TakeStaged(1, 1<<20)
	require.Empty(t, staged)

	r.Lead(1)
	again := r.commitWith(nil, r.fireEntry("timer"), r.fireEntry("timer"))
	require.NoError(t, again.Result(0).Err, "the guard's claim is gone")
	assert.Zero(t, again.Result(0).QueueOffset, "the queue offset is free again")
	assert.ErrorIs(t, again.Result(1).Err, errNotParked)
}

func TestAReplicaTakesOnlyWhatContinuesItsLog(t *testing.T) {
	t.Parallel()
	leader, other := newReplica(t, 0), newReplica(t, 0)
	leader.Lead(1)
	leader.sendWith(2)
	entries, err := leader.Export(0, 1<<20)
	require.NoError(t, err)
	half := len(entries) / 2

	require.ErrorIs(t, other.Follow(0, int64(half), entries[half:]), ErrInvalidEntry)
	require.ErrorIs(t, other.Follow(0, 0, entries[:half+1]), ErrInvalidEntry)
	other.Lead(2)
	require.ErrorIs(t, other.Follow(1, 0, entries), ErrLeading)
	assert.Zero(t, other.End())
}

// expiredLeader has carried a pinned message forward and dropped the start of its log, of which follower has a part.
func expiredLeader(t *testing.T, follower *rig) (leader *rig, handle int64) {
	leader = newReplica(t, 1000)
	leader.Lead(1)
	handle = leader.commitWith([]*rig{follower}, parkEntry("timer")).Result(0).Offset
	leader.sendWith(3, follower)
	leader.sendWith(77)
	leader.SetRetention(Retention{MaxBytes: 8000})
	retained := make(chan error, 1)
	go func() { retained <- leader.Retain() }()
	leader.eventually(func() bool { replicate(leader); return len(retained) > 0 })
	require.NoError(t, <-retained)
	leader.SetRetention(Retention{})
	require.Greater(t, leader.Stats().LogStart, follower.End())
	return leader, handle
}

func TestAReplicaSurvivesAPowerCutAtEveryStepOfAnInstall(t *testing.T) {
	t.Parallel()
	follower := newReplica(t, 2000)
	leader, handle := expiredLeader(t, follower)
	check := func(r *rig) {
		require.NoError(t, r.catchUp(leader))
		require.True(t, r.Whole())
		require.Equal(t, leader.Bounds(orders), r.Bounds(orders))
		require.Equal(t, leader.bodies(orders), r.bodies(orders))
		require.Equal(t, "timer", r.lookup(handle))
		require.Equal(t, leader.parking.Snapshot().Bytes(), r.parking.Snapshot().Bytes())
	}
	require.NoError(t, follower.Sync())
	cuts := make(chan *memfs.Mem, 10_000)
	follower.mem.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpSync || op == memfs.OpSyncDir || op == memfs.OpRemove || op == memfs.OpRename {
			cuts <- follower.mem.Crash()
			cuts <- follower.mem.Kill()
		}
		return nil
	})
	check(follower)
	follower.mem.SetFault(func(memfs.Op, string) error { return nil })
	follower.restart()
	assert.Equal(t, leader.End(), follower.End())
	check(follower)

	require.Greater(t, len(cuts), 10)
	for survivor := newReplica(t, 2000); len(cuts) > 0; {
		require.NoError(t, survivor.continueOn(<-cuts))
		check(survivor)
	}
}

func TestAFollowerKeepsPinnedMessagesUntilTheyAreCarried(t *testing.T) {
	t.Parallel()
	leader, follower := newReplica(t, 1000), newReplica(t, 700)
	leader.Lead(1)
	leader.sendWith(10, follower)
	handle := leader.commitWith([]*rig{follower}, parkEntry("timer")).Result(0).Offset
	leader.sendWith(60, follower)
	follower.SetRetention(Retention{MaxBytes: 3000})
	require.NoError(t, follower.Retain())
	assert.Positive(t, follower.Stats().LogStart)
	assert.LessOrEqual(t, follower.Stats().LogStart, handle)

	leader.SetRetention(Retention{MaxBytes: 3000})
	leader.eventually(func() bool {
		leader.upkeepWanted.Raise()
		replicate(leader, follower)
		return leader.Stats().LogStart > handle
	})
	require.NoError(t, follower.Retain())
	assert.Greater(t, follower.Stats().LogStart, handle)
	assert.Equal(t, "timer", follower.lookup(handle))
}

func TestLoneAndReplicatedStoresAreKeptApart(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ was, now, refusal string }{
		{"", "a", "lone broker's data"},
		{"a", "", `belongs to the replica group "a"`},
		{"a", "b", `not to "b"`},
	} {
		r := newRig(t, Options{Group: c.was})
		if c.was == "" {
			r.send(orders, "mine")
		}
		require.NoError(t, r.Close())
		r.options.Group = c.now
		assert.ErrorContains(t, r.open(), c.refusal, fmt.Sprint(c))
	}
}

func FuzzFollow(f *testing.F) {
	leader := newReplica(f, 0)
	leader.Lead(1)
	leader.commitWith(nil, parkEntry("timer"))
	entries, err := leader.Export(0, 1<<20)
	require.NoError(f, err)
	f.Add(entries)
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= headerSize {
			putUint32(data, uint32(len(data)))
			reseal(data, exportSalt)
		}
		r := newReplica(t, 0)
		if r.Follow(0, 0, data) == nil {
			require.EqualValues(t, len(data), r.End())
		}
	})
}
