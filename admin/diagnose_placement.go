package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// placement says which groups and topics each broker has.
type placement []brokerCatalog

type brokerCatalog struct {
	broker Broker
	catalog
}

func (a *Admin) readPlacement(ctx context.Context, brokers []Broker) (placement, error) {
	parts, errs := syncx.Map(maxParallel, brokers, func(b Broker) (placement, error) {
		names, err := a.catalog(ctx, []Broker{b})
		return one(brokerCatalog{b, names}, err)
	})
	return slices.Concat(parts...), merge(errs...)
}

// userGroups returns their names, sorted and without the namespace.
func (p placement) userGroups(ns protocol.Namespace) []string {
	names := make(map[string]bool)
	for _, on := range p {
		for name := range on.groups {
			if ns.Holds(name) && !protocol.IsSystemGroup(name) {
				names[ns.Unwrap(name)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (a *Admin) diagnosePlacedGroup(ctx context.Context, brokers []Broker, placed placement, group string) ([]Finding, error) {
	missing, missingErr := a.diagnoseMissing(ctx, placed, group)
	findings, err := a.diagnoseGroup(ctx, brokers, group)
	return append(missing, findings...), merge(missingErr, err)
}

// diagnoseMissing looks for brokers that lack a group which another of their cluster has. That is as it should be only
// where the group is known to read none of their topics.
func (a *Admin) diagnoseMissing(ctx context.Context, placed placement, group string) (findings []Finding, _ error) {
	wireGroup := a.ns.Wrap(group)
	var holders []Broker
	for _, on := range placed {
		if on.hasGroup(wireGroup) {
			holders = append(holders, on.broker)
		}
	}
	if len(holders) == len(placed) {
		return nil, nil
	}
	topics, err := gather(holders, func(b Broker) ([]string, error) { return a.topicsReadOn(ctx, b, wireGroup) })
	slices.Sort(topics)
	for _, on := range placed {
		peer := slices.IndexFunc(holders, func(b Broker) bool { return b.Cluster == on.broker.Cluster })
		read := slices.IndexFunc(topics, on.hasTopic)
		if on.hasGroup(wireGroup) || read < 0 && (peer < 0 || len(topics) > 0) {
			continue
		}
		config, configErr := a.settings(ctx, on.broker)
		err = merge(err, on.broker.failed(configErr))
		f := Finding{Kind: GroupMissing, Broker: on.broker.Name, Group: group}
		effect := "there it would get the default settings on first use"
		if refuses := config["autoCreateSubscriptionGroup"] == "false"; refuses && read >= 0 {
			f.Serious, effect = true, "it cannot read that broker's queues of "+a.ns.Unwrap(topics[read])
		} else if refuses {
			effect = "it could read none of that broker's queues"
		}
		f.Detail = fmt.Sprintf(`group %s exists on broker %s but not on %s, so %s; run "rmq group create %[1]s" with the same settings`,
			group, holders[max(peer, 0)].Name, on.broker.Name, effect)
		findings = append(findings, f)
	}
	return findings, err
}

// topicsReadOn returns the wire names of the topics, apart from retries, in which a group has offsets or subscriptions.
func (a *Admin) topicsReadOn(ctx context.Context, b Broker, wireGroup string) (topics []string, _ error) {
	progress, err := query[protocol.GroupProgress](ctx, a, b.Address, protocol.ReqGroupProgress, &protocol.GroupProgressRequest{Group: wireGroup})
	if err != nil {
		return nil, err
	}
	for q := range progress.Queues {
		topics = append(topics, q.Topic)
	}
	online, err := a.consumerConnections(ctx, b, wireGroup)
	return slices.DeleteFunc(slices.AppendSeq(topics, maps.Keys(online.Subscriptions)), protocol.IsRetryTopic), err
}
