package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

var (
	errNoMaster = fmt.Errorf("%w: the broker has no master", rocketmq.ErrQueueUnavailable)
	errNoBroker = fmt.Errorf("%w: no broker is registered with the NameServer", rocketmq.ErrQueueUnavailable)
)

// Option narrows or adjusts a call. By default a call covers every broker that the NameServer knows.
type Option interface{ apply(*scope) }

type option func(*scope)

func (o option) apply(s *scope) { o(s) }

type scope struct {
	cluster    string
	brokers    []string
	traceTopic string
	dropRead   bool
	shrink     bool
	prune      bool
	rate       float64
	progress   func(done int)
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
func narrow(groups replicaGroups, options []Option) (replicaGroups, error) {
	s := scopeOf(options)
	groups = slices.DeleteFunc(groups, func(g replicaGroup) bool {
		return s.cluster != "" && g.Cluster != s.cluster || s.brokers != nil && !slices.Contains(s.brokers, g.BrokerName)
	})
	for _, name := range s.brokers {
		if !slices.ContainsFunc(groups, func(g replicaGroup) bool { return g.BrokerName == name }) {
			return nil, fmt.Errorf("%w: broker %q", ErrNotFound, name)
		}
	}
	if len(groups) == 0 && s.cluster != "" {
		return nil, fmt.Errorf("%w: cluster %q", ErrNotFound, s.cluster)
	}
	slices.SortFunc(groups, func(a, b replicaGroup) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	return groups, nil
}

// replicaGroups is a cluster's brokers, or a topic's, sorted by name.
type replicaGroups []replicaGroup

// members returns every broker, masters and replicas. A missing group counts as one, which gather reports.
func (groups replicaGroups) members() []Broker {
	var brokers []Broker
	for _, g := range groups {
		if g.missing != nil {
			brokers = append(brokers, g.broker(protocol.MasterID))
		}
		for _, id := range slices.Sorted(maps.Keys(g.Addrs)) {
			brokers = append(brokers, g.broker(id))
		}
	}
	return brokers
}

// masters returns one broker per group, for changes. Its address is empty while the group has no master.
func (groups replicaGroups) masters() []Broker {
	brokers := make([]Broker, len(groups))
	for i, g := range groups {
		brokers[i] = g.broker(protocol.MasterID)
	}
	return brokers
}

// readers returns one broker per group, for questions: the master, or else the first replica.
func (groups replicaGroups) readers() []Broker {
	return slices.CompactFunc(groups.members(), func(a, b Broker) bool { return a.Name == b.Name })
}

// cluster returns the brokers that the options select, the missing ones included. It fails if there is none,
// since an empty answer or a change made nowhere would look like a success.
func (a *Admin) cluster(ctx context.Context, options []Option) (replicaGroups, error) {
	groups, err := a.allBrokers(ctx)
	if err != nil {
		return nil, err
	}
	if groups, err = narrow(groups, options); err == nil && len(groups) == 0 {
		err = errNoBroker
	}
	return groups, err
}

// route returns a topic's brokers, and the missing ones of their clusters, since those may hold it too.
// So a topic is not found only while some broker is registered, and none is missing.
func (a *Admin) route(ctx context.Context, wireTopic string, options []Option) (replicaGroups, []protocol.QueueData, error) {
	groups, queues, routeErr := a.currentRoute(ctx, wireTopic)
	if routeErr != nil && !errors.Is(routeErr, rocketmq.ErrTopicNotFound) {
		return nil, nil, routeErr
	}
	all, err := a.allBrokers(ctx)
	if err != nil && !errors.Is(err, rocketmq.ErrUnsupported) { // a proxy serves only routes
		return nil, nil, err
	}
	if err == nil && len(all)+len(groups) == 0 {
		return nil, nil, errNoBroker
	}
	for _, g := range all {
		inCluster := slices.ContainsFunc(groups, func(h replicaGroup) bool { return h.Cluster == g.Cluster })
		routed := slices.ContainsFunc(groups, func(h replicaGroup) bool { return h.BrokerName == g.BrokerName })
		if g.missing != nil && !routed && (inCluster || routeErr != nil) {
			groups = append(groups, g)
		}
	}
	if groups, err = narrow(groups, options); len(groups) == 0 {
		err = cmp.Or(routeErr, err)
	}
	return groups, queues, err
}

// currentRoute asks the NameServer each time. The client's cache would keep every topic that was ever looked at fresh.
func (a *Admin) currentRoute(ctx context.Context, wireTopic string) (groups replicaGroups, _ []protocol.QueueData, _ error) {
	route, err := queryNameServer[protocol.Route](ctx, a, protocol.ReqRoute, &protocol.RouteRequest{Topic: wireTopic})
	if hasCode(err, protocol.TopicNotExist) {
		return nil, nil, fmt.Errorf("%w: %q", rocketmq.ErrTopicNotFound, a.ns.Unwrap(wireTopic))
	} else if err != nil {
		return nil, nil, err
	}
	for _, data := range route.Brokers {
		groups = append(groups, replicaGroup{BrokerData: data})
	}
	groups, err = narrow(groups, nil)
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
	b := pick(groups)[0]
	if err := b.unavailable(); err != nil {
		return Broker{}, fmt.Errorf("broker %s: %w", name, err)
	}
	return b, nil
}

// queuesOn returns a broker's part of a route, or zero.
func queuesOn(queues []protocol.QueueData, b Broker) protocol.QueueData {
	if i := slices.IndexFunc(queues, func(q protocol.QueueData) bool { return q.BrokerName == b.Name }); i >= 0 {
		return queues[i]
	}
	return protocol.QueueData{}
}
