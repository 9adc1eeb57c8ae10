package store

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRecordsComeBackStamped(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	v4, v6 := netip.MustParseAddrPort("10.0.0.1:1"), netip.MustParseAddrPort("[2001:db8::1]:2")
	for _, topic := range []string{"t", strings.Repeat("long", 70)} {
		for i, hosts := range [][2]netip.AddrPort{{v4, v4}, {v4, v6}, {v6, v4}, {v6, v6}} {
			want := protocol.Record{
				QueueID: 3, Topic: []byte(topic), Body: []byte("body"), BornHost: hosts[0], StoreHost: hosts[1], BornTime: 5,
				Properties: protocol.AppendProperty(nil, protocol.PropKeys, "k"),
			}
			result := r.commit(Entry{Record: want.Append(nil)})
			require.Equal(t, Result{Offset: result.Offset, QueueOffset: int64(i), Time: r.clock.Load()}, result)
			want.QueueOffset, want.LogOffset, want.StoreTime = result.QueueOffset, result.Offset, result.Time
			got, err := r.Read(nil, ReadRequest{Queue: QueueID{topic, 3}, Offset: int64(i)})
			require.NoError(t, err)
			require.Equal(t, want.Append(nil), got.Records)
		}
		require.Len(t, r.query(KeyQuery{Topic: topic, Key: "k"}), 4)
	}
}

func TestBatchIsOneWriteAndSkipsInvalidEntries(t *testing.T) {
	t.Parallel()
	var arrivals []Bounds
	r := newRig(t, Options{OnArrival: func(q QueueID, maxOffset int64) {
		arrivals = append(arrivals, Bounds{int64(q.ID), maxOffset})
	}})
	b := r.appendLater(
		Entry{Record: message(orders, "a")},
		Entry{Record: []byte("not a record")},
		Entry{Record: append(message(orders, "two"), message(orders, "records")...)},
		Entry{Record: message(orders, "unknown machine"), Changes: []Change{{MachinePops, nil}}},
		Entry{Changes: []Change{{machineStore, nil}}},
		Entry{Record: message(QueueID{"orders", 7}, "other")},
		Entry{Record: message(orders, "b")},
	)()
	for i := 1; i <= 4; i++ {
		assert.ErrorIs(t, b.Result(i).Err, ErrInvalidEntry)
	}
	assert.EqualValues(t, 1, b.Result(6).QueueOffset)
	assert.EqualValues(t, 1, r.Stats().Writes)
	assert.Equal(t, []Bounds{{7, 1}, {0, 2}}, arrivals)
	require.NoError(t, r.continueOn(r.mem.Kill()))
	assert.Equal(t, []string{"a", "b"}, r.bodies(orders))
}

func TestAppendDoesNotAllocatePerMessage(t *testing.T) {
	r := newRig(t, Options{Dir: t.TempDir(), Ephemeral: true, OnArrival: func(QueueID, int64) {}})
	record := message(orders, "body", protocol.PropTag, "paid", protocol.PropKeys, "k")
	var b Batch
	allocations := testing.AllocsPerRun(100, func() {
		b.Reset()
		for range 64 {
			b.Add(Entry{Record: record})
		}
		r.Append(&b, nil)
	})
	assert.Zero(t, allocations)
	assert.EqualValues(t, 101*64, r.Bounds(orders).Max)
}

func TestNothingIsVisibleBeforeItsSync(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SyncFlush: true})
	release := r.holdSyncs()
	var waits []func() *Batch
	for _, body := range numbered(0, 50) {
		waits = append(waits, r.appendLater(Entry{Record: message(orders, body, protocol.PropKeys, "k")}, parkEntry(body)))
	}
	assert.Zero(t, r.Bounds(orders))
	assert.Empty(t, r.parking.all())
	assert.Empty(t, r.query(KeyQuery{Topic: "orders", Key: "k"}))
	_, err := r.Lookup(nil, 0)
	assert.ErrorIs(t, err, ErrNotFound)

	release()
	for i, wait := range waits {
		assert.EqualValues(t, i, wait().Result(0).QueueOffset)
	}
	assert.LessOrEqual(t, r.Stats().Syncs, int64(2), "waiting batches share a sync")
	require.NoError(t, r.continueOn(r.mem.Crash()))
	assert.Equal(t, numbered(0, 50), r.bodies(orders))
}

func TestGuardSettlesRivalsInFlight(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SyncFlush: true})
	r.commit(parkEntry("timer"))
	release := r.holdSyncs()
	first := r.appendLater(r.fireEntry("timer"), r.fireEntry("timer"))
	second := r.appendLater(r.fireEntry("timer"), Entry{Guard: Guard{Key: "timer"}}, Entry{Record: message(orders, "next")})
	release()
	assert.NoError(t, first().Result(0).Err)
	assert.ErrorIs(t, first().Result(1).Err, errNotParked)
	assert.ErrorIs(t, second().Result(0).Err, errNotParked)
	assert.ErrorIs(t, second().Result(1).Err, ErrConflict)
	assert.Equal(t, []string{"timer", "next"}, r.bodies(orders))
	r.commit(Entry{Guard: Guard{Key: "timer"}})
}

func TestGuardLetsOneOfManyWritersWin(t *testing.T) {
	t.Parallel()
	for _, syncFlush := range []bool{false, true} {
		r := newRig(t, Options{SyncFlush: syncFlush})
		for _, name := range numbered(0, 50) {
			r.commit(parkEntry(name))
		}
		var writers sync.WaitGroup
		for range 8 {
			writers.Go(func() {
				for _, name := range numbered(0, 50) {
					if _, err := r.Commit(t.Context(), r.fireEntry(name)); err != nil {
						assert.ErrorIs(t, err, errNotParked)
					}
				}
			})
		}
		writers.Wait()
		assert.Equal(t, numbered(0, 50), r.bodies(orders))
	}
}

func TestCommitHonoursItsContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SyncFlush: true})
	r.holdSyncs()
	ctx, cancel := context.WithCancel(t.Context())
	entry := Entry{Guard: Guard{Check: func() error { cancel(); return nil }}}
	_, err := r.Commit(ctx, entry)
	assert.ErrorIs(t, err, ErrOutcomeUnknown)
	_, err = r.Commit(ctx, entry)
	assert.Equal(t, context.Canceled, err, "it surely was not stored")
}

func TestCloseCommitsWhatIsPending(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SyncFlush: true})
	wait := r.appendLater(Entry{Record: message(orders, "last")})
	require.NoError(t, r.Close())
	require.NoError(t, wait().Result(0).Err)
	require.NoError(t, r.Close())
	assert.ErrorIs(t, r.trySend(orders, "late"), ErrClosed)
	assert.ErrorIs(t, r.Checkpoint(), ErrClosed)
	_, err := r.Read(nil, ReadRequest{Queue: orders})
	assert.ErrorIs(t, err, ErrClosed)
	assert.Zero(t, r.mem.OpenFiles())
	require.NoError(t, r.continueOn(r.mem.Crash()))
	assert.Equal(t, []string{"last"}, r.bodies(orders))
}

func TestEmptyStoreNeverWritesOrSyncs(t *testing.T) {
	t.Parallel()
	mem := memfs.NewMem()
	mem.SetFault(func(op memfs.Op, path string) error {
		assert.NotContains(t, []memfs.Op{memfs.OpWrite, memfs.OpSync, memfs.OpSyncDir}, op, path)
		return nil
	})
	s, err := Open(Options{Dir: memPath("data"), FS: mem})
	require.NoError(t, err)
	require.NoError(t, s.Close())
}

func TestDirectoriesAreLocked(t *testing.T) {
	t.Parallel()
	dir, logDir := t.TempDir(), t.TempDir()
	r := newRig(t, Options{Dir: dir, LogDirs: []string{logDir}, Ephemeral: true})
	for _, rival := range []Options{{Dir: dir}, {Dir: t.TempDir(), LogDirs: []string{logDir}}} {
		_, err := Open(rival)
		assert.ErrorIs(t, err, ErrLocked)
	}
	_, err := Verify(t.Context(), Options{Dir: dir})
	assert.ErrorIs(t, err, ErrLocked)
	r.restart()
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	for want, opts := range map[string]Options{
		"needs a directory":  {},
		"cannot be negative": {Dir: "d", SegmentSize: -1},
		"machine id 0":       {Dir: "d", Machines: map[MachineID]Machine{0: nil}},
		"cannot be a commit": {Dir: "d", LogDirs: []string{""}},
	} {
		_, err := Open(opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestLogOffsetsDoNotDependOnSegmentSize(t *testing.T) {
	t.Parallel()
	small, large := newRig(t, Options{SegmentSize: 500}), newRig(t, Options{})
	assert.Equal(t, large.sendMany(orders, 40), small.sendMany(orders, 40))
	assert.Greater(t, small.Stats().Segments, 5)
}

// A replica's log can be durable beyond its commit point, and then be overruled.
func TestDurableButUncommittedTailCanBeDiscarded(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SyncFlush: true, SegmentSize: 1})
	r.commit(parkEntry("timer"))
	r.stop() // the test now moves the commit point itself
	r.loops.Wait()
	r.appendLater(r.fireEntry("timer"))
	discarded := r.appendLater(Entry{Record: message(orders, "discarded")})
	require.NoError(t, r.log.sync())
	r.mu.Lock()
	batches := r.discardUncommitted(errInjected)
	r.mu.Unlock()
	for _, b := range batches {
		r.report(b)
	}
	assert.ErrorIs(t, discarded().Result(0).Err, errInjected)
	crashed := r.mem.Crash()

	again := r.appendLater(r.fireEntry("timer"))
	require.NoError(t, r.flush(false))
	require.NoError(t, again().Result(0).Err)
	assert.Equal(t, []string{"timer"}, r.bodies(orders))

	require.NoError(t, r.continueOn(crashed))
	assert.Empty(t, r.bodies(orders))
	assert.Contains(t, r.parking.all(), "timer")
}

// slowEncoding is a machine whose snapshots take until they are let go.
type slowEncoding struct {
	parking
	encoding, letGo chan struct{}
}

func (m *slowEncoding) Snapshot() Snapshot {
	return InOnePiece(func() []byte {
		close(m.encoding)
		<-m.letGo
		return nil
	})
}

func TestAppendsGoOnWhileACheckpointEncodesTheState(t *testing.T) {
	t.Parallel()
	m := &slowEncoding{encoding: make(chan struct{}), letGo: make(chan struct{})}
	s, err := Open(Options{Dir: memPath("data"), FS: memfs.NewMem(), Machines: map[MachineID]Machine{MachineTimers: m}})
	require.NoError(t, err)
	defer s.Abandon()
	saved := make(chan error)
	go func() { saved <- s.Checkpoint() }()
	<-m.encoding
	_, err = s.Commit(t.Context(), Entry{Record: message(orders, "a")})
	require.NoError(t, err)
	close(m.letGo)
	require.NoError(t, <-saved)
}
