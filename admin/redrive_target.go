package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// prepareTargets picks the retry topic that the group will read. This SDK's remoting consumers read all, Java's push consumers
// the group's own, even while they pop, and gRPC clients only the pop retry topic, unless they pop in order.
func (r *redrive) prepareTargets(ctx context.Context, source letterSource) ([]redriveTarget, error) {
	if err := r.checkMembers(source.topic); err != nil {
		return nil, err
	}
	b, err := r.holder(ctx, source.broker, replicaGroups.masters)
	if err != nil {
		return nil, err
	}
	names, err := r.catalog(ctx, []Broker{b})
	if err != nil {
		return nil, err
	}
	config := protocol.NewGroupConfig(r.group)
	if names.hasGroup(r.group) {
		config = names.groups[r.group]
	}
	own := redriveTarget{b, protocol.RetryTopic(r.group)}
	pop := redriveTarget{b, protocol.PopRetryV1.Topic(r.group, source.topic)}

	kind, err := r.kindOf(ctx, b, source.topic)
	if err != nil {
		return nil, err
	}
	if kind == readsOwn {
		return []redriveTarget{own}, r.prepareOwnRetry(ctx, own, config)
	}
	obstacle, err := r.popObstacle(ctx, pop, source.topic, names, config)
	switch {
	case err != nil:
		return nil, err
	case obstacle == "" && kind == unknownKind && !source.ours:
		return []redriveTarget{own, pop}, errors.Join(r.prepareOwnRetry(ctx, own, config), r.preparePopRetry(ctx, pop, names))
	case obstacle == "":
		return []redriveTarget{pop}, r.preparePopRetry(ctx, pop, names)
	case kind == readsBoth, kind == unknownKind && !config.Ordered:
		return []redriveTarget{own}, r.prepareOwnRetry(ctx, own, config)
	}
	return nil, fmt.Errorf("%s; redrive while a push or pop consumer of the group is connected over the remoting protocol, or export the letters and send them again", obstacle)
}

// groupKind is which of its retry topics a group is known to read.
type groupKind int

const (
	unknownKind groupKind = iota
	readsOwn
	readsPopRetries
	readsBoth
)

// kindOf goes by the group's members or else, since Apache's brokers do not list a proxy's clients, by its offsets.
func (r *redrive) kindOf(ctx context.Context, b Broker, wireTopic string) (groupKind, error) {
	switch r.members.Type {
	case PushConsumer, PullConsumer:
		return readsOwn, nil
	case PopConsumer:
		info, err := r.runningInfo(ctx, []Broker{b}, &protocol.RunningInfoRequest{Group: r.group, ClientID: r.members.Connections[0].ClientID})
		if err != nil || info.Settings[protocol.InfoOverGRPC] != "" {
			return readsPopRetries, nil //nolint:nilerr // Every member that pops reads those.
		}
		return readsBoth, nil
	}
	if found, err := r.hasOffset(ctx, b, protocol.RetryTopic(r.group)); found || err != nil {
		return readsOwn, err
	}
	if found, err := r.hasOffset(ctx, b, protocol.PopRetryV1.Topic(r.group, wireTopic), protocol.PopRetryV2.Topic(r.group, wireTopic)); found || err != nil {
		return readsPopRetries, err
	}
	if version, err := r.in.BrokerVersion(ctx, b.Address); err != nil || version < protocol.Version500 {
		return readsOwn, err
	}
	return unknownKind, nil
}

func (r *redrive) checkMembers(wireTopic string) error {
	subscribes := func(wireTopic string) bool {
		return slices.ContainsFunc(r.members.Subscriptions, func(s Subscription) bool { return s.Topic == r.ns.Unwrap(wireTopic) })
	}
	// This SDK's poller reads retries without subscribing to them. rocketmq-client-go declares an older version.
	isPoller := func(c Connection) bool {
		return c.Language == "GO" && c.Version == protocol.VersionName(protocol.Version)
	}
	switch {
	case r.members.Type == "":
	case r.members.Broadcasting:
		return errors.New("the group's members broadcast, and so read no retries; export the letters and send them again")
	case r.members.Type == PullConsumer && !subscribes(protocol.RetryTopic(r.group)) && !slices.ContainsFunc(r.members.Connections, isPoller):
		return errors.New("the group's members are pull consumers that read no retries; export the letters and send them again")
	case !subscribes(wireTopic):
		return fmt.Errorf("the group's members do not subscribe to its topic %q", r.ns.Unwrap(wireTopic))
	}
	return nil
}

func (r *redrive) hasOffset(ctx context.Context, b Broker, wireTopics ...string) (bool, error) {
	for _, topic := range wireTopics {
		if offset, err := r.committed(ctx, b, r.group, protocol.Queue{Topic: topic}); err != nil || offset != noOffset {
			return err == nil, err
		}
	}
	return false, nil
}

// popObstacle says why a letter in the pop retry topic would not reach the group's pops, and them alone, or else is empty.
func (r *redrive) popObstacle(ctx context.Context, t redriveTarget, wireTopic string, names catalog, config protocol.GroupConfig) (string, error) {
	switch {
	case config.Ordered:
		return "the group has consumeMessageOrderly set, and ordered pops read no retries", nil
	case !names.hasTopic(wireTopic):
		return fmt.Sprintf("broker %s no longer has the topic %q", t.broker.Name, r.ns.Unwrap(wireTopic)), nil
	case names.isShared(t.topic, r.group):
		return fmt.Sprintf("another group also reads %s", t.topic), nil
	case protocol.CheckConsumerGroup(t.placeholderGroup()) != nil:
		return fmt.Sprintf("the name %s is too long to send to", t.topic), nil
	}
	// No client can send to %RETRY%group+topic: brokers refuse the plus sign.
	settings, err := r.settings(ctx, t.broker)
	if settings["enableRetryTopicV2"] == "true" && settings["retrieveMessageFromPopRetryTopicV1"] == "false" {
		return fmt.Sprintf("broker %s has retrieveMessageFromPopRetryTopicV1=false, so its pops read no topic that takes sends", t.broker.Name), nil
	}
	return "", err
}

// prepareOwnRetry makes sure that a send-back lands in a queue that can be read.
func (r *redrive) prepareOwnRetry(ctx context.Context, t redriveTarget, group protocol.GroupConfig) error {
	if group.RetryQueues < 1 {
		return fmt.Errorf("the group has retryQueueNums=0 on broker %s, which would not deliver the letter; raise it with mqadmin updateSubGroup", t.broker.Name)
	}
	current, err := r.topicConfig(ctx, t.broker, t.topic)
	switch {
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		return nil // the send-back creates it
	case err != nil:
		return err
	case current.Perm&protocol.PermRead == 0:
		return fmt.Errorf("%s denies reads on broker %s", t.topic, t.broker.Name)
	case current.ReadQueues >= group.RetryQueues:
		return nil
	}
	// Apache's brokers pick among retryQueueNums queues, however many the topic has.
	_, err = r.updateTopicOn(ctx, t.broker, t.topic, func(c *TopicConfig) error {
		c.ReadQueues = max(int(group.RetryQueues), c.WriteQueues)
		c.WriteQueues = c.ReadQueues
		return nil
	})
	return err
}

// preparePopRetry makes a pop retry topic ready for sends. Brokers take all of its name after the prefix for a group, and want that to exist.
func (r *redrive) preparePopRetry(ctx context.Context, t redriveTarget, names catalog) error {
	if err := r.putGroup(ctx, t.broker, protocol.NewGroupConfig(t.placeholderGroup()), GroupConfig{}); err != nil {
		return err
	}
	r.placeholders = append(r.placeholders, t)
	if names.hasTopic(t.topic) {
		return nil
	}
	request, err := TopicConfig{WriteQueues: 1, ReadQueues: 1}.request(protocol.TopicConfig{Name: t.topic})
	if err != nil {
		return err
	}
	return r.command(ctx, t.broker.Address, protocol.ReqCreateTopic, request, nil)
}

func (t redriveTarget) placeholderGroup() string {
	return strings.TrimPrefix(t.topic, protocol.RetryPrefix)
}

func (r *redrive) deletePlaceholders(ctx context.Context) {
	for _, t := range r.placeholders {
		// Unless the offsets go too, 5.5 looks the group up after deleting it, which creates it again.
		header := &protocol.DeleteGroupRequest{Group: t.placeholderGroup(), DeleteOffsets: true}
		if err := r.command(ctx, t.broker.Address, protocol.ReqDeleteGroup, header, nil); err != nil {
			r.in.Log().WithError(err).WithField("group", t.placeholderGroup()).Warn("a group made for a redrive was left behind and can be deleted")
		}
	}
}
