package instance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// assumeFor outlasts the 20 s for which a proxy remembers that a topic had no route.
const assumeFor = time.Minute

// IsProxy reports whether one of the client's NameServers has turned out to be the remoting port of a proxy.
func (in *MQClientInstance) IsProxy(addr string) bool {
	_, is := in.proxies.Load(addr)
	return is
}

func (in *MQClientInstance) usesProxy() bool {
	for range in.proxies.Range {
		return true
	}
	return false
}

// NotThroughProxy is the error of something that a proxy's remoting port lacks.
func NotThroughProxy(addr, what, instead string) error {
	return fmt.Errorf("%w: %s is a proxy, whose remoting port has no %s; use %s", ErrUnsupported, addr, what, instead)
}

func noAdministration(addr string) error {
	return NotThroughProxy(addr, "administration or queries", "a client with the NameServers' address")
}

// identify notes from its answer whether a server is a proxy, and fails if it is a broker.
// A proxy says in each of its own answers whether to trace. Neither it nor a broker lists the clusters, and only a broker has no routes.
func (in *MQClientInstance) identify(addr string, request, response *remoting.Command) error {
	switch {
	case response.Fields.Get(protocol.PropTraceOn) != "":
		in.proxies.Store(addr, struct{}{})
	case response.Code == protocol.Success:
		in.proxies.Delete(addr)
	case response.Code != protocol.NotSupported || in.IsProxy(addr):
	case request.Code == protocol.ReqRoute:
		return fmt.Errorf("%w: %s is a broker; give the address of its NameServer, whose port is 9876 by default", ErrUnsupported, addr)
	default:
		request = routeRequest(protocol.TemplateTopic)
		if response, err := in.Call(in.ctx, addr, request); err == nil {
			return in.identify(addr, request, response)
		}
	}
	return nil
}

// Ping returns nil if a NameServer or a proxy answers.
func (in *MQClientInstance) Ping(ctx context.Context) error {
	answer := in.askNameServers(ctx, protocol.NewRequest(protocol.ReqClusterInfo, nil, nil))
	if errors.Is(answer.err, ErrUnsupported) && in.IsProxy(answer.addr) {
		return nil
	}
	return answer.err
}

// throughProxy has every master reached at the address that was dialled, since the one that a proxy
// advertises may be private. It leaves the replicas out, because a proxy forwards to masters only.
func throughProxy(data *protocol.Route, addr string) {
	for i, b := range data.Brokers {
		data.Brokers[i].Addrs = map[int64]string{}
		if b.Addrs[protocol.MasterID] != "" {
			data.Brokers[i].Addrs[protocol.MasterID] = addr
		}
	}
}

// AssumeQueue says that a broker has just created a topic. For a while, its route through a proxy has at least one queue there.
func (in *MQClientInstance) AssumeQueue(topic, broker string) {
	in.routes.mu.Lock()
	defer in.routes.mu.Unlock()
	e := in.entry(topic)
	if e.assumed == nil {
		e.assumed = map[string]time.Time{}
	}
	e.assumed[broker] = time.Now().Add(assumeFor)
	in.hurry(e)
}

func (in *MQClientInstance) addAssumed(e *routeEntry, data *protocol.Route, addr string) {
	in.routes.mu.Lock()
	defer in.routes.mu.Unlock()
	for broker, until := range e.assumed {
		if time.Now().After(until) {
			delete(e.assumed, broker)
		} else if !slices.ContainsFunc(data.Brokers, func(b protocol.BrokerData) bool { return b.BrokerName == broker }) {
			data.Brokers = append(data.Brokers, protocol.BrokerData{BrokerName: broker, Addrs: map[int64]string{protocol.MasterID: addr}})
			data.Queues = append(data.Queues, protocol.QueueData{BrokerName: broker, Perm: protocol.PermRead | protocol.PermWrite, ReadQueues: 1, WriteQueues: 1})
		}
	}
}
