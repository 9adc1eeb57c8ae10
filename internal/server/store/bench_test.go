package store

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func benchRecords() (records [][]byte) {
	for id := range int32(4) {
		records = append(records, message(QueueID{"orders", id}, strings.Repeat("x", 1024),
			protocol.PropTag, "paid", protocol.PropUniqueKey, fmt.Sprintf("%032d", id)))
	}
	return records
}

// BenchmarkAppend has one goroutine append batches of 32, as the event loop
// does, with a number of messages awaiting their commit.
func BenchmarkAppend(b *testing.B) {
	const batchSize = 32
	for _, mode := range []struct {
		name     string
		sync     bool
		inFlight int
	}{{"async", false, 64}, {"sync-64", true, 64}, {"sync-1024", true, 1024}} {
		b.Run(mode.name, func(b *testing.B) {
			s, err := Open(Options{Dir: b.TempDir(), SyncFlush: mode.sync})
			require.NoError(b, err)
			defer s.Close()
			records, idle := benchRecords(), make(chan func(), mode.inFlight/batchSize)
			for range cap(idle) {
				var batch Batch
				var submit func()
				done := func() {
					if err := batch.Result(0).Err; err != nil {
						b.Error(err)
					}
					idle <- submit
				}
				submit = func() {
					batch.Reset()
					for i := range batchSize {
						batch.Add(Entry{Record: records[i%len(records)]})
					}
					s.Append(&batch, done)
				}
				idle <- submit
			}
			b.ReportAllocs()
			b.ResetTimer()
			for sent := 0; sent < b.N; sent += batchSize {
				(<-idle)()
			}
			for range cap(idle) {
				<-idle
			}
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
		})
	}
}

func BenchmarkRead(b *testing.B) {
	r := newRig(b, Options{Dir: b.TempDir(), Ephemeral: true})
	records := benchRecords()
	for i := range 4 * 8192 {
		r.commit(Entry{Record: records[i%4]})
	}
	require.NoError(b, r.Checkpoint())
	var got ReadResult
	var err error
	b.ReportAllocs()
	for b.Loop() {
		if got, err = r.Read(got.Records[:0], ReadRequest{Queue: orders, Offset: got.Next % 8192}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*got.Count)/b.Elapsed().Seconds(), "msgs/s")
}

func BenchmarkOpenAndCloseEmpty(b *testing.B) {
	dir := b.TempDir()
	for i := 0; b.Loop(); i++ {
		s, err := Open(Options{Dir: filepath.Join(dir, fmt.Sprint(i))})
		require.NoError(b, err)
		require.NoError(b, s.Close())
	}
}
