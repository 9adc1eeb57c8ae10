// Package gateway serves RocketMQ's gRPC protocol, apache.rocketmq.v2, by calling the direct transport.
//
// Each gRPC client gets a remoting client of its own, with its id and its account. So the brokers decide what it may
// do, and list it in its group. Receipt handles and transaction ids hold all that is needed to use them, and the only
// state that matters is the leases that are being renewed for push consumers.
//
// Lock order: Gateway.mu, then client.mu. A lease's lock is held across a call, and client.mu may be taken under it.
package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// docs/gateway.md states these limits.
const (
	maxClients            = 2000
	maxCallsPerConnection = 1024
	maxMetadataSize       = 16 << 10
	maxClientIDLength     = 512
	maxStreamsPerClient   = 8
	maxGroupsPerClient    = 8
	maxTopicsPerClient    = 1024
	maxReceives           = 4000
	maxAcks               = 4096
	maxRenewedPerClient   = 10_000
	maxRenewed            = 200_000
	// socketsPerClient is what a client is reckoned to need: one NameServer and three brokers.
	socketsPerClient = 4
)

// requestTimeout is the wait for a broker, and for a client's first bytes.
const requestTimeout = 5 * time.Second

// Config says how a gateway listens and how it reaches the cluster.
type Config struct {
	// Broker gives the NameServers, the cluster's name, the TLS mode, and the limits on sizes and connections.
	// It is asked on each use, since an administrator can change some.
	Broker func() *broker.Config
	// ACL, if set, names the accounts. The brokers must have the same.
	ACL *acl.Policy
	// TLS is offered to clients. Without it the gateway makes a certificate when the first client asks for TLS.
	TLS *tls.Config
	// Dial makes the connections to NameServers and brokers, with any TLS.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Sockets bounds the connections both ways, together with those of other servers.
	Sockets *listener.Sockets
	// Now is the brokers' clock.
	Now func() time.Time
	Log logrus.FieldLogger
	// OnPanic is told of a panic, which fails only the call or the task that met it.
	OnPanic syncx.PanicHandler
}

// Gateway is one running gRPC server.
type Gateway struct {
	config  Config
	addr    net.Addr
	server  *grpc.Server
	ctx     context.Context // ends when Close begins
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	parked  *semaphore.Weighted // receives under way
	renewed *semaphore.Weighted

	mu      sync.Mutex
	clients map[clientKey]*client
}

// service has the methods that gRPC calls. Those of the pull and lite consumers answer "unimplemented".
type service struct {
	rmqpb.UnimplementedMessagingServiceServer
	*Gateway
}

// Start serves ln until Close. It does no I/O before the first call.
func Start(ln net.Listener, config Config) *Gateway {
	g := &Gateway{
		config: config, addr: ln.Addr(), clients: make(map[clientKey]*client),
		parked: semaphore.NewWeighted(maxReceives), renewed: semaphore.NewWeighted(maxRenewed),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.server = grpc.NewServer(
		grpc.Creds(newEitherTransport(&config)), grpc.ConnectionTimeout(2*requestTimeout), grpc.WaitForHandlers(true),
		grpc.MaxRecvMsgSize(config.Broker().MaxFrameSize), grpc.MaxHeaderListSize(maxMetadataSize), grpc.MaxConcurrentStreams(maxCallsPerConnection),
		// Fixed windows spare the pings that would measure them, and workers the growth of a new stack for each call.
		grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(4<<20), grpc.NumStreamWorkers(64),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	rmqpb.RegisterMessagingServiceServer(g.server, service{Gateway: g})
	g.tasks.Go(config.OnPanic.Wrap(g.forgetSilentClients))
	g.tasks.Go(func() {
		limited := &limitedListener{Listener: ln, gateway: g, room: semaphore.NewWeighted(int64(config.Broker().MaxConnections))}
		if err := g.server.Serve(limited); g.ctx.Err() == nil {
			config.Log.WithError(err).Error("the gRPC gateway has stopped")
		}
	})
	return g
}

// Addr returns the address that the gateway is bound to.
func (g *Gateway) Addr() net.Addr { return g.addr }

// Close ends every call and connection. Leases that were being renewed run out.
func (g *Gateway) Close() {
	g.cancel()
	g.server.Stop()
	g.forget(func(*client) bool { return true })
	g.tasks.Wait()
}
