package offsets

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
)

// stalledLog holds each batch until the test lets it through to a real store.
type stalledLog struct {
	*store.Store
	held []func()
}

func (l *stalledLog) Append(b *store.Batch, done func()) {
	l.held = append(l.held, func() { l.Store.Append(b, done) })
}

func (l *stalledLog) release(t *testing.T) {
	require.Len(t, l.held, 1, "one write is in flight at a time")
	next := l.held[0]
	l.held = nil
	next()
}

func TestCommitsInFlightUndoNothing(t *testing.T) {
	t.Parallel()
	table := NewTable()
	s, err := store.Open(store.Options{Dir: "/data", FS: memfs.NewMem(), Machines: map[store.MachineID]store.Machine{store.MachineOffsets: table}})
	require.NoError(t, err)
	defer s.Close()
	log := &stalledLog{Store: s}
	writer, flushed := NewWriter(table, log), 0
	flush := func() { writer.Flush(func(err error) { require.NoError(t, err); flushed++ }) }
	kept, deleted := Key{"g", "kept", 0}, Key{"g", "deleted", 0}

	table.Note(kept, 1)
	table.Note(deleted, 1)
	flush()
	_, err = s.Commit(t.Context(), store.Entry{Changes: []store.Change{DeleteQueues("deleted", 0)}})
	require.NoError(t, err)
	log.release(t)
	require.Zero(t, flushed, "the deletion voided the write, so it is made again")

	table.Note(kept, 2)
	flush()
	flush()
	log.release(t)
	require.Equal(t, 1, flushed)
	offset, _ := table.Get(kept)
	require.EqualValues(t, 2, offset, "an older write does not hide a newer commit")
	log.release(t)
	require.Equal(t, 3, flushed)
	require.Empty(t, log.held)

	table.Note(kept, 3)
	require.JSONEq(t, snapshotVersion1, string(table.Snapshot().Bytes()), "a snapshot holds only what the log does")
}

const snapshotVersion1 = `{"v":1,"deletions":1,"commits":[{"g":"g","t":"kept","q":0,"o":2}]}`

func TestFormats(t *testing.T) {
	t.Parallel()
	table := NewTable()
	require.NoError(t, table.Restore([]byte(snapshotVersion1)))
	require.NoError(t, table.Apply(store.Applied{Data: []byte(`{"v":1,"deletions":1,"commits":[{"g":"h","t":"kept","q":3,"o":9}]}`)}))
	require.Equal(t, []string{"g", "h"}, table.Groups("kept"))
	require.NoError(t, table.Apply(store.Applied{Data: []byte(`{"v":1,"deleteGroup":"g"}`)}))
	require.Equal(t, []string{"h"}, table.Groups("kept"))
	require.ErrorIs(t, table.Apply(store.Applied{Data: []byte(`{"v":2,"commits":{}}`)}), store.ErrNewerFormat)
}

func TestFormatsOfResetsAndLocks(t *testing.T) {
	t.Parallel()
	table := NewTable()
	apply := func(data string) { require.NoError(t, table.Apply(store.Applied{Data: []byte(data), Offset: 99})) }
	apply(`{"v":1,"reset":true,"commits":[{"g":"g","t":"t","q":1,"o":5}]}`)
	apply(`{"v":1,"commits":[{"g":"g","t":"t","q":1,"o":8}]}`)
	apply(`{"v":1,"commits":[{"g":"g","t":"t","q":1,"o":8,"r":50}]}`)
	apply(`{"v":1,"locks":[{"g":"g","t":"t","q":1,"c":"a","u":9},{"g":"g","t":"t","q":1,"c":"b"}]}`)
	const snapshot = `{"v":1,"commits":[{"g":"g","t":"t","q":1,"o":5,"r":100}],"locks":[{"g":"g","t":"t","q":1,"c":"a","u":9}]}`
	require.JSONEq(t, snapshot, string(table.Snapshot().Bytes()), "only a consumer that has heard of this reset ends it")

	table = NewTable()
	require.NoError(t, table.Restore([]byte(snapshot)))
	require.JSONEq(t, snapshot, string(table.Snapshot().Bytes()))
	apply(`{"v":1,"commits":[{"g":"g","t":"t","q":1,"o":6,"r":100}]}`)
	apply(`{"v":1,"locks":[{"g":"g","t":"t","q":1,"c":"a"}]}`)
	require.JSONEq(t, `{"v":1,"commits":[{"g":"g","t":"t","q":1,"o":6}]}`, string(table.Snapshot().Bytes()))
}
