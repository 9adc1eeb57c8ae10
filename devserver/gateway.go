package devserver

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/gateway"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
)

// gateways is a server's gRPC ports.
type gateways struct {
	config      gateway.Config
	listeningAt map[string]string // by the address that one of the brokers advertises

	mu      sync.Mutex
	running []*gateway.Gateway
	closed  bool
}

// ListenGRPC also serves RocketMQ 5's gRPC protocol, which Apache's current clients speak, until [Server.Close].
// It takes "host:port", where port 0 picks a free one, and returns the address that it is bound to.
func (s *Server) ListenGRPC(addr string) (net.Addr, error) {
	g := &s.gateways
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(s.brokers) == 0 || g.closed {
		return nil, errors.New("gRPC needs a running broker")
	}
	ln, err := listener.Listen(addr)
	if err != nil {
		return nil, err
	}
	if !isLoopback(ln.Addr()) && g.config.ACL == nil {
		g.config.Log.Warnf("gRPC listens on %s without access control (ACL), so whoever can reach it can read and send: set aclEnable=true", ln.Addr())
	}
	g.running = append(g.running, gateway.Start(ln, g.config))
	return ln.Addr(), nil
}

func (g *gateways) configure(set *settings, env broker.Environment, settings func() *broker.Config) {
	g.listeningAt = make(map[string]string)
	g.config = gateway.Config{
		Broker: settings, ACL: env.ACL, TLS: env.Server.TLS, Dial: listener.Dial(g.dial).WithTLS(env.NameServerTLS), Now: time.Now, Log: set.log,
		OnPanic: env.Server.ReportPanic, Sockets: env.Server.Sockets,
	}
}

// dial reaches this process's brokers where they listen. What they advertise may work only from outside a container.
func (g *gateways) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if own, found := g.listeningAt[addr]; found {
		addr = own
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

func (g *gateways) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for _, running := range g.running {
		running.Close()
	}
}
