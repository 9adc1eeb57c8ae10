package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
)

// ledger is what a workload has been promised.
type ledger struct {
	mu     sync.Mutex
	queued map[int64]string // by queue offset
	parked map[string]int64 // handles
	// firing has names whose firing was attempted.
	firing  map[string]bool
	refused []string
}

func newLedger() *ledger {
	return &ledger{queued: map[int64]string{}, parked: map[string]int64{}, firing: map[string]bool{}}
}

func (l *ledger) clone() *ledger {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &ledger{queued: maps.Clone(l.queued), parked: maps.Clone(l.parked), firing: maps.Clone(l.firing), refused: slices.Clone(l.refused)}
}

// work sends, parks, fires, checkpoints and retains, going on after any error.
func (l *ledger) work(r *rig, rng *rand.Rand, steps int) {
	var unfired []string
	for range steps {
		name := fmt.Sprintf("%x", rng.Uint64())
		switch n := rng.IntN(40); {
		case n == 0:
			_ = r.Checkpoint()
		case n == 1:
			_ = r.Retain()
		case n == 2:
			_ = r.keys.catchUp(r.t.Context(), min(r.committed.Load(), r.log.synced.Load()))
		case n < 8:
			l.attempt(r, name, parkEntry(name))
			unfired = append(unfired, name)
		case n < 11 && len(unfired) > 0:
			name, unfired = unfired[len(unfired)-1], unfired[:len(unfired)-1]
			l.mu.Lock()
			l.firing[name] = true
			l.mu.Unlock()
			l.attempt(r, name, r.fireEntry(name))
		default:
			l.attempt(r, name, Entry{Record: message(orders, name)})
		}
	}
}

func (l *ledger) attempt(r *rig, name string, e Entry) {
	result, err := r.Commit(r.t.Context(), e)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil && e.Parked:
		l.parked[name] = result.Offset
	case err == nil:
		l.queued[result.QueueOffset] = name
	case !errors.Is(err, ErrOutcomeUnknown):
		l.refused = append(l.refused, name)
	}
}

// audit checks a recovered store. With durable, every promise must hold;
// without, the store must only be consistent.
func (l *ledger) audit(r *rig, durable bool) {
	t, bounds, bodies, parked := r.t, r.Bounds(orders), r.bodies(orders), r.parking.all()
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(bodies))), int(bounds.Max-bounds.Min), "a message is repeated or missing")
	for name, handle := range parked {
		require.Equal(t, name, r.lookup(handle))
		require.NotContains(t, bodies, name, "fired and still parked")
	}
	for _, name := range l.refused {
		require.NotContains(t, bodies, name, "stored although refused")
	}
	for offset, body := range l.queued {
		if offset >= bounds.Min && offset < bounds.Max {
			require.Equal(t, body, bodies[offset-bounds.Min])
		}
		require.False(t, durable && offset >= bounds.Max, "an acknowledged message is lost")
	}
	for name, handle := range l.parked {
		if durable && !l.firing[name] {
			require.Contains(t, parked, name)
			require.Equal(t, handle, parked[name])
		}
	}
	require.Equal(t, bounds.Max, r.send(orders, "after").QueueOffset)
	require.NoError(t, r.Close())
	report, err := Verify(t.Context(), r.options)
	require.NoError(t, err)
	require.Empty(t, report.Damage)
}

func crashOptions(syncFlush bool) Options {
	return Options{
		SyncFlush: syncFlush, SegmentSize: 2000, IndexFileSize: 1, MaxOpenFiles: 3,
		LogDirs: []string{memPath("a"), memPath("b")}, Retention: Retention{MaxBytes: 9000},
	}
}

// crashAtEveryCall copies the disk before each call that changes it, as a power
// cut or a kill would leave it, and recovers every copy.
func crashAtEveryCall(t *testing.T, seed uint64, syncFlush bool) {
	type crash struct {
		disk     *memfs.Mem
		promised *ledger
		durable  bool
	}
	var (
		mu      sync.Mutex
		crashes []crash
		luck    = rand.New(rand.NewPCG(seed, 1))
		l       = newLedger()
		r       = newRig(t, crashOptions(syncFlush))
		mem     = r.mem
	)
	mem.SetFault(func(op memfs.Op, _ string) error {
		if !slices.Contains([]memfs.Op{memfs.OpWrite, memfs.OpSync, memfs.OpSyncDir, memfs.OpRename, memfs.OpRemove}, op) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		switch promised := l.clone(); luck.IntN(3) {
		case 0:
			crashes = append(crashes, crash{mem.Kill(), promised, true})
		case 1:
			crashes = append(crashes, crash{mem.Crash(), promised, syncFlush})
		default:
			crashes = append(crashes, crash{mem.CrashPartly(luck), promised, syncFlush})
		}
		return nil
	})
	l.attempt(r, "oldest", parkEntry("oldest"))
	l.work(r, rand.New(rand.NewPCG(seed, 2)), 130)
	require.NoError(t, r.Retain())
	require.Positive(t, r.Stats().CarriedBytes)
	require.NoError(t, r.Close())
	for i, c := range crashes {
		require.NoError(t, r.continueOn(c.disk), "seed %d, crash %d", seed, i)
		c.promised.audit(r, c.durable)
	}
}

// failEveryCall runs one workload again and again, failing a later call each time.
func failEveryCall(t *testing.T, seed uint64, syncFlush bool, stride int) {
	for failing := int(seed) % stride; ; failing += stride {
		var mu sync.Mutex
		calls, l, r := 0, newLedger(), newRig(t, crashOptions(syncFlush))
		r.mem.SetFault(func(memfs.Op, string) error {
			mu.Lock()
			defer mu.Unlock()
			if calls++; calls == failing {
				return errInjected
			}
			return nil
		})
		rng := rand.New(rand.NewPCG(seed, 3))
		l.work(r, rng, 90)
		r.Abandon()
		if r.open() == nil {
			l.work(r, rng, 10)
			_ = r.Retain()
			r.Close()
		}
		require.Zero(t, r.mem.OpenFiles())
		survivor := r.mem.Kill()
		if syncFlush {
			survivor = r.mem.CrashPartly(rng)
		}
		require.NoError(t, r.continueOn(survivor), "seed %d, call %d", seed, failing)
		l.audit(r, true)
		if calls < failing {
			return
		}
	}
}

func inBothFlushModes(t *testing.T, run func(t *testing.T, syncFlush bool)) {
	t.Parallel()
	for name, syncFlush := range map[string]bool{"async": false, "sync": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, syncFlush)
		})
	}
}

func TestCrashAtEveryCall(t *testing.T) {
	inBothFlushModes(t, func(t *testing.T, syncFlush bool) { crashAtEveryCall(t, 1, syncFlush) })
}

func TestAnyCallMayFail(t *testing.T) {
	inBothFlushModes(t, func(t *testing.T, syncFlush bool) { failEveryCall(t, 1, syncFlush, 5) })
}

func TestLongCrashesAndFailures(t *testing.T) {
	if os.Getenv("RMQ_TEST_LONG") != "1" {
		t.Skip("set RMQ_TEST_LONG=1")
	}
	inBothFlushModes(t, func(t *testing.T, syncFlush bool) {
		for seed := range uint64(6) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				crashAtEveryCall(t, seed+2, syncFlush)
				failEveryCall(t, seed+2, syncFlush, 1)
			})
		}
	})
}
