package producing

import (
	"context"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// BenchmarkOneKey reports acknowledged 1 KiB messages of one sharding key per second, over a link with a 20 ms round trip.
func BenchmarkOneKey(b *testing.B) {
	run := func(name string, send func(b *testing.B, p *producer.DefaultProducer, m *rocketmq.Message)) {
		b.Run(name, func(b *testing.B) {
			bed := testbed.Get(b)
			p, err := producer.New(bed.Client(b, rocketmq.WithDialer(slowDialer(20*time.Millisecond))))
			require.NoError(b, err)
			message := &rocketmq.Message{Topic: bed.Topic(b, 8), ShardingKey: "k", Body: make([]byte, 1024)}
			_, err = p.Send(b.Context(), message)
			require.NoError(b, err)
			b.ResetTimer()
			send(b, p, message)
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
		})
	}
	run("Send", func(b *testing.B, p *producer.DefaultProducer, m *rocketmq.Message) {
		for range b.N {
			_, err := p.Send(b.Context(), m)
			require.NoError(b, err)
		}
	})
	run("SendAsync", func(b *testing.B, p *producer.DefaultProducer, m *rocketmq.Message) {
		for range b.N {
			require.NoError(b, p.SendAsync(b.Context(), m, func(_ producer.Result, err error) { assert.NoError(b, err) }))
		}
		require.NoError(b, p.Flush(b.Context()))
	})
	run("SendBatch", func(b *testing.B, p *producer.DefaultProducer, m *rocketmq.Message) {
		for batch := range slices.Chunk(slices.Repeat([]*rocketmq.Message{m}, b.N), 100) {
			_, err := p.SendBatch(b.Context(), batch)
			require.NoError(b, err)
		}
	})
}

// slowDialer puts a relay in each connection that holds bytes for half of roundTrip each way.
func slowDialer(roundTrip time.Duration) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		server, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		client, relay := net.Pipe()
		go copyLate(server, relay, roundTrip/2)
		go copyLate(relay, server, roundTrip/2)
		return client, nil
	}
}

func copyLate(to io.WriteCloser, from io.Reader, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer to.Close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // The reader of that side sees the failure too.
		}
	}()
	defer close(chunks)
	for buffer := make([]byte, 256<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}
