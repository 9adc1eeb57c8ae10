// Package rmqgrpc makes clients that reach RocketMQ 5 through the gRPC port of its proxy.
//
// Producers, push consumers and pop consumers work on such a client as on any other. The protocol has no pulls,
// offsets, broadcasting or administration, and the server picks each message's queue and each group's start.
// A call or an option that needs one of those fails with [rocketmq.ErrUnsupported], and says what to use.
package rmqgrpc

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// NewClient returns a client for the proxies in a list such as "proxy1:8081;proxy2:8081". It talks to one of
// them, and moves to the next when that fails. The list, or URL, and the options are those of [rocketmq.NewClient],
// except for [rocketmq.WithMessageTrace]. Connections are plain text without [rocketmq.WithTLS].
//
// It does no I/O: use [rocketmq.Client.Ping] to fail fast. Call [rocketmq.Client.Close] when done.
func NewClient(proxies string, options ...rocketmq.Option) (*rocketmq.Client, error) {
	client, err := rocketmq.NewClient(proxies, options...)
	if err != nil {
		return nil, err
	}
	in := convert.Instance(client)
	if in.Config().Traced {
		_ = client.Close(context.Background()) // Nothing has started.
		return nil, unsupported("WithMessageTrace writes to a system topic, which gRPC does not reach; trace with WithHooks or contrib/otelrmq")
	}
	t := &grpcTransport{in: in, config: in.Config(), conns: make(map[string]*conn), requestPrefix: rand.Text()[:12] + "-"}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.access = &endpoint{transport: t, addresses: in.Addresses}
	// Metadata must be printable ASCII.
	t.clientID = strings.Trim(strconv.QuoteToASCII(in.ClientID()), `"`)
	in.UseGRPC(t)
	_, _ = in.OnClose(instance.StageObservers, t.close) // A new instance is open.
	return client, nil
}

// grpcTransport implements [transport.Transport].
type grpcTransport struct {
	in       *instance.MQClientInstance
	config   instance.Config
	clientID string
	access   *endpoint       // the addresses that the application gave
	ctx      context.Context // ends when the client's producers and consumers have closed
	cancel   context.CancelFunc

	requestPrefix        string
	requests, identities atomic.Uint64

	mu    sync.Mutex
	conns map[string]*conn // by address
	tasks sync.WaitGroup
}

var _ transport.Transport = (*grpcTransport)(nil)

func (t *grpcTransport) Lacks(feature transport.Feature) error {
	switch feature {
	case transport.ReadingByOffset:
		return unsupported("over gRPC the server keeps a group's offsets, shares out its messages and picks its start; " +
			"use a push or pop consumer with no option for those, or a client from rocketmq.NewClient")
	case transport.WithdrawnPops:
		return unsupported("a proxy cannot withdraw a pop from its broker")
	case transport.ChosenQueues:
		return unsupported("over gRPC the server picks each message's queue; for order, set Message.ShardingKey alone")
	case transport.Batches:
		return unsupported("through a proxy, brokers up to 5.3.3 give every message of a batch the id and the tag of the first; use SendAsync")
	case transport.Compression:
		return unsupported("gRPC has no codec that the consumers of both protocols read; compress the body yourself")
	case transport.ProducerGroups:
		return unsupported("gRPC has no producer groups; leave the option out")
	case transport.IdempotencyTokens:
		return unsupported("gRPC has no token for a repeated send; have consumers use consumer.Deduplicate")
	}
	return unsupported("gRPC lacks it; use a client from rocketmq.NewClient")
}

// Ping also fails if the proxy refuses the credentials.
func (t *grpcTransport) Ping(ctx context.Context) error {
	return t.access.do(ctx, func(c *conn) error { return c.ping(ctx, t.config.RequestTimeout) })
}

// spawn runs work on a goroutine that close waits for, unless it is too late for that.
func (t *grpcTransport) spawn(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil {
		t.tasks.Go(work)
	}
}

// closeGrace is how long close waits once its context has ended. Only an application's callback takes longer.
const closeGrace = 100 * time.Millisecond

func (t *grpcTransport) close(ctx context.Context) error {
	t.mu.Lock()
	t.cancel()
	conns := slices.Collect(maps.Values(t.conns))
	t.mu.Unlock()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for _, c := range conns {
			_ = c.channel.Close() // It fails only if it is closed already.
		}
		t.tasks.Wait()
	}()
	if syncx.Await(ctx, closed) != nil && !syncx.AwaitFor(closeGrace, closed) {
		return ctx.Err()
	}
	return nil
}

// resource names a topic or a group. As over remoting, WithNamespace changes the name and WithNamespaceV2 does not.
func (t *grpcTransport) resource(name string) *rmqpb.Resource {
	return &rmqpb.Resource{ResourceNamespace: t.config.NamespaceV2, Name: t.config.Namespace.Wrap(name)}
}
