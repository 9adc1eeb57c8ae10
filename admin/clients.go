package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Connection is a client as brokers see it.
type Connection struct {
	// Group is the producer or consumer group.
	Group string `json:"group"`
	// ClientID is what [rocketmq.Client.ID] returns there.
	ClientID string `json:"clientId"`
	// Address is the client's end of its connection to one of the brokers.
	Address string `json:"address"`
	// Language is, for instance, "JAVA" or "GO", and Version the release that the client declares.
	Language string `json:"language"`
	Version  string `json:"version"`
}

// Subscription is a filter on a topic.
type Subscription struct {
	// Topic is the topic subscribed to.
	Topic string `json:"topic"`
	// Expression is "*", tags joined by "||", or SQL92.
	Expression string `json:"expression"`
	// SQL is true if Expression is SQL92.
	SQL bool `json:"sql"`
}

// ConsumerType is how a group's members get their messages.
type ConsumerType string

// The consumer types.
const (
	PushConsumer ConsumerType = "push"
	PullConsumer ConsumerType = "pull"
	PopConsumer  ConsumerType = "pop"
)

func consumerTypeOf(wire string) ConsumerType {
	switch wire {
	case protocol.ConsumeTypePull:
		return PullConsumer
	case protocol.ConsumeTypePop:
		return PopConsumer
	}
	return PushConsumer
}

// Members describes the running members of a consumer group. It is zero for a group that is offline.
type Members struct {
	// Connections has an entry per member.
	Connections []Connection `json:"connections"`
	// Type and Broadcasting are as the members declare them.
	Type         ConsumerType `json:"type,omitempty"`
	Broadcasting bool         `json:"broadcasting"`
	// Subscriptions are those that the brokers apply. A broker keeps one per topic, whatever each member asked for.
	Subscriptions []Subscription `json:"subscriptions"`
}

// Members returns who is connected in a consumer group.
func (a *Admin) Members(ctx context.Context, group string, options ...Option) (Members, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return Members{}, err
	}
	return a.members(ctx, brokers.readers(), group)
}

func (a *Admin) members(ctx context.Context, brokers []Broker, group string) (Members, error) {
	views, err := gather(brokers, func(b Broker) ([]protocol.Connections, error) {
		view, err := a.consumerConnections(ctx, b, a.ns.Wrap(group))
		if len(view.Connections) == 0 {
			return nil, err
		}
		return one(view, err)
	})
	var members Members
	var subscriptions []protocol.Subscription
	for _, view := range views {
		members.Type, members.Broadcasting = consumerTypeOf(view.ConsumeType), view.Model == protocol.ModelBroadcasting
		for _, c := range view.Connections {
			members.Connections = append(members.Connections, connectionOf(group, c))
		}
		subscriptions = slices.AppendSeq(subscriptions, maps.Values(view.Subscriptions))
	}
	members.Connections, members.Subscriptions = distinct(members.Connections), a.subscriptionsOf(subscriptions)
	return members, err
}

// consumerConnections is empty for a group that is offline.
func (a *Admin) consumerConnections(ctx context.Context, b Broker, wireGroup string) (protocol.Connections, error) {
	view, err := query[protocol.Connections](ctx, a, b.Address, protocol.ReqConsumerConnections, &protocol.GroupRequest{Group: wireGroup})
	if hasCode(err, protocol.ConsumerNotOnline) {
		err = nil
	}
	return view, err
}

// subscriptionsOf spells tag filters one way, so that equal ones compare equal.
func (a *Admin) subscriptionsOf(wire []protocol.Subscription) []Subscription {
	var list []Subscription
	for _, s := range wire {
		subscription := Subscription{Topic: a.ns.Unwrap(s.Topic), Expression: s.Expression, SQL: s.ExpressionType == protocol.ExpressionSQL92}
		if !subscription.SQL {
			subscription.Expression = cmp.Or(strings.Join(protocol.ParseTags(s.Expression), "||"), protocol.AllTags)
		}
		list = append(list, subscription)
	}
	slices.SortFunc(list, func(a, b Subscription) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Expression, b.Expression))
	})
	return slices.Compact(list)
}

// Producers returns the producers that are connected, by group and client id.
func (a *Admin) Producers(ctx context.Context, options ...Option) ([]Connection, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	connections, err := gather(brokers.readers(), func(b Broker) (found []Connection, err error) {
		all, err := query[protocol.AllProducers](ctx, a, b.Address, protocol.ReqAllProducers, nil)
		for group, producers := range all.Groups {
			if group == protocol.InnerProducerGroup || !a.ns.Holds(group) {
				continue
			}
			for _, p := range producers {
				c := protocol.Connection{ClientID: p.ClientID, Addr: strings.TrimPrefix(p.Addr, "/"), Language: p.Language, Version: p.Version}
				found = append(found, connectionOf(a.ns.Unwrap(group), c))
			}
		}
		return found, err
	})
	return distinct(connections), err
}

func connectionOf(group string, c protocol.Connection) Connection {
	return Connection{Group: group, ClientID: c.ClientID, Address: c.Addr, Language: c.Language, Version: protocol.VersionName(int16(c.Version))}
}

// distinct keeps one connection per group and client, out of one per broker.
func distinct(connections []Connection) []Connection {
	compare := func(a, b Connection) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.ClientID, b.ClientID))
	}
	slices.SortStableFunc(connections, compare)
	return slices.CompactFunc(connections, func(a, b Connection) bool { return compare(a, b) == 0 })
}
