package broker

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func onDisk(r *rig) { r.env.FS, r.cfg.StoreDirs = nil, []string{r.t.TempDir()} }

// sendMany keeps 256 sends of 1 KiB in flight on one connection, over 8 queues.
func sendMany(b *testing.B, r *rig, more func() bool) {
	var requests [8]*remoting.Command
	for id := range requests {
		requests[id] = sendRequest("orders", int32(id), strings.Repeat("x", 1024),
			"UNIQ_KEY", "7F00000106F24E0E2F2A7DA1D28B0000", "WAIT", "true", "TAGS", "paid")
	}
	window := make(chan struct{}, 256)
	done := func(response *remoting.Command, err error) {
		if err != nil || response.Code != protocol.Success {
			b.Errorf("send: %v %v", response, err)
		}
		<-window
	}
	for i := 0; more(); i++ {
		window <- struct{}{}
		if err := r.conn.Go(context.Background(), requests[i%len(requests)], patience, done); err != nil {
			b.Fatal(err)
		}
	}
	for range cap(window) {
		window <- struct{}{}
	}
}

// BenchmarkSend counts the client's time and allocations too.
func BenchmarkSend(b *testing.B) {
	for _, flush := range []FlushMode{AsyncFlush, SyncFlush} {
		b.Run(string(flush), func(b *testing.B) {
			r := newRig(b, "flushDiskType="+string(flush), onDisk)
			r.createTopic("orders", 8)
			b.ReportAllocs()
			sendMany(b, r, b.Loop)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "sends/s")
		})
	}
}

// BenchmarkPull reads 32 messages a pull, one pull at a time.
func BenchmarkPull(b *testing.B) {
	const perQueue, perPull = 4096, 32
	r := newRig(b, "", onDisk)
	r.createTopic("orders", 8)
	left := 8 * perQueue
	sendMany(b, r, func() bool { left--; return left >= 0 })
	h := pullHeader("orders", 0, 0)
	h.MaxMessages = perPull
	b.ReportAllocs()
	for b.Loop() {
		response, err := r.conn.Call(context.Background(), pullRequest(h), patience)
		require.NoError(b, err)
		require.Equal(b, protocol.Success, response.Code)
		h.Offset = (h.Offset + perPull) % perQueue
	}
	b.ReportMetric(float64(b.N*perPull)/b.Elapsed().Seconds(), "messages/s")
}
