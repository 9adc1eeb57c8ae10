package producing

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// BenchmarkSend reports acknowledged 1 KiB sends per second. The bundled broker runs in the same process.
func BenchmarkSend(b *testing.B) {
	for _, mode := range []struct {
		name    string
		options []producer.Option
	}{{"plain", nil}, {"autobatch", []producer.Option{producer.WithAutoBatching()}}} {
		for _, callers := range []int{1, 64, 1024} {
			b.Run(fmt.Sprintf("%s/callers=%d", mode.name, callers), func(b *testing.B) { benchmarkSend(b, callers, mode.options) })
		}
	}
}

func benchmarkSend(b *testing.B, callers int, options []producer.Option) {
	bed := testbed.Get(b)
	p, err := producer.New(bed.Client(b), options...)
	require.NoError(b, err)
	ctx, message := b.Context(), &rocketmq.Message{Topic: bed.Topic(b, 8), Body: make([]byte, 1024)}
	_, err = p.Send(ctx, message)
	require.NoError(b, err)

	left := atomic.NewInt64(int64(b.N))
	var running sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range callers {
		running.Go(func() {
			for left.Dec() >= 0 {
				if _, err := p.Send(ctx, message); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "sends/s")
}
