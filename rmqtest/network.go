package rmqtest

import (
	"context"
	"net"

	"github.com/rocketmqgo/rocketmq-go/internal/bubble"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memnet"
)

// network is what a cluster's servers and clients meet on.
type network struct {
	inMemory bool
	reserve  func() (addr string, release func(), err error)
	listen   func(addr string) (net.Listener, error)
	dial     func(ctx context.Context, network, addr string) (net.Conn, error)
}

// newNetwork returns loopback, or memory under testing/synctest.
func newNetwork() network {
	if !bubble.Inside() {
		return network{reserve: reservePort, listen: listener.Listen, dial: new(net.Dialer).DialContext}
	}
	memory := new(memnet.Network)
	return network{
		inMemory: true,
		reserve:  func() (string, func(), error) { return memory.NewAddr(), func() {}, nil },
		listen:   memory.Listen,
		dial:     memory.Dial,
	}
}

// Dial connects to one of the cluster's servers. Under testing/synctest, a client that does not come
// from [Cluster.Client] needs it as its [rocketmq.WithDialer].
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return c.shared.network.dial(ctx, network, address)
}
