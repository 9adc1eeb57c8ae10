// Package cluster gives the guarantee checker one view of the bundled servers and of Apache's, all as real processes.
package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// lease is short so that a run need not wait long for a dead member's locks.
const lease = 3 * time.Second

// Cluster is a set of running servers, whose delay levels are all 1 s.
type Cluster interface {
	Nodes() []Node
	Traits() Traits
	// Replicated returns nil once a master could fail without taking topic or its messages along.
	Replicated(ctx context.Context, topic string) error
	// AddMaster starts a master under the next letter of the alphabet, and returns its name.
	AddMaster(ctx context.Context) (string, error)
	// Remove kills the broker of that name for good.
	Remove(broker string)
	Close() error
}

// Traits are what differs between clusters.
type Traits struct {
	history.Rules
	Version5 bool // has pop and timers
	// ChecksNeedTopicType is set where only a TRANSACTION topic gets check-backs.
	ChecksNeedTopicType bool
}

// Process is a server that can be made to fail.
type Process interface {
	Kill()
	Restart(ctx context.Context) error
	Freeze() error
	Thaw() error
}

// Node is a NameServer, a broker or a proxy.
type Node struct {
	Process
	Broker string // the name that it shares with its replicas; empty for the others
	Proxy  bool
	Addr   string // for a proxy, of its gRPC port
	// Isolate, if set, cuts a replica off from the others, or joins it to them again.
	Isolate func(isolated bool)
}

// NameServers returns the nodes that are neither brokers nor proxies.
func NameServers(c Cluster) []Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes()), func(n Node) bool { return n.Broker != "" || n.Proxy })
}

// Proxies returns none unless the workload is to use gRPC.
func Proxies(c Cluster) []Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes()), func(n Node) bool { return !n.Proxy })
}

// Brokers returns the masters and their replicas.
func Brokers(c Cluster) []Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes()), func(n Node) bool { return n.Broker == "" })
}

// Addrs returns the nodes' addresses.
func Addrs(nodes []Node) (addrs []string) {
	for _, n := range nodes {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}

// Route asks one NameServer, without the SDK and its caches.
func Route(ctx context.Context, nameServer, topic string) (route protocol.Route, err error) {
	body, err := call(ctx, nameServer, protocol.NewRequest(protocol.ReqRoute, &protocol.RouteRequest{Topic: topic}, nil))
	if err == nil {
		err = protocol.DecodeBody(body, &route)
	}
	return route, err
}

func call(ctx context.Context, addr string, request *remoting.Command) ([]byte, error) {
	const timeout = 3 * time.Second
	conn, err := remoting.Dial(ctx, addr, remoting.Config{DialTimeout: timeout})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := conn.Call(ctx, request, timeout)
	if err != nil {
		return nil, err
	}
	return response.Body, protocol.ResponseErr(response, addr)
}

// allRouted returns nil if every NameServer lists every broker in topic's route.
func allRouted(ctx context.Context, c Cluster, topic string) error {
	for _, ns := range NameServers(c) {
		route, err := Route(ctx, ns.Addr, topic)
		if err != nil {
			return err
		}
		listed := 0
		for _, broker := range route.Brokers {
			listed += len(broker.Addrs)
		}
		if listed != len(Brokers(c)) {
			return fmt.Errorf("%s lists only %v", ns.Addr, route.Brokers)
		}
	}
	return nil
}
