package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	// maxGroupConfigSize bounds one request, and maxGroupAttributes what several can add up to.
	maxGroupConfigSize = 16 << 10
	maxGroupAttributes = 32
)

func (b *Broker) updateGroup(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
	if len(req.Body) > maxGroupConfigSize {
		return nil, refuse(protocol.InvalidParameter, "the group's settings take %d bytes; the limit is %d", len(req.Body), maxGroupConfigSize)
	}
	group := newGroup("")
	if err := protocol.DecodeBody(req.Body, group); err != nil {
		return nil, invalid(err)
	}
	if err := b.checkGroupConfig(group); err != nil {
		return nil, err
	}
	_, err := b.store.Commit(ctx, store.Entry{Changes: []store.Change{metadata.UpdateGroup(group)}})
	return success(), err
}

func (b *Broker) checkGroupConfig(group *protocol.GroupConfig) error {
	old := b.group(group.Name)
	if err := protocol.CheckConsumerGroup(group.Name); err != nil && old == nil {
		return invalid(err)
	}
	if limit := b.config().MaxQueuesPerTopic; group.RetryQueues < 0 || int(group.RetryQueues) > limit {
		return refuse(protocol.InvalidParameter, "retryQueueNums is %d; it must be from 0 to %d", group.RetryQueues, limit)
	}
	if len(metadata.EditedAttributes(old, group)) > maxGroupAttributes {
		return refuse(protocol.InvalidParameter, "a group may have %d attributes", maxGroupAttributes)
	}
	if old == nil {
		return b.checkRoomForGroup(0)
	}
	return nil
}

// deleteGroup leaves the group's own retry and dead-letter topics to the administrator. Its pop retry topics go with
// its offsets.
func (b *Broker) deleteGroup(ctx context.Context, h *protocol.DeleteGroupRequest) (*remoting.Command, error) {
	if err := protocol.CheckGroup(h.Group); err != nil {
		return nil, invalid(err)
	}
	changes := []store.Change{metadata.DeleteGroup(h.Group)}
	if h.DeleteOffsets {
		if err := b.removeTopics(ctx, b.features.retryTopics(h.Group, "")); err != nil {
			return nil, err
		}
		changes = slices.Concat(changes, b.features.groupDropped(h.Group), []store.Change{offsets.DeleteGroup(h.Group)})
	}
	if _, err := b.store.Commit(ctx, store.Entry{Changes: changes}); err != nil {
		return nil, err
	}
	b.stats.ForgetGroup(h.Group)
	return success(), nil
}

// groupConfig does not create the group, as Apache's broker would.
func (b *Broker) groupConfig(_ context.Context, h *protocol.GroupNameRequest) (*remoting.Command, error) {
	group, err := b.existingGroup(h.Group)
	if err != nil {
		return nil, err
	}
	return bodyResponse(group), nil
}

func (b *Broker) allGroupConfigs(context.Context, *listener.Request) (*remoting.Command, error) {
	return bodyResponse(protocol.GroupTable{Version: b.metadata.Version(), Groups: copies(b.metadata.Groups())}), nil
}

func (b *Broker) groupProgress(_ context.Context, h *protocol.GroupProgressRequest) (*remoting.Command, error) {
	body := protocol.GroupProgress{Queues: make(protocol.QueueMap[protocol.QueueProgress])}
	for _, name := range b.progressTopics(h) {
		topic := b.topic(name)
		if topic == nil {
			continue
		}
		for _, q := range queuesOf(name, topic.ReadQueues) {
			key := offsets.Key{Group: h.Group, Topic: name, Queue: q.ID}
			committed, _ := b.offsets.Get(key)
			last, err := b.storeTime(q, committed-1, 0)
			if err != nil {
				return nil, err
			}
			body.Queues[b.wireQueue(q)] = protocol.QueueProgress{
				Committed: committed, PullOffset: b.offsets.Pulled(key), MaxOffset: b.store.Bounds(q).Max, LastTime: last,
				Held: b.heldFor(key),
			}
		}
		if read := b.stats.FindConsumption(h.Group, name); read != nil {
			body.ConsumeTPS += read.Messages.Rate(time.Now(), time.Minute)
		}
	}
	return bodyResponse(body), nil
}

// progressTopics returns the topics asked for. By default they are those of topicsRead, less any
// that its live members have stopped reading.
func (b *Broker) progressTopics(h *protocol.GroupProgressRequest) []string {
	if h.Topics != "" {
		return slices.Compact(slices.Sorted(strings.SplitSeq(h.Topics, ";")))
	}
	if h.Topic != "" {
		return []string{h.Topic}
	}
	subscribed := b.clients.Subscriptions(h.Group)
	return slices.DeleteFunc(b.topicsRead(h.Group), func(topic string) bool {
		_, read := subscribed[topic]
		return len(subscribed) > 0 && !read && !protocol.IsRetryTopic(topic)
	})
}

func (b *Broker) timeSpans(_ context.Context, h *protocol.TopicGroupRequest) (*remoting.Command, error) {
	topic, err := b.existingTopic(h.Topic)
	if err != nil {
		return nil, err
	}
	var body protocol.TimeSpans
	for _, q := range queuesOf(topic.Name, topic.ReadQueues) {
		span, err := b.timeSpan(h.Group, q)
		if err != nil {
			return nil, err
		}
		body.Spans = append(body.Spans, span)
	}
	return bodyResponse(body), nil
}

func (b *Broker) timeSpan(group string, q store.QueueID) (span protocol.TimeSpan, err error) {
	at := func(offset, absent int64) int64 {
		stored, failure := b.storeTime(q, offset, absent)
		err = cmp.Or(err, failure)
		return stored
	}
	committed, _ := b.offsets.Get(offsets.Key{Group: group, Topic: q.Topic, Queue: q.ID})
	bounds, now := b.store.Bounds(q), time.Now().UnixMilli()
	span = protocol.TimeSpan{Queue: b.wireQueue(q), MinTime: at(bounds.Min, -1), MaxTime: at(bounds.Max-1, -1)}
	span.ConsumeTime = at(committed-1, span.MinTime)
	span.DelayMillis = now - at(protocol.ResumeAt(committed, bounds.Min, bounds.Max), now)
	return span, err
}

func (b *Broker) groupsOfTopic(_ context.Context, h *protocol.TopicRequest) (*remoting.Command, error) {
	groups := b.offsets.Groups(h.Topic)
	for _, group := range b.clients.ConsumerGroups() {
		if b.clients.Subscription(nil, group, h.Topic) != nil {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return bodyResponse(protocol.GroupList{Groups: slices.Compact(groups)}), nil
}

func (b *Broker) topicsOfGroup(_ context.Context, h *protocol.GroupNameRequest) (*remoting.Command, error) {
	return bodyResponse(protocol.TopicList{Topics: b.offsets.Topics(h.Group), BrokerAddr: b.addr}), nil
}
