package producing

import (
	"context"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// countingConn counts the writes to a socket.
type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countingConn) Write(data []byte) (int, error) {
	c.writes.Inc()
	return c.Conn.Write(data)
}

func TestMessagesQueuedBehindAKeyArriveAsIfSentAlone(t *testing.T) {
	const count = 200
	for _, attribute := range []string{"", "message.type=FIFO", "message.type=NORMAL", "queue.type=BatchCQ"} {
		t.Run(attribute, func(t *testing.T) {
			s := newScene(t)
			if attribute == "queue.type=BatchCQ" && !s.IsApache() {
				t.Skip("the bundled broker has one type of queue")
			}
			if attribute != "" {
				s.Require(t, testbed.Attributes)
				s.topic = s.Topic(t, 4, attribute)
			}
			var writes atomic.Int64
			queued := make(chan struct{})
			s.client = s.Client(t, rocketmq.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
				<-queued
				conn, err := new(net.Dialer).DialContext(ctx, network, addr)
				return countingConn{conn, &writes}, err
			}), rocketmq.WithHooks(rocketmq.Hooks{BeforeSend: func(ctx context.Context, send *rocketmq.SendInfo) context.Context {
				send.SetProperty("traceparent", send.ID)
				return ctx
			}}))
			p := s.newProducer()
			sent, results := make([]rocketmq.Message, count), make([]producer.Result, count)
			for i := range sent {
				n := strconv.Itoa(i)
				sent[i] = rocketmq.Message{
					Topic: s.topic, ShardingKey: "k", Tag: "t" + n, Keys: []string{"a" + n, "b"}, Properties: map[string]string{"n": n}, Body: []byte(n),
				}
				require.NoError(t, p.SendAsync(s.ctx, &sent[i], func(result producer.Result, err error) {
					assert.NoError(t, err)
					results[i] = result
				}))
			}
			close(queued)
			require.NoError(t, p.Flush(s.ctx))
			require.Less(t, writes.Load(), int64(count/4), "writes")

			stored := s.stored(count)
			for i, d := range stored {
				sent[i].Properties["traceparent"] = d.ID
				require.Equal(t, sent[i], d.Message)
				require.Equal(t, producer.Result{ID: d.ID, OffsetID: d.OffsetID(), Queue: d.Queue, Offset: d.Offset}, results[i])
				// The first went alone. Without a region, Java's consumers write no trace.
				for _, name := range []string{protocol.PropRegion, protocol.PropTraceOn} {
					require.Equal(t, stored[0].SystemProperty(name), d.SystemProperty(name), name)
				}
			}
		})
	}
}

func TestABacklogOfAsyncSendsWithoutAKeyArrivesAsIfSentAlone(t *testing.T) {
	const count = 2000
	s := newScene(t)
	queued := make(chan struct{})
	s.client = s.Client(t, rocketmq.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		<-queued
		return new(net.Dialer).DialContext(ctx, network, addr)
	}))
	p := s.newProducer()
	sent, results := make([]rocketmq.Message, count), make([]producer.Result, count)
	for i := range sent {
		n := strconv.Itoa(i)
		sent[i] = rocketmq.Message{Topic: s.topic, Tag: "t" + n, Keys: []string{"a" + n, "b"}, Properties: map[string]string{"n": n}, Body: []byte(n)}
		require.NoError(t, p.SendAsync(s.ctx, &sent[i], func(result producer.Result, err error) {
			assert.NoError(t, err)
			results[i] = result
		}))
	}
	close(queued)
	require.NoError(t, p.Flush(s.ctx))
	for _, d := range s.stored(count) {
		i, _ := strconv.Atoi(string(d.Body))
		require.Equal(t, sent[i], d.Message)
		require.Equal(t, producer.Result{ID: d.ID, OffsetID: d.OffsetID(), Queue: d.Queue, Offset: d.Offset}, results[i])
	}
}

func TestARequestQueuedBehindItsKeyGetsItsReply(t *testing.T) {
	s := newScene(t)
	first := s.message("first")
	first.ShardingKey = "k"
	for range 20 {
		require.NoError(t, s.producer.SendAsync(s.ctx, first, func(_ producer.Result, err error) { assert.NoError(t, err) }))
	}
	answered := make(chan error, 1)
	go func() {
		_, err := s.producer.Request(s.ctx, &rocketmq.Message{Topic: s.topic, ShardingKey: "k", Body: []byte("ping")})
		answered <- err
	}()
	require.NoError(t, s.producer.Reply(s.ctx, s.stored(21)[20], &rocketmq.Message{Body: []byte("pong")}))
	require.NoError(t, <-answered)
}
