package pushing_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
)

// BenchmarkConsume drains a backlog of 100,000 messages of 1 KiB on 8 queues,
// one message per call, with a new group for each operation. Joining and leaving are timed too.
func BenchmarkConsume(b *testing.B) {
	const backlog = 100_000
	s := sceneOn(b, testbed.Get(b), 8)
	s.padding = 1024
	s.send(backlog)
	for name, options := range map[string][]consumer.PushOption{"concurrent": nil, "ordered": {consumer.WithOrdered()}} {
		b.Run(name, func(b *testing.B) {
			s.T = b
			b.ReportAllocs()
			for b.Loop() {
				s.Group = testbed.Name(b)
				var handled atomic.Int64
				done := make(chan struct{})
				m := s.start(func(context.Context, *rocketmq.Delivery) error {
					if handled.Inc() == backlog {
						close(done)
					}
					return nil
				}, options...)
				select {
				case <-done:
				case <-s.Context(b).Done():
					b.Fatalf("handled only %d", handled.Load())
				}
				require.NoError(b, m.stop())
			}
			b.ReportMetric(float64(b.N)*backlog/b.Elapsed().Seconds(), "msgs/s")
		})
	}
}

// BenchmarkKeys drains a backlog with 500 keys on 4 queues, with 200 workers and a handler that takes 20 ms.
// An operation is one message. Joining is timed too.
func BenchmarkKeys(b *testing.B) {
	for name, order := range map[string]consumer.PushOption{"by queue": consumer.WithOrdered(), "by key": consumer.WithOrderedByKey()} {
		b.Run(name, func(b *testing.B) {
			s := sceneOn(b, testbed.Get(b), 4)
			s.send(b.N, func(number int, m *rocketmq.Message) { m.ShardingKey = "order-" + strconv.Itoa(number%500) })
			var handled atomic.Int64
			b.ResetTimer()
			s.start(func(context.Context, *rocketmq.Delivery) error {
				time.Sleep(20 * time.Millisecond)
				handled.Inc()
				return nil
			}, order, consumer.WithWorkers(200))
			s.Until("the backlog", func() bool { return handled.Load() >= int64(b.N) })
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
		})
	}
}
