package store

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestReadLimitsAndFilters(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SegmentSize: 3000, IndexFileSize: 1})
	for i, body := range numbered(0, 100) {
		r.send(orders, body, protocol.PropTag, []string{"A", "B", "中", "D"}[i%4])
		if i == 79 {
			require.NoError(t, r.Checkpoint()) // so that reads cross files, and into memory
		}
	}
	size := len(message(orders, numberedBody(0), protocol.PropTag, "A"))
	endsIn7 := func(record []byte) bool { return strings.HasSuffix(bodiesOf(t, record)[0], "7") }
	for name, test := range map[string]struct {
		request ReadRequest
		want    []int64
		next    int64
	}{
		"count":           {ReadRequest{Offset: 30, MaxMessages: 4}, []int64{30, 31, 32, 33}, 34},
		"into memory":     {ReadRequest{Offset: 79, MaxMessages: 2}, []int64{79, 80}, 81},
		"bytes":           {ReadRequest{MaxBytes: 2*size + 1}, []int64{0, 1}, 2},
		"oversized first": {ReadRequest{MaxBytes: 1}, []int64{0}, 1},
		"huge limits":     {ReadRequest{Offset: 99, MaxMessages: math.MaxInt, MaxScan: math.MaxInt}, []int64{99}, 100},
		"at the end":      {ReadRequest{Offset: 100}, nil, 100},
		"past the end":    {ReadRequest{Offset: math.MaxInt64}, nil, 100},
		"before":          {ReadRequest{Offset: -1}, nil, 0},
		"tags":            {ReadRequest{Offset: 90, TagHashes: []int32{'A', 20013}}, []int64{90, 92, 94, 96, 98}, 100},
		"scan limit":      {ReadRequest{TagHashes: []int32{1}, MaxScan: 50}, nil, 50},
		"predicate":       {ReadRequest{Match: endsIn7, MaxMessages: 2}, []int64{7, 17}, 18},
		"both":            {ReadRequest{Match: endsIn7, TagHashes: []int32{'B'}, MaxScan: 60}, []int64{17, 37, 57}, 60},
	} {
		var visited []int64
		test.request.Queue = orders
		test.request.Visit = func(queueOffset, handle int64, _ []byte) {
			assert.Equal(t, numberedBody(queueOffset), r.lookup(handle))
			visited = append(visited, queueOffset)
		}
		got, err := r.Read([]byte("head"), test.request)
		require.NoError(t, err, name)
		assert.Equal(t, test.want, visited, name)
		assert.Len(t, bodiesOf(t, bytes.TrimPrefix(got.Records, []byte("head"))), len(test.want), name)
		assert.Equal(t, ReadResult{Records: got.Records, Count: len(test.want), Next: test.next, Work: got.Work, Bounds: Bounds{0, 100}}, got, name)
	}
}

func TestNeighboursShareOneRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	for i := range int32(4 * 32) {
		r.send(QueueID{"orders", i % 4}, strings.Repeat("x", 1024))
	}
	var reads atomic.Int64
	r.mem.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpRead {
			reads.Inc()
		}
		return nil
	})
	assert.Len(t, r.bodies(orders), 32)
	assert.EqualValues(t, 1, reads.Load())
}

func TestLookupAcceptsOnlyHandles(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SegmentSize: 1000})
	want := map[int64]string{}
	for _, body := range numbered(0, 5) {
		want[r.send(orders, body).Offset] = body
		want[r.commit(parkEntry(body)).Offset] = body
		r.commit(Entry{Changes: []Change{{MachineTimers, []byte("-none")}}})
	}
	// A body that is itself a well-formed entry, at the very offset where it lands.
	const bodyAt = headerSize + 88
	at := r.Stats().LogEnd + bodyAt
	inner := rawEntry(appendEntry(nil, &Entry{Record: message(orders, "inner")}, 0, 0))
	inner.record().stamp(0, at, 1)
	inner.seal(at, 1, 0)
	want[r.send(orders, string(inner)).Offset] = string(inner)

	handles := []int64{math.MinInt64, math.MaxInt64, 1 << 32}
	for handle := int64(-2); handle < r.Stats().LogEnd+2; handle++ {
		handles = append(handles, handle)
	}
	for _, handle := range handles {
		if body, ok := want[handle]; ok {
			require.Equal(t, body, r.lookup(handle))
			continue
		}
		_, err := r.Lookup(nil, handle)
		require.ErrorIs(t, err, ErrNotFound, handle)
	}
	got, err := r.Lookup(append(make([]byte, 0, 1000), "head"...), 0)
	require.NoError(t, err)
	assert.Equal(t, numbered(0, 1), bodiesOf(t, bytes.TrimPrefix(got, []byte("head"))))
}

func TestOffsetByTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	start := r.clock.Load()
	for range 40 {
		r.sendMany(orders, 2)
		r.advance(10 * time.Millisecond)
	}
	r.restart()
	r.advance(-time.Hour)
	r.sendMany(orders, 1)
	for after, want := range map[int64]int64{-5: 0, 0: 0, 1: 2, 10: 2, 205: 42, 390: 78, 391: 81} {
		got, err := r.OffsetAt(orders, start+after)
		require.NoError(t, err)
		assert.Equal(t, want, got, after)
	}
	at, err := r.TimeAt(orders, 3)
	require.NoError(t, err)
	assert.Equal(t, start+10, at)
	_, err = r.TimeAt(orders, 81)
	assert.ErrorIs(t, err, ErrNotFound)
}

func TestQueryByKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SegmentSize: 2000})
	start := r.clock.Load()
	for _, body := range numbered(0, 60) {
		r.send(orders, body, protocol.PropKeys, "all  k"+body+" all", protocol.PropUniqueKey, "u"+body)
		r.send(QueueID{"other", 0}, "other", protocol.PropKeys, "all")
		r.commit(Entry{Record: message(orders, "parked", protocol.PropKeys, "all"), Parked: true})
		r.advance(time.Millisecond)
	}
	check := func() {
		t.Helper()
		assert.Len(t, r.query(KeyQuery{Topic: "orders", Key: "all"}), 60)
		assert.Equal(t, []string{"m000059", "m000058"}, r.query(KeyQuery{Topic: "orders", Key: "all", MaxMessages: 2}))
		assert.Equal(t, []string{"m000059"}, r.query(KeyQuery{Topic: "orders", Key: "all", MaxBytes: 1}))
		assert.Equal(t, []string{"m000021", "m000020"}, r.query(KeyQuery{Topic: "orders", Key: "all", Begin: start + 20, End: start + 21}))
		assert.Equal(t, []string{"m000007"}, r.query(KeyQuery{Topic: "orders", Key: "km000007"}))
		assert.Equal(t, []string{"m000007"}, r.query(KeyQuery{Topic: "orders", Key: "um000007", Unique: true}))
		assert.Empty(t, r.query(KeyQuery{Topic: "orders", Key: "km000007", Unique: true}))
		assert.Empty(t, r.query(KeyQuery{Topic: "orders", Key: ""}))
		assert.Equal(t, slices.Repeat([]string{"parked"}, 60), r.query(KeyQuery{Key: "all"}))
	}
	check()
	r.indexKeys()
	r.restart()
	files := r.paths(keyDirName)
	require.Len(t, files, r.Stats().Segments-1)
	check()

	r.edit(files[1], func(f vfs.File) error { return f.Truncate(5) })
	r.flipByte(files[2], int64(keyHash([]byte("orders"), []byte("all"))%keyBuckets)*keyTableRow+9)
	check()
	assert.EqualValues(t, 2, r.Stats().IndexRepairs)
	r.indexKeys()
	assert.Equal(t, files, r.paths(keyDirName))
	check()
}

func TestIndexedQueryReadsOnlyItsMatches(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.keys.spanBytes = 4000
	r.sendMany(orders, 300)
	r.indexKeys()
	require.Greater(t, len(r.paths(keyDirName)), 10)
	reads := r.countLogReads()
	assert.Equal(t, numbered(5, 6), r.query(KeyQuery{Topic: "orders", Key: numberedBody(5)}))
	assert.LessOrEqual(t, reads.Load(), int64(3), "the unindexed tail, and one message's header and body")
}
