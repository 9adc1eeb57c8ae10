package replica

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
)

func journalOn(disk *memfs.Mem) *journal {
	return &journal{fs: disk, dir: filepath.FromSlash("/data/raft"), fileSize: 2000}
}

func describe(state durable, entries []raftpb.Entry) string {
	text := fmt.Sprint(state)
	for _, e := range entries {
		text += fmt.Sprintf(" %d/%d/%d", e.Index, e.Term, len(e.Data))
	}
	return text
}

func TestAPowerCutLeavesTheJournalBeforeOrAfterASave(t *testing.T) {
	t.Parallel()
	rng, disk := rand.New(rand.NewPCG(3, 4)), memfs.NewMem()
	var cuts []*memfs.Mem
	disk.SetFault(func(memfs.Op, string) error { cuts = append(cuts, disk.CrashPartly(rng)); return nil })
	j := journalOn(disk)
	var state durable
	var log []raftpb.Entry
	for range 200 {
		before, reset := describe(state, log), false
		switch rng.IntN(8) {
		case 0: // A new leader overwrites the tail.
			state.Term, state.Vote, log = state.Term+1, rng.Uint64N(Size), log[:rng.IntN(len(log)+1)]
		case 1, 2:
			n := rng.IntN(len(log) + 1)
			state.Snapshot.Index, log = state.Snapshot.Index+uint64(n), log[n:]
		case 3:
			state.Snapshot.Index, log, reset = state.Snapshot.Index+1+rng.Uint64N(5), nil, true
		}
		added := make([]raftpb.Entry, 1+rng.IntN(3))
		for i := range added {
			added[i] = raftpb.Entry{Index: state.Snapshot.Index + uint64(len(log)+i+1), Term: state.Term, Data: make([]byte, rng.IntN(700))}
		}
		log, cuts = slices.Concat(log, added), nil
		require.NoError(t, j.save(state, reset, added))
		reopen := func(survivor *memfs.Mem) string {
			reopened := journalOn(survivor)
			entries, err := reopened.open()
			require.NoError(t, err)
			return describe(reopened.state, entries)
		}
		for _, survivor := range cuts {
			require.Contains(t, []string{before, describe(state, log)}, reopen(survivor))
		}
		require.Equal(t, describe(state, log), reopen(disk.Crash()))
	}
}

func TestADamagedJournalIsNotTakenForATornOne(t *testing.T) {
	t.Parallel()
	disk := memfs.NewMem()
	j := journalOn(disk)
	require.NoError(t, j.save(durable{Term: 1}, false, nil))
	require.NoError(t, j.save(durable{Term: 2}, false, nil))
	_, err := j.active.WriteAt([]byte{0xff}, frameHeader+3)
	require.NoError(t, err)
	_, err = journalOn(disk).open()
	require.ErrorAs(t, err, new(*store.DamageError))
}

func FuzzJournalFrame(f *testing.F) {
	j := journalOn(memfs.NewMem())
	require.NoError(f, j.save(durable{Term: 1}, false, []raftpb.Entry{{Index: 1, Term: 1, Data: []byte("a")}, {Index: 2, Term: 1}}))
	f.Add(j.buf[frameHeader:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		if frameAt(payload); len(payload) == 0 {
			return
		}
		entries, _ := new(journal).replay(new(journalFile), payload, nil)
		for i, e := range entries {
			require.Equal(t, entries[0].Index+uint64(i), e.Index)
		}
	})
}
