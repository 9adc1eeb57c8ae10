package gateway

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// routeInterval is short, because a gateway that restarts with one broker can fetch its routes while another is away.
const routeInterval = 2 * time.Second

// client is one gRPC client, and the remoting client that acts for it.
type client struct {
	gateway  *Gateway
	key      clientKey
	log      logrus.FieldLogger
	remoting *rocketmq.Client
	cluster  direct.Transport
	sender   transport.Sender
	ctx      context.Context // ends when the client is forgotten
	cancel   context.CancelFunc
	// terminated is set once the client has said that it is stopping.
	terminated atomic.Bool
	failedAt   sync.Map // a broker's name → when it last failed a send

	// Gateway.mu guards these.
	calls   int // under way, with the streams
	heardAt time.Time

	mu       sync.Mutex
	topics   map[string]*topic // a cache
	groups   map[string]*group
	streams  []*telemetry
	checkers map[string]func() // by topic; each ends the client's part in its transaction checks
	leases   map[leaseKey]*lease
}

// newClient does no I/O.
func (g *Gateway) newClient(key clientKey, keys rocketmq.Credentials) (_ *client, err error) {
	options := []rocketmq.Option{
		rocketmq.WithClientID(key.id), rocketmq.WithLogger(g.config.Log), rocketmq.WithDialer(g.config.Dial), rocketmq.WithRequestTimeout(requestTimeout),
		rocketmq.WithRouteInterval(routeInterval),
		rocketmq.WithCredentialsProvider(func(context.Context) (rocketmq.Credentials, error) { return keys, nil }),
	}
	c := &client{
		gateway: g, key: key, log: g.config.Log.WithField("client", key.id),
		topics: make(map[string]*topic), groups: make(map[string]*group), checkers: make(map[string]func()), leases: make(map[leaseKey]*lease),
	}
	if c.remoting, err = rocketmq.NewClient(strings.Join(g.config.Broker().NameServers, ";"), options...); err != nil {
		return nil, err
	}
	c.cluster = direct.Of(c.remoting)
	if c.sender, err = c.cluster.NewSender(transport.SenderConfig{Group: protocol.DefaultProducerGroup}); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(g.ctx)
	return c, nil
}

// close gives back the client's messages, unless the gateway is stopping. The brokers see it leave when its connections end.
func (c *client) close() {
	defer c.gateway.config.Sockets.Release(socketsPerClient)
	c.cancel()
	ctx, cancel := context.WithTimeout(c.gateway.ctx, silence)
	defer cancel()
	c.returnLeases(ctx)
	c.leaveGroups(ctx)
	_ = c.remoting.Close(context.WithoutCancel(ctx)) // It runs no handler that could fail or hold it up.
}
