package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/tracelog"
)

// Client holds the connections, routes and heartbeats of one cluster: what
// Java calls an MQClientInstance. Share one among all producers, consumers and
// admins of a program. It is safe for concurrent use, and shares nothing with
// other Clients.
type Client instance.Handle[Hooks]

// NewClient returns a client for the NameServers in a list such as
// "ns1:9876;ns2:9876". Commas work too. An empty list means the environment
// variable NAMESRV_ADDR, unless [WithResolver] is given. The remoting ports of
// proxies can stand in for NameServers.
//
// Instead of a list, a URL can also give credentials, TLS and a namespace. Options win over it:
//
//	rocketmq+tls://KEY:SECRET@ns1:9876,ns2:9876/namespace
//
// It does no I/O: use [Client.Ping] to fail fast. Call [Client.Close] when done.
func NewClient(nameServers string, options ...Option) (*Client, error) {
	s := defaultSettings()
	for _, option := range options {
		if option == nil {
			return nil, errors.New("rocketmq: an option is nil")
		}
		option.apply(&s)
	}
	config, err := s.complete(nameServers)
	if err != nil {
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	list, err := s.buildHooks()
	if err != nil {
		return nil, fmt.Errorf("rocketmq: set up hooks: %w", err)
	}
	var in *instance.MQClientInstance
	hooks := mergeHooks(list, func(hook string, err error) {
		in.Emit(logrus.WarnLevel, instance.Event{Kind: string(EventCallbackPanicked), Err: err, Detail: hook + " panicked"})
	})
	if hooks.OnEvent != nil {
		config.OnEvent = func(e instance.Event) {
			hooks.OnEvent(Event{
				Kind: EventKind(e.Kind), Time: time.Now(), Group: e.Group, Topic: e.Topic,
				Queue:  Queue{Topic: e.Queue.Topic, Broker: e.Queue.BrokerName, ID: int(e.Queue.ID)},
				Offset: e.Offset, MessageID: e.MessageID, Worker: e.Worker,
				Address: e.Address, Count: e.Count, Detail: e.Detail, Err: e.Err,
			})
		}
	}
	in = instance.New(config)
	if s.tracer != nil {
		s.tracer.ns, s.tracer.writer = in.Namespace(), tracelog.NewWriter(in, s.tracer.topic)
	}
	return (*Client)(instance.NewHandle(in, hooks)), nil
}

func (c *Client) instance() *instance.MQClientInstance {
	return (*instance.Handle[Hooks])(c).Instance()
}

// ID returns the name by which brokers know this client.
func (c *Client) ID() string { return c.instance().ClientID() }

// Ping returns nil if a NameServer or a proxy answers. It does not try the
// brokers, which check credentials. Over gRPC, the proxy checks them.
func (c *Client) Ping(ctx context.Context) error {
	if proxy := c.instance().GRPC(); proxy != nil {
		return proxy.Ping(ctx)
	}
	return c.instance().Ping(ctx)
}

// Close stops the client's consumers and lets them drain, flushes and closes
// its producers, and then ends its connections and goroutines. When ctx ends
// it stops waiting and closes everything at once, so pass a fresh context and
// not the one whose end began the shutdown. Closing again does nothing.
//
// A handler, a callback or one of the [Hooks] must not call Close, which waits for it.
// A consumer's event handler and its assignment hooks may.
func (c *Client) Close(ctx context.Context) error { return c.instance().Close(ctx) }
