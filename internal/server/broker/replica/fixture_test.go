package replica

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

var newFixture = flag.String("new-fixture", "", "write a journal of the current format to this `directory`")

func emptyReplicaStore(t *testing.T) *store.Store {
	s, err := store.Open(store.Options{Dir: "/data", FS: memfs.NewMem(), Group: "fixture"})
	require.NoError(t, err)
	t.Cleanup(s.Abandon)
	return s
}

// writeFixture leaves two files, in which a second leader has replaced the last entry of the first.
func writeFixture(t *testing.T, dir string) {
	leader := emptyReplicaStore(t)
	leader.Lead(1)
	propose := func(body string) []byte {
		var batch store.Batch
		batch.Add(store.Entry{Record: (&protocol.Record{Topic: []byte("orders"), Body: []byte(body)}).Append(nil)})
		leader.Append(&batch, nil)
		return encodeProposal(leader.TakeStaged(1, chunkBytes))
	}
	j := journal{fs: vfs.OS{}, dir: dir, fileSize: 200}
	defer j.close()
	_, err := j.open()
	require.NoError(t, err)
	require.NoError(t, j.save(durable{Term: 1, Snapshot: genesis()}, true, nil))
	require.NoError(t, j.save(durable{Term: 2, Vote: 1, Snapshot: genesis()}, false,
		[]raftpb.Entry{{Index: 2, Term: 2}, {Index: 3, Term: 2, Data: propose("first")}, {Index: 4, Term: 2, Data: []byte("replaced")}}))
	require.NoError(t, j.save(durable{Term: 3, Vote: 2, Snapshot: point{Index: 2, Term: 2}}, false,
		[]raftpb.Entry{{Index: 4, Term: 3}, {Index: 5, Term: 3, Data: propose("second")}}))
}

// Every later version must read these journals. Add fixtures; never change one.
func TestStoredJournalsApply(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, *newFixture)
	}
	fixtures, err := filepath.Glob("testdata/format*")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		g := &Group{opts: Options{Store: emptyReplicaStore(t)}, journal: journal{fs: vfs.WithoutSync(vfs.OS{}), dir: t.TempDir()}}
		require.NoError(t, os.CopyFS(g.journal.dir, os.DirFS(fixture)))
		entries, err := g.journal.open()
		g.journal.close()
		require.NoError(t, err)
		require.Equal(t, durable{Term: 3, Vote: 2, Snapshot: point{Index: 2, Term: 2}}, g.journal.state)
		for _, e := range entries {
			require.NoError(t, g.applyEntry(e))
		}
		require.Equal(t, point{Index: 5, Term: 3, Offset: g.opts.Store.End()}, g.current().applied)

		var bodies []string
		_, err = g.opts.Store.Read(nil, store.ReadRequest{Queue: store.QueueID{Topic: "orders"}, Visit: func(_, _ int64, data []byte) {
			var record protocol.Record
			_, err := record.Decode(data)
			require.NoError(t, err)
			bodies = append(bodies, string(record.Body))
		}})
		require.NoError(t, err)
		require.Equal(t, []string{"first", "second"}, bodies)
	}
}

func TestLaterFormatsAreRefused(t *testing.T) {
	t.Parallel()
	_, err := new(journal).replay(new(journalFile), []byte{journalVersion + 1}, nil)
	require.ErrorIs(t, err, store.ErrNewerFormat)
	require.ErrorIs(t, new(Group).applyEntry(raftpb.Entry{Data: []byte{proposalVersion + 1}}), store.ErrNewerFormat)
}
