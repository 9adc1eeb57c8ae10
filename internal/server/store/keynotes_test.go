package store

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// keyFiles returns the contents of the key index, by file.
func (r *rig) keyFiles() map[string]string {
	files := map[string]string{}
	for _, path := range r.paths(keyDirName) {
		data, err := r.files.readAll(path)
		require.NoError(r.t, err)
		files[path] = string(data)
	}
	return files
}

func (r *rig) countLogReads() *atomic.Int64 {
	reads := new(atomic.Int64)
	r.mem.SetFault(func(op memfs.Op, path string) error {
		if op == memfs.OpRead && strings.HasSuffix(path, segmentSuffix) {
			reads.Inc()
		}
		return nil
	})
	return reads
}

// withSmallSpans stops the background loops, so that only the test builds key files.
func (r *rig) withSmallSpans() *rig {
	r.stop()
	r.loops.Wait()
	r.keys.spanBytes = 3000
	return r
}

func TestNotedKeysGiveTheFilesThatReadingTheLogWould(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{SegmentSize: 10_000}).withSmallSpans()
	r.sendMany(orders, 300)
	reads := r.countLogReads()
	r.indexKeys()
	assert.Zero(t, reads.Load())
	noted := r.keyFiles()
	require.Greater(t, len(noted), r.Stats().Segments)

	require.NoError(t, r.keys.forget(func(span) bool { return true }))
	r.indexKeys()
	assert.Positive(t, reads.Load())
	assert.Equal(t, noted, r.keyFiles())
}

func TestKeysFromBeforeARestartAreReadAndLaterOnesAreNot(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{}).withSmallSpans()
	var sent int64
	sendAndIndex := func(n int64) {
		for end := sent + n; sent < end; sent++ {
			r.send(orders, numberedBody(sent), protocol.PropKeys, numberedBody(sent))
			r.indexKeys()
		}
	}
	sendAndIndex(7)
	require.NoError(t, r.continueOn(r.mem.Kill()))
	r.withSmallSpans()
	sendAndIndex(60)
	reads := r.countLogReads()
	sendAndIndex(100)
	assert.Zero(t, reads.Load())
	assert.Empty(t, r.keys.notes.ended)
	for i := range sent {
		require.Equal(t, numbered(i, i+1), r.query(KeyQuery{Topic: "orders", Key: numberedBody(i)}))
	}
}

func TestKeysBeyondTheLimitOfTheNotesAreStillFound(t *testing.T) {
	t.Parallel()
	const perMessage = 10_000
	r := newRig(t, Options{}).withSmallSpans()
	r.keys.spanBytes = 200_000
	const messages int64 = maxNotedKeys/perMessage + 20
	for i := range messages {
		r.send(orders, numberedBody(i), protocol.PropKeys, strings.Repeat("k ", perMessage)+numberedBody(i))
	}
	held := 0
	for _, keys := range r.keys.notes.ended {
		held += len(keys.rows)
	}
	assert.LessOrEqual(t, held, maxNotedKeys)
	r.indexKeys()
	for _, i := range []int64{0, messages - 15, messages - 1} {
		assert.Equal(t, numbered(i, i+1), r.query(KeyQuery{Topic: "orders", Key: numberedBody(i)}))
	}
}
