package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

var errNoMaster = fmt.Errorf("%w: the broker has no master", rocketmq.ErrQueueUnavailable)

// Option narrows or adjusts a call. By default a call covers every broker that the NameServer knows.
type Option interface{ apply(*scope) }

type option func(*scope)

func (o option) apply(s *scope) { o(s) }

type scope struct {
	cluster    string
	brokers    []string
	traceTopic string
	dropRead   bool
}

// InCluster keeps a call to the brokers of one cluster. The default, and the empty name, is any.
func InCluster(name string) Option { return option(func(s *scope) { s.cluster = name }) }

// OnBrokers keeps a call to the brokers with these names. The default, and no name, is any. An unknown one is an error.
func OnBrokers(names ...string) Option {
	return option(func(s *scope) { s.brokers = append(s.brokers, names...) })
}

func scopeOf(options []Option) (s scope) {
	for _, o := range options {
		if o != nil {
			o.apply(&s)
		}
	}
	return s
}

// narrow returns the replica groups that the options select.
func narrow(groups []protocol.BrokerData, options []Option) ([]protocol.BrokerData, error) {
	s := scopeOf(options)
	groups = slices.DeleteFunc(groups, func(g protocol.BrokerData) bool {
		return s.cluster != "" && g.Cluster != s.cluster || s.brokers != nil && !slices.Contains(s.brokers, g.BrokerName)
	})
	for _, name := range s.brokers {
		if !slices.ContainsFunc(groups, func(g protocol.BrokerData) bool { return g.BrokerName == name }) {
			return nil, fmt.Errorf("%w: broker %q", ErrNotFound, name)
		}
	}
	if len(groups) == 0 && s.cluster != "" {
		return nil, fmt.Errorf("%w: cluster %q", ErrNotFound, s.cluster)
	}
	slices.SortFunc(groups, func(a, b protocol.BrokerData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	return groups, nil
}

// replicaGroups is a cluster's brokers, or a topic's, sorted by name.
type replicaGroups []protocol.BrokerData

// members returns every broker, masters and replicas.
func (groups replicaGroups) members() []Broker {
	var brokers []Broker
	for _, g := range groups {
		for _, id := range slices.Sorted(maps.Keys(g.Addrs)) {
			brokers = append(brokers, Broker{Cluster: g.Cluster, Name: g.BrokerName, ID: int(id), Address: g.Addrs[id]})
		}
	}
	return brokers
}

// masters returns one broker per group, for changes. Its address is empty while the group has no master.
func (groups replicaGroups) masters() []Broker {
	brokers := make([]Broker, len(groups))
	for i, g := range groups {
		brokers[i] = Broker{Cluster: g.Cluster, Name: g.BrokerName, Address: g.Addrs[protocol.MasterID]}
	}
	return brokers
}

// readers returns one broker per group, for questions: the master, or else the first replica.
func (groups replicaGroups) readers() []Broker {
	return slices.CompactFunc(groups.members(), func(a, b Broker) bool { return a.Name == b.Name })
}

func (a *Admin) registered(ctx context.Context, options []Option) (replicaGroups, error) {
	info, err := queryNameServer[protocol.ClusterInfo](ctx, a, protocol.ReqClusterInfo, nil)
	if err != nil {
		return nil, err
	}
	return narrow(slices.Collect(maps.Values(info.Brokers)), options)
}

// cluster is registered for calls that would report a false success if there were no broker to do them.
func (a *Admin) cluster(ctx context.Context, options []Option) (replicaGroups, error) {
	groups, err := a.registered(ctx, options)
	if err == nil && len(groups) == 0 {
		err = fmt.Errorf("%w: no broker is registered with the NameServer", rocketmq.ErrQueueUnavailable)
	}
	return groups, err
}

// route asks the NameServer each time. The client's cache would keep every topic that was ever looked at fresh.
func (a *Admin) route(ctx context.Context, wireTopic string, options []Option) (replicaGroups, []protocol.QueueData, error) {
	route, err := queryNameServer[protocol.Route](ctx, a, protocol.ReqRoute, &protocol.RouteRequest{Topic: wireTopic})
	if hasCode(err, protocol.TopicNotExist) {
		return nil, nil, fmt.Errorf("%w: %q", rocketmq.ErrTopicNotFound, a.ns.Unwrap(wireTopic))
	} else if err != nil {
		return nil, nil, err
	}
	groups, err := narrow(route.Brokers, options)
	return groups, route.Queues, err
}

// named returns the replica groups of those names. It fails if the options leave one out.
func (a *Admin) named(ctx context.Context, options []Option, names ...string) (replicaGroups, error) {
	groups, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	return narrow(groups, []Option{OnBrokers(names...)})
}

// holder returns the broker of that name in the role that pick chooses.
func (a *Admin) holder(ctx context.Context, name string, pick func(replicaGroups) []Broker, options ...Option) (Broker, error) {
	groups, err := a.named(ctx, options, name)
	if err != nil {
		return Broker{}, err
	}
	if picked := pick(groups); len(picked) > 0 && picked[0].Address != "" {
		return picked[0], nil
	}
	return Broker{}, errNoMaster
}

// queuesOn returns a broker's part of a route, or zero.
func queuesOn(queues []protocol.QueueData, b Broker) protocol.QueueData {
	if i := slices.IndexFunc(queues, func(q protocol.QueueData) bool { return q.BrokerName == b.Name }); i >= 0 {
		return queues[i]
	}
	return protocol.QueueData{}
}
