package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// DeleteTopic removes a topic with its messages, its pop retry topics and the groups' positions in it from the masters,
// and then from the routes. A broker that creates topics on first use brings it back at the next send.
//
// A retry topic stays if its name could be another group's, as in [Admin.DeleteGroup]. Where the broker would delete
// such a topic of its own accord, as Apache's 5.x do, DeleteTopic fails while that holds messages.
func (a *Admin) DeleteTopic(ctx context.Context, topic string, options ...Option) error {
	wireTopic := a.ns.Wrap(topic)
	holders, err := a.holdersToDelete(ctx, wireTopic, options)
	if err != nil {
		return err
	}
	names, err := a.catalogWithRoutes(ctx, holders.masters())
	if err != nil {
		return err
	}
	if err := each(holders.masters(), func(b Broker) error { return a.checkSharedRetryTopics(ctx, b, wireTopic, names) }); err != nil {
		return err
	}
	// The topic's route goes last, so that a second call finds whatever a failure left.
	retryTopics := names.popRetryTopicsOfTopic(wireTopic)
	err = each(holders.masters(), func(b Broker) error {
		config, err := a.topicConfig(ctx, b, wireTopic)
		if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
			return err
		}
		if err := a.deleteHeldTopics(ctx, b, retryTopics, names); err != nil {
			return err
		}
		if err := a.deleteTopicOn(ctx, b, wireTopic); err != nil {
			return err
		}
		return a.rewindStaleOffsets(ctx, b, wireTopic, config.ReadQueues)
	})
	if err != nil {
		return err
	}
	// With a NameServer down, the others must still forget the topic.
	errs := []error{a.unpinDeleted(ctx, wireTopic, holders)}
	for _, name := range append(retryTopics, wireTopic) {
		errs = append(errs, a.deleteRoute(ctx, name, holders))
	}
	return merge(errs...)
}

// checkSharedRetryTopics fails if the broker would delete another group's retries together with the topic.
func (a *Admin) checkSharedRetryTopics(ctx context.Context, b Broker, wireTopic string, names catalog) error {
	if !names.holds(b, protocol.ScheduleTopic) {
		return nil // the bundled broker, which spares them
	}
	if version, err := a.in.BrokerVersion(ctx, b.Address); err != nil || version < protocol.Version500 {
		return err
	}
	readers, err := a.groupsOfTopic(ctx, b, wireTopic)
	if err != nil {
		return err
	}
	for _, group := range readers {
		retryTopic := protocol.PopRetryV1.Topic(group, wireTopic)
		if !names.holds(b, retryTopic) || !names.isShared(retryTopic, group) {
			continue
		}
		settings, err := a.settings(ctx, b)
		if err != nil || settings["clearRetryTopicWhenDeleteTopic"] == "false" {
			return err
		}
		queues, err := a.queueRanges(ctx, b, retryTopic, 0)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(queues, func(q QueueRange) bool { return q.MaxOffset > q.MinOffset }) {
			return fmt.Errorf("it would also delete %s, whose messages may be another group's than %s's; "+
				"set its clearRetryTopicWhenDeleteTopic=false, or delete that topic first", retryTopic, a.ns.Unwrap(group))
		}
	}
	return nil
}

// rewindStaleOffsets sets to 0 the offsets that point beyond the first count queues of a topic that the broker does not
// hold. 4.9 keeps them when it deletes a topic, and the groups would skip that many messages of a namesake.
func (a *Admin) rewindStaleOffsets(ctx context.Context, b Broker, wireTopic string, count int32) error {
	readers, err := a.groupsOfTopic(ctx, b, wireTopic)
	if err != nil || len(readers) == 0 {
		return err
	}
	for id := range min(count, maxQueues) {
		q := protocol.Queue{Topic: wireTopic, ID: id}
		held, err := a.queueRange(ctx, b, q)
		if err != nil {
			return err
		}
		for _, group := range readers {
			offset, err := a.committed(ctx, b, group, q)
			if err == nil && offset > held.MaxOffset {
				err = a.command(ctx, b.Address, protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: group, Topic: wireTopic, QueueID: id}, nil)
			}
			if err != nil && !hasCode(err, protocol.TopicNotExist) && !hasCode(err, protocol.GroupNotExist) {
				return err
			}
		}
	}
	return nil
}

// unpinDeleted takes the holders out of the topic's pinned list, and removes that if no other broker has the topic.
func (a *Admin) unpinDeleted(ctx context.Context, wireTopic string, holders replicaGroups) error {
	var names []string
	for _, g := range holders {
		names = append(names, g.BrokerName)
	}
	routed, _, err := a.currentRoute(ctx, wireTopic)
	if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return err
	}
	if slices.ContainsFunc(routed, func(g replicaGroup) bool { return !slices.Contains(names, g.BrokerName) }) {
		return a.updatePinned(ctx, wireTopic, withoutQueues(names))
	}
	return a.unpin(ctx, wireTopic)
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
		if slices.ContainsFunc(selected, func(h replicaGroup) bool { return h.Cluster == g.Cluster }) &&
			!slices.ContainsFunc(selected, func(h replicaGroup) bool { return h.BrokerName == g.BrokerName }) {
			return nil, fmt.Errorf("rocketmq: a topic can be deleted only from a whole cluster, and broker %s holds %q too", g.BrokerName, a.ns.Unwrap(wireTopic))
		}
	}
	return selected, nil
}

func (a *Admin) deleteTopicOn(ctx context.Context, b Broker, wireTopic string) error {
	return a.command(ctx, b.Address, protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: wireTopic}, nil)
}

// deleteHeldTopics deletes those of the topics that the broker has.
func (a *Admin) deleteHeldTopics(ctx context.Context, b Broker, wireTopics []string, names catalog) error {
	for _, topic := range wireTopics {
		if names.holds(b, topic) {
			if err := a.deleteTopicOn(ctx, b, topic); err != nil {
				return err
			}
		}
	}
	return nil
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
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return err
	}
	names, err := a.catalogWithRoutes(ctx, brokers.masters())
	if err != nil {
		return err
	}
	owned := names.popRetryTopicsOfGroup(wireGroup)
	if marks := protocol.MarksTopic(wireGroup); names.hasTopic(marks) {
		owned = append(owned, marks)
	}
	err = a.eachMasterOf(ctx, group, options, func(b Broker, _ protocol.GroupConfig) error {
		// These are not left to DeleteTopic: a new one is not in the routes, and the bundled broker drops retry topics with the group.
		if err := a.deleteHeldTopics(ctx, b, owned, names); err != nil {
			return err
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
	for _, topic := range owned {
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
