package gateway_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/gateway"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func configFor(cluster *rmqtest.Cluster) gateway.Config {
	settings := broker.DefaultConfig()
	settings.NameServers = []string{cluster.NameServer()}
	return gateway.Config{Broker: func() *broker.Config { return &settings }, Dial: new(net.Dialer).DialContext, Now: time.Now, Log: listener.Silent()}
}

// startGateway runs a gateway of its own before a cluster with the topic orders.
func startGateway(t *testing.T, edit func(*gateway.Config)) *caller {
	config := configFor(rmqtest.Start(t, rmqtest.WithTopic("orders", 1)))
	edit(&config)
	ln, err := listener.Listen("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(gateway.Start(ln, config).Close)
	return dial(t, ln.Addr().String())
}

func TestParkedReceivesCountAgainstTheLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	const room = 8
	sockets := listener.NewSockets(room)
	c := startGateway(t, func(config *gateway.Config) { config.Sockets = sockets })
	ended := make(chan rmqpb.Code, room)
	for range room {
		stream, err := c.ReceiveMessage(c.ctx, receiveRequest(patience))
		require.NoError(t, err)
		go func() {
			first, _ := stream.Recv() // A failure gives no code.
			ended <- first.GetStatus().GetCode()
		}()
	}
	require.Equal(t, rmqpb.Code_TOO_MANY_REQUESTS, <-ended)

	_, err := c.NotifyClientTermination(c.ctx, new(rmqpb.NotifyClientTerminationRequest))
	require.NoError(t, err)
	require.NoError(t, c.conn.Close())
	require.Eventually(t, func() bool { return sockets.Take(room) == nil }, patience, time.Millisecond, "all are given back")
}

func TestTheGatewayFollowsSettingsChangedAtRunTime(t *testing.T) {
	t.Parallel()
	options := []devserver.Option{devserver.WithDataDir(t.TempDir()), devserver.WithLogger(listener.Silent())}
	sendsLarge := func(addr string) rmqpb.Code {
		return dial(t, addr).send(message(strings.Repeat("x", 5<<20))).Status.Code
	}
	srv, addr := startServer(t, options...)
	require.Equal(t, rmqpb.Code_MESSAGE_BODY_TOO_LARGE, sendsLarge(addr))
	conn, err := remoting.Dial(t.Context(), srv.Broker(), remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Call(t.Context(), protocol.NewRequest(protocol.ReqUpdateBrokerConfig, nil, []byte("maxMessageSize=6000000")), patience)
	require.NoError(t, err)
	require.Equal(t, rmqpb.Code_OK, sendsLarge(addr))

	require.NoError(t, srv.Close(context.Background()))
	_, addr = startServer(t, options...)
	require.Equal(t, rmqpb.Code_OK, sendsLarge(addr))
}

func TestAPanicFailsOnlyTheCallThatMetIt(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	panics := make(chan error, 2)
	c := startGateway(t, func(config *gateway.Config) {
		settings := config.Broker
		config.OnPanic = func(err error) { panics <- err }
		config.Broker = func() *broker.Config {
			if broken.Load() {
				panic("planted")
			}
			return settings()
		}
	})
	require.Equal(t, rmqpb.Code_OK, c.heartbeat().Code)
	broken.Store(true)
	c = c.as("new")
	require.Equal(t, rmqpb.Code_INTERNAL_SERVER_ERROR, c.heartbeat().Code)
	_, err := c.openStream()
	require.ErrorContains(t, err, "internal error")
	require.Len(t, panics, 2)
	broken.Store(false)
	require.Equal(t, rmqpb.Code_OK, c.heartbeat().Code)
}
