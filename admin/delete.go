package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// DeleteTopic removes a topic with its messages from the masters, and then from the routes.
// A broker that creates topics on first use brings it back at the next send.
func (a *Admin) DeleteTopic(ctx context.Context, topic string, options ...Option) error {
	wireTopic := a.ns.Wrap(topic)
	holders, err := a.holdersToDelete(ctx, wireTopic, options)
	if err != nil {
		return err
	}
	if err := each(holders.masters(), func(b Broker) error { return a.deleteTopicOn(ctx, b, wireTopic) }); err != nil {
		return err // The route stays, so that a second call finds the brokers that still hold the topic.
	}
	return a.deleteRoute(ctx, wireTopic, holders)
}

// holdersToDelete returns the brokers of a topic that the options select, if those are whole clusters.
// A NameServer forgets a topic for a whole cluster at once, so the brokers that keep it would vanish from its route.
func (a *Admin) holdersToDelete(ctx context.Context, wireTopic string, options []Option) (replicaGroups, error) {
	all, _, err := a.route(ctx, wireTopic, nil)
	if err != nil {
		return nil, err
	}
	selected, err := narrow(slices.Clone(all), options)
	if err != nil {
		return nil, err
	}
	for _, g := range all {
		if slices.ContainsFunc(selected, func(h protocol.BrokerData) bool { return h.Cluster == g.Cluster }) &&
			!slices.ContainsFunc(selected, func(h protocol.BrokerData) bool { return h.BrokerName == g.BrokerName }) {
			return nil, fmt.Errorf("rocketmq: a topic can be deleted only from a whole cluster, and broker %s holds %q too", g.BrokerName, a.ns.Unwrap(wireTopic))
		}
	}
	return selected, nil
}

func (a *Admin) deleteTopicOn(ctx context.Context, b Broker, wireTopic string) error {
	return a.command(ctx, b.Address, protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: wireTopic}, nil)
}

func (a *Admin) deleteRoute(ctx context.Context, wireTopic string, holders replicaGroups) error {
	clusters := make(map[string]bool)
	for _, g := range holders {
		clusters[g.Cluster] = true
	}
	return a.eachNameServer(ctx, func(addr string) error {
		for cluster := range clusters {
			header := &protocol.DeleteRouteRequest{Topic: wireTopic, Cluster: cluster}
			if err := a.command(ctx, addr, protocol.ReqDeleteRoute, header, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

// DeleteGroup removes a group with its offsets, its waiting retries and its dead letters.
// A member that is still running brings the group back.
//
// A retry topic stays if its name could be another group's: %RETRY%a_b serves both the group a_b, and a pop group a on the topic b.
func (a *Admin) DeleteGroup(ctx context.Context, group string, options ...Option) error {
	wireGroup := a.ns.Wrap(group)
	names, err := a.catalog(ctx, options)
	if err != nil {
		return err
	}
	popTopics := names.popRetryTopics(wireGroup)
	err = a.eachMasterOf(ctx, group, options, func(b Broker, _ protocol.GroupConfig) error {
		// These are not left to DeleteTopic: a new one is not in the routes, and the bundled broker drops them with the group.
		for _, topic := range popTopics {
			if slices.Contains(names.holders[topic], b.Name) {
				if err := a.deleteTopicOn(ctx, b, topic); err != nil {
					return err
				}
			}
		}
		return a.command(ctx, b.Address, protocol.ReqDeleteGroup, &protocol.DeleteGroupRequest{Group: wireGroup, DeleteOffsets: true}, nil)
	})
	if err != nil {
		return err
	}
	errs := []error{a.DeleteTopic(ctx, protocol.DeadLetterTopic(wireGroup), options...)}
	if topic := protocol.RetryTopic(wireGroup); !names.isShared(topic, wireGroup) {
		errs = append(errs, a.DeleteTopic(ctx, topic, options...))
	}
	for _, topic := range popTopics {
		holders, err := a.holdersToDelete(ctx, topic, options)
		if err == nil {
			err = a.deleteRoute(ctx, topic, holders)
		}
		errs = append(errs, err)
	}
	return merge(slices.DeleteFunc(errs, func(err error) bool {
		return errors.Is(err, rocketmq.ErrTopicNotFound) || errors.Is(err, ErrNotFound)
	})...)
}

// catalog has the wire names of the groups and topics on the masters.
type catalog struct {
	groups  map[string]protocol.GroupConfig
	holders map[string][]string // the broker names of each topic
}

func (a *Admin) catalog(ctx context.Context, options []Option) (catalog, error) {
	c := catalog{groups: map[string]protocol.GroupConfig{}, holders: map[string][]string{}}
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return c, err
	}
	var joining sync.Mutex
	return c, each(brokers.masters(), func(b Broker) error {
		groups, err := a.groupConfigs(ctx, b)
		if err != nil {
			return err
		}
		table, err := query[protocol.TopicTable](ctx, a, b.Address, protocol.ReqAllTopicConfigs, nil)
		joining.Lock()
		defer joining.Unlock()
		maps.Copy(c.groups, groups)
		for topic := range table.Topics {
			c.holders[topic] = append(c.holders[topic], b.Name)
		}
		return err
	})
}

// popRetryTopics lists those that can only be the group's.
func (c catalog) popRetryTopics(group string) (owned []string) {
	for topic := range c.holders {
		for _, source := range [...]protocol.PopSource{protocol.PopRetryV1, protocol.PopRetryV2} {
			if name := source.Topic(group, topic); c.holders[name] != nil && !c.isShared(name, group) {
				owned = append(owned, name)
			}
		}
	}
	return owned
}

func (c catalog) isShared(retryTopic, group string) bool {
	return protocol.RetryTopicIsShared(retryTopic, group,
		func(name string) bool { _, exists := c.groups[name]; return exists },
		func(name string) bool { return c.holders[name] != nil })
}
