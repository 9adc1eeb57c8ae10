package producer_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"go.uber.org/goleak"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// socketCounter is a dialer that knows how many of its sockets are open.
type socketCounter struct{ open atomic.Int64 }

type countedSocket struct {
	net.Conn
	closed func()
}

func (s countedSocket) Close() error {
	s.closed()
	return s.Conn.Close()
}

func (c *socketCounter) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	c.open.Inc()
	return countedSocket{socket, sync.OnceFunc(func() { c.open.Dec() })}, nil
}

// This test is not parallel, because it looks at every goroutine.
func TestNothingIsLeftBehind(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	cluster := rmqtest.Start(t, rmqtest.WithTopic(topic, 2))
	var sockets socketCounter
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)
	cycle := func(nameServer string, dial func(context.Context, string, string) (net.Conn, error), use func(*producer.DefaultProducer), options ...producer.Option) {
		client, err := rocketmq.NewClient(nameServer, rocketmq.WithDialer(dial), rocketmq.WithLogger(quiet))
		require.NoError(t, err)
		use(newProducer(t, client, options...))
		require.NoError(t, client.Close(t.Context()))
		require.Zero(t, sockets.open.Load())
	}
	for range 500 {
		cycle(cluster.NameServer(), sockets.dial, func(p *producer.DefaultProducer) { send(t, p, message()) })
	}
	refuse := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }
	for range 100 {
		cycle(cluster.NameServer(), refuse, func(p *producer.DefaultProducer) {
			require.ErrorContains(t, <-sendAsync(t, p, message()), "no NameServer answered")
		}, producer.WithRetries(0))
	}

	deaf := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		if request.Code == protocol.ReqSendV2 || request.Code == protocol.ReqSendBatch {
			return nil
		}
		return protocol.NewResponse(protocol.Success, nil, nil)
	})
	var timedOut atomic.Int64
	cycle(scripted.NameServer(t, scripted.Route(1, deaf.Addr)).Addr, sockets.dial, func(p *producer.DefaultProducer) {
		for range 10_000 {
			require.NoError(t, p.SendAsync(t.Context(), message(), func(_ producer.Result, err error) {
				if errors.Is(err, context.DeadlineExceeded) {
					timedOut.Inc()
				}
			}))
		}
	}, producer.WithRetries(0), producer.WithAttemptTimeout(time.Millisecond))
	require.EqualValues(t, 10_000, timedOut.Load())
}

func TestSendingAndClosingWhileRoutesChange(t *testing.T) {
	cluster := start(t, 2)
	client := cluster.Client(rocketmq.WithRouteInterval(5 * time.Millisecond))
	p := newProducer(t, client, producer.WithAutoBatching())
	var acknowledged sync.Map
	var count atomic.Int64
	note := func(result producer.Result, err error) {
		if err == nil {
			acknowledged.Store(result.ID, true)
			count.Inc()
		}
	}
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			m := keyed([]string{"", strconv.Itoa(caller % 8)}[caller%2])
			for err := error(nil); !errors.Is(err, rocketmq.ErrClosed); time.Sleep(2 * time.Millisecond) {
				switch caller % 3 {
				case 0:
					var result producer.Result
					result, err = p.Send(t.Context(), m)
					note(result, err)
				case 1:
					err = errors.Join(p.SendAsync(t.Context(), m, note), p.Flush(t.Context()))
				default:
					_, err = p.SendBatch(t.Context(), []*rocketmq.Message{m, keyed("1"), keyed("3")})
				}
			}
		})
	}
	progress := func() {
		goal := count.Load() + 100
		eventually(t, func() bool { return count.Load() > goal })
	}
	for _, change := range []func(){func() { cluster.CreateTopic(topic, 5) }, cluster.Broker(0).Restart, func() { cluster.AddBroker() }} {
		progress()
		change()
	}
	progress()
	callers.Go(func() { assert.NoError(t, p.Close(t.Context())) })
	require.NoError(t, client.Close(t.Context()))
	callers.Wait()

	for _, d := range cluster.Messages(topic) {
		acknowledged.Delete(d.ID)
	}
	for id := range acknowledged.Range {
		t.Errorf("message %s was acknowledged but not stored", id)
	}
}

func TestTwoClientsShareNothing(t *testing.T) {
	one, other := start(t, 1), rmqtest.Start(t)
	closing, staying := one.Client(), other.Client()
	require.NotEqual(t, closing.ID(), staying.ID())
	first, second := newProducer(t, closing, producer.WithGroup("same")), newProducer(t, staying, producer.WithGroup("same"))
	send(t, first, message())
	send(t, second, message())
	require.NoError(t, closing.Close(t.Context()))
	send(t, second, message())
	require.Len(t, one.Messages(topic), 1)
	require.Len(t, other.WaitForMessages(topic, 2), 2)
}
