package rmqgrpc

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/atomic"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

const (
	// maxReplySize bounds one gRPC message, as the limit on a frame does over remoting.
	maxReplySize = 16 << 20
	// windowSize is fixed, because gRPC finds a size by pings, and that costs a frame each way for every reply.
	windowSize = 4 << 20
	// keptConns is how many addresses are remembered before those not in use are forgotten.
	keptConns = 256
)

// conn is the way to one proxy. It connects when it is needed.
type conn struct {
	transport *grpcTransport
	addr      string
	channel   *grpc.ClientConn
	down      atomic.Bool
	dialErr   atomic.Error // of the latest attempt to connect, of which gRPC keeps only the text
}

func (t *grpcTransport) conn(addr string) (*conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return nil, rocketmq.ErrClosed
	}
	if c := t.conns[addr]; c != nil {
		return c, nil
	}
	if len(t.conns) >= keptConns {
		maps.DeleteFunc(t.conns, func(_ string, c *conn) bool {
			return c.channel.GetState() == connectivity.Idle && c.channel.Close() == nil
		})
	}
	c := &conn{transport: t, addr: addr}
	security := insecure.NewCredentials()
	if config := t.config.Transport.TLS; config != nil {
		security = handshaker{credentials.NewTLS(config), c}
	}
	var err error
	c.channel, err = grpc.NewClient("passthrough:///"+addr,
		grpc.WithContextDialer(c.dial), grpc.WithTransportCredentials(security),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retry.FirstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: retry.LastPause},
			MinConnectTimeout: t.config.RequestTimeout,
		}),
		grpc.WithIdleTimeout(time.Minute), // It ends the attempts to reach an address that nothing asks for any more.
		grpc.WithStaticStreamWindowSize(windowSize), grpc.WithStaticConnWindowSize(4*windowSize),
		grpc.WithDisableServiceConfig(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplySize)))
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", addr, err)
	}
	t.conns[addr] = c
	return c, nil
}

// reply is the answer to any call that is not a stream.
type reply interface {
	proto.Message
	GetStatus() *rmqpb.Status
}

// invoke makes one call as the given client. It fills in the reply even if that has a status other than OK.
func (c *conn) invoke(ctx context.Context, clientID string, timeout time.Duration, method string, request proto.Message, answer reply) error {
	call, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	call, err := c.transport.signed(call, clientID)
	if err != nil {
		return err
	}
	var reached peer.Peer
	if err := c.channel.Invoke(call, method, request, answer, grpc.Peer(&reached)); err != nil {
		return c.failure(ctx, err, reached.Addr != nil)
	}
	c.answered()
	return c.refusal(answer.GetStatus())
}

// stream begins a streaming call, which ends with ctx.
func (c *conn) stream(ctx context.Context, clientID, method string, kind *grpc.StreamDesc) (grpc.ClientStream, error) {
	call, err := c.transport.signed(ctx, clientID)
	if err != nil {
		return nil, err
	}
	stream, err := c.channel.NewStream(call, kind, method)
	if err != nil {
		return nil, c.failure(ctx, err, false)
	}
	return stream, nil
}

// ping sends a heartbeat for a client that the proxy does not know, which costs it nothing.
func (c *conn) ping(ctx context.Context, timeout time.Duration) error {
	request := &rmqpb.HeartbeatRequest{ClientType: rmqpb.ClientType_PRODUCER}
	err := c.invoke(ctx, c.transport.clientID, timeout, rmqpb.MessagingService_Heartbeat_FullMethodName, request, new(rmqpb.HeartbeatResponse))
	if hasCode(err, rmqpb.Code_UNRECOGNIZED_CLIENT_TYPE) {
		return nil
	}
	return err
}

func (c *conn) answered() {
	if c.down.Load() && c.down.Swap(false) {
		c.transport.in.Emit(logrus.InfoLevel, instance.Event{Kind: instance.EventBrokerRecovered, Address: c.addr, Detail: "a proxy answers again"})
	}
}

func (c *conn) unreachable(cause error) {
	if !c.down.Swap(true) {
		c.transport.in.Emit(logrus.WarnLevel, instance.Event{Kind: instance.EventBrokerUnreachable, Address: c.addr, Err: cause, Detail: "a proxy does not answer"})
	}
}
