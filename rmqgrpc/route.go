package rmqgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/sirupsen/logrus"
	"go.uber.org/atomic"
	"golang.org/x/sync/singleflight"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// route is a topic's brokers. It never changes.
type route struct {
	brokers []routedBroker // by name
	// shared is set if the proxies that the application gave serve every broker. In local mode each serves only its own.
	shared bool
	types  []rmqpb.MessageType // that the topic accepts
}

type routedBroker struct {
	name               string
	endpoint           *endpoint
	readable, writable int // queues
}

func (r *route) broker(name string) *routedBroker {
	if i := slices.IndexFunc(r.brokers, func(b routedBroker) bool { return b.name == name }); i >= 0 {
		return &r.brokers[i]
	}
	return nil
}

func (r *route) equal(other *route) bool {
	return other != nil && slices.Equal(r.types, other.types) && slices.EqualFunc(r.brokers, other.brokers, func(a, b routedBroker) bool {
		return a.name == b.name && a.endpoint.name == b.endpoint.name && a.readable == b.readable && a.writable == b.writable
	})
}

// topicRoute keeps the last route that was found for a topic.
type topicRoute struct {
	transport *grpcTransport
	topic     string
	reads     bool // It is a consumer's.
	latest    atomic.Pointer[route]
	fetching  singleflight.Group
}

// refresh asks a proxy. Concurrent callers share one request, and an unchanged route keeps its address.
func (r *topicRoute) refresh(ctx context.Context) (*route, error) {
	select {
	case fetched := <-r.fetching.DoChan("", func() (any, error) { return nil, r.fetch() }):
		if fetched.Err != nil {
			return nil, fetched.Err
		}
		return r.latest.Load(), nil
	case <-ctx.Done():
		return nil, &transport.Error{Err: fmt.Errorf("rocketmq: wait for the route of %s from the proxy: %w", r.topic, ctx.Err()), Failure: transport.Unreachable}
	}
}

func (r *topicRoute) fetch() error {
	t := r.transport
	var fresh *route
	err := t.access.do(t.ctx, func(c *conn) error {
		var answer rmqpb.QueryRouteResponse
		request := &rmqpb.QueryRouteRequest{Topic: t.resource(r.topic), Endpoints: c.endpoints()}
		err := c.invoke(t.ctx, t.clientID, t.config.RequestTimeout, rmqpb.MessagingService_QueryRoute_FullMethodName, request, &answer)
		if err == nil && r.reads && answer.Status.Message == rmqpb.TopicAwaitsSend {
			return c.refusal(&rmqpb.Status{Code: rmqpb.Code_TOPIC_NOT_FOUND, Message: answer.Status.Message})
		}
		fresh = c.readRoute(answer.MessageQueues)
		return err
	})
	switch {
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		return fmt.Errorf("route of %s (create the topic, since Apache's proxy creates none, or check that its brokers are up): %w", r.topic, err)
	case err != nil:
		return fmt.Errorf("route of %s: %w", r.topic, err)
	case fresh.equal(r.latest.Load()):
	case r.latest.Swap(fresh) != nil:
		t.spawn(func() {
			t.in.Emit(logrus.InfoLevel, instance.Event{Kind: instance.EventRouteChanged, Topic: r.topic, Detail: "the route changed"})
		})
	}
	return nil
}

// endpoints is the proxy's address as requests spell it.
func (c *conn) endpoints() *rmqpb.Endpoints {
	host, portText, _ := net.SplitHostPort(c.addr) // Addresses have been checked.
	port, _ := strconv.Atoi(portText)
	scheme := rmqpb.AddressScheme_DOMAIN_NAME
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is4() {
		scheme = rmqpb.AddressScheme_IPv4
	} else if err == nil {
		scheme = rmqpb.AddressScheme_IPv6
	}
	return &rmqpb.Endpoints{Scheme: scheme, Addresses: []*rmqpb.Address{{Host: host, Port: int32(port)}}}
}

func (c *conn) readRoute(queues []*rmqpb.MessageQueue) *route {
	// Each replica lists the queues again. The one with the lowest id counts, and takes sends if it is the master.
	queues = slices.SortedStableFunc(slices.Values(queues), func(a, b *rmqpb.MessageQueue) int {
		return cmp.Or(cmp.Compare(a.GetBroker().GetName(), b.GetBroker().GetName()), cmp.Compare(a.GetBroker().GetId(), b.GetBroker().GetId()))
	})
	r := &route{shared: true}
	var counted *rmqpb.Broker
	for _, q := range queues {
		if len(r.brokers) == 0 || counted.GetName() != q.GetBroker().GetName() {
			counted, r.types = q.GetBroker(), q.AcceptMessageTypes
			addresses := c.addressesOf(counted)
			r.brokers = append(r.brokers, routedBroker{name: counted.GetName(), endpoint: c.transport.endpointAt(addresses)})
			r.shared = r.shared && slices.Equal(addresses, []string{c.addr})
		}
		if counted.GetId() != q.GetBroker().GetId() {
			continue
		}
		b := &r.brokers[len(r.brokers)-1]
		if q.Permission == rmqpb.Permission_READ || q.Permission == rmqpb.Permission_READ_WRITE {
			b.readable++
		}
		if counted.GetId() == 0 && (q.Permission == rmqpb.Permission_WRITE || q.Permission == rmqpb.Permission_READ_WRITE) {
			b.writable++
		}
	}
	for i := 0; r.shared && i < len(r.brokers); i++ {
		r.brokers[i].endpoint = c.transport.access
	}
	return r
}

// addressesOf keeps the port that was dialled for the proxy's own host. Apache puts the one that it listens on there, which NAT hides.
func (c *conn) addressesOf(b *rmqpb.Broker) (addresses []string) {
	own, _, _ := net.SplitHostPort(c.addr)
	for _, a := range b.GetEndpoints().GetAddresses() {
		if a.Host != own {
			addresses = append(addresses, net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))))
		} else {
			addresses = append(addresses, c.addr)
		}
	}
	if len(addresses) == 0 {
		return []string{c.addr}
	}
	return addresses
}
