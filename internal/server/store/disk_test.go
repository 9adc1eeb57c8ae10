package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
)

func TestTenThousandQueuesCostLittle(t *testing.T) {
	t.Parallel()
	for _, perQueue := range []int{1, minSpill} {
		queues := int32(10_000)
		if perQueue > 1 {
			queues = 1100 // each with a file of its own
		}
		r := newRig(t, Options{})
		id := func(i int32) QueueID { return QueueID{fmt.Sprint("topic", i/8), i % 8} }
		var b Batch
		for i := range queues * int32(perQueue) {
			b.Add(Entry{Record: message(id(i%queues), "body")})
		}
		r.Append(&b, nil)
		r.restart()
		for i := range queues {
			got, err := r.Read(nil, ReadRequest{Queue: id(i)})
			require.NoError(t, err)
			require.Equal(t, perQueue, got.Count)
		}
		assert.LessOrEqual(t, r.mem.OpenFiles(), 260)
		usage, err := MeasureUsage(t.Context(), r.options)
		require.NoError(t, err)
		var allocated int64 // at most: nothing is sparse, and a file wastes under a block
		for _, part := range usage.Parts {
			allocated += part.Bytes + int64(part.Files)*4096
		}
		assert.Less(t, allocated, int64(12<<20))
	}
}

func TestFreeSpaceFloorRefusesOnlyMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SegmentSize: 1})
	r.mem.SetFree(1 << 30) // a terabyte that is 99.9% full still has room
	r.sendMany(orders, 3)

	r.mem.SetFree(255 << 20)
	err := r.trySend(orders, "refused")
	assert.ErrorIs(t, err, ErrDiskFull)
	assert.ErrorContains(t, err, "has 255 MiB free and 256 MiB are kept in reserve")
	assert.ErrorIs(t, r.Stats().Refusal, ErrDiskFull)
	r.commit(Entry{Changes: []Change{{MachineTimers, []byte("-ack")}}})
	assert.Equal(t, numbered(0, 3), r.bodies(orders))

	r.mem.SetFree(1 << 30)
	r.sendMany(orders, 1)
	assert.NoError(t, r.Stats().Refusal)
	r.restart()
	assert.Equal(t, numbered(0, 4), r.bodies(orders))
}

func TestFloorIsNoticedInTheMiddleOfASegment(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{MinFreeBytes: 1000})
	r.mem.SetFree(1500)
	r.sendMany(orders, 2)
	r.mem.SetFree(1100)
	assert.ErrorIs(t, r.trySend(orders, strings.Repeat("x", 200)), ErrDiskFull)
}

func TestSeveralLogDirectories(t *testing.T) {
	t.Parallel()
	a, b, c := memPath("a"), memPath("b"), memPath("c")
	r := newRig(t, Options{LogDirs: []string{a, b, a + "/"}, SegmentSize: 1})
	r.sendMany(orders, 4)
	assert.Len(t, r.paths(a), 2)
	assert.Len(t, r.paths(b), 2)

	r.mem.SetFree(0, a)
	r.sendMany(orders, 4)
	assert.Len(t, r.paths(a), 2)

	r.options.LogDirs, r.options.SegmentSize = []string{c}, 0
	r.restart()
	r.sendMany(orders, 1)
	assert.Len(t, r.paths(c), 1)
	r.restart()
	assert.Equal(t, numbered(0, 9), r.bodies(orders), "directories that left the list are still read")

	r.SetRetention(Retention{MaxBytes: 200})
	require.NoError(t, r.Retain())
	assert.Empty(t, append(r.paths(a), r.paths(b)...))
}

func TestFailedWriteIsUndone(t *testing.T) {
	t.Parallel()
	for _, syncFlush := range []bool{false, true} {
		r := newRig(t, Options{SyncFlush: syncFlush})
		r.commit(parkEntry("timer"))
		r.sendMany(orders, 2)
		r.failLog(memfs.OpWrite)
		b := r.appendLater(r.fireEntry("timer"), Entry{Drop: &Drop{Topic: "orders"}}, parkEntry("a"), parkEntry("b"))()
		for i := range b.Len() {
			assert.ErrorIs(t, b.Result(i).Err, ErrWriteFailed)
			assert.ErrorIs(t, b.Result(i).Err, errInjected)
		}
		assert.ErrorIs(t, r.Stats().Refusal, ErrWriteFailed)
		assert.Equal(t, numbered(0, 2), r.bodies(orders))
		killed := r.mem.Kill()

		r.failLog()
		assert.EqualValues(t, 2, r.commit(r.fireEntry("timer")).QueueOffset)
		assert.NoError(t, r.Stats().Refusal)

		require.NoError(t, r.continueOn(killed))
		assert.Equal(t, numbered(0, 2), r.bodies(orders), "the half that was written is gone")
	}
}

func TestWriteThatCannotBeUndoneStopsWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.sendMany(orders, 2)
	r.failLog(memfs.OpWrite, memfs.OpTruncate)
	assert.ErrorIs(t, r.trySend(orders, "unknown"), ErrOutcomeUnknown)
	r.failLog()
	assert.ErrorIs(t, r.trySend(orders, "refused"), ErrWriteFailed)
	r.restart()
	r.sendMany(orders, 1)
	assert.Equal(t, numbered(0, 3), r.bodies(orders))
}

func TestFailedSyncIsNeverRetried(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SyncFlush: true})
	r.sendMany(orders, 2)
	end := r.Stats().LogEnd
	r.failLog(memfs.OpSync)
	assert.ErrorIs(t, r.trySend(orders, "unknown"), ErrOutcomeUnknown)
	assert.Equal(t, end, r.Stats().LogEnd, "the uncommitted tail is cut")
	r.failLog()
	assert.ErrorIs(t, r.trySend(orders, "refused"), ErrWriteFailed)
	assert.Equal(t, numbered(0, 2), r.bodies(orders))
	assert.ErrorIs(t, r.Close(), errInjected)
	require.NoError(t, r.continueOn(r.mem.Crash()))
	assert.Equal(t, numbered(0, 2), r.bodies(orders))
}

func TestSyncThatCouldNotStartIsRetried(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SyncFlush: true, SegmentSize: 1})
	r.sendMany(orders, 1)
	var failed atomic.Bool
	r.mem.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpSyncDir && !failed.Swap(true) {
			return errInjected
		}
		return nil
	})
	r.sendMany(orders, 1)
	assert.True(t, failed.Load())
}

func TestFailingCheckpointsBoundMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{CheckpointBytes: 1000})
	r.mem.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpRename {
			return errInjected
		}
		return nil
	})
	require.ErrorIs(t, r.Checkpoint(), errInjected)
	var err error
	for sent := 0; err == nil && sent < 100; sent++ {
		err = r.trySend(orders, "body")
	}
	assert.ErrorIs(t, err, ErrWriteFailed)
	r.mem.SetFault(nil)
	require.NoError(t, r.Checkpoint())
	assert.NoError(t, r.trySend(orders, "body"))
}

func TestUndecodableChangeStopsWritesAndCheckpoints(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	_, err := r.Commit(t.Context(), Entry{Changes: []Change{{MachineTimers, []byte("?")}}})
	assert.ErrorContains(t, err, "unknown change")
	assert.ErrorIs(t, r.trySend(orders, "refused"), ErrWriteFailed)
	assert.Error(t, r.Close())
	assert.ErrorContains(t, r.open(), "log offset 0")
}

func TestAnotherStoresSegmentsAreLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.sendMany(orders, 1)
	require.NoError(t, r.Close())
	r.options.LogDirs = []string{memPath("theirs")}
	foreign, err := createSegment(r.files, memPath("theirs"), 1<<20)
	require.NoError(t, err)
	assert.ErrorContains(t, r.open(), "is not part of this log")
	assert.Equal(t, []string{foreign.path}, r.paths(memPath("theirs")))
}

func TestSlowDiskBoundsWhatIsPending(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SyncFlush: true})
	r.maxPending = 100
	release := r.holdSyncs()
	taken, refused := r.appendLater(parkEntry("taken")), r.appendLater(parkEntry("refused"))
	release()
	assert.NoError(t, taken().Result(0).Err)
	assert.ErrorIs(t, refused().Result(0).Err, ErrBusy)
	r.commit(parkEntry("taken again"))
}
