package broker

import (
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// topicsRead lists the topics in which a group has an offset, and those of its retry topics that it has yet to begin.
func (b *Broker) topicsRead(group string) []string {
	topics := b.offsets.Topics(group)
	if len(topics) == 0 {
		return nil
	}
	retryTopics := []string{protocol.RetryTopic(group)}
	for _, topic := range topics {
		retryTopics = append(retryTopics, protocol.PopRetryV1.Topic(group, topic), protocol.PopRetryV2.Topic(group, topic))
	}
	for _, name := range retryTopics {
		if b.topic(name) == nil || slices.Contains(topics, name) || b.features.isShared(name, group) {
			continue
		}
		written := func(q store.QueueID) bool { return b.store.Bounds(q).Max > 0 }
		if b.features.timers.Waiting(name) > 0 || slices.ContainsFunc(b.store.Queues(name), written) {
			topics = append(topics, name)
		}
	}
	return topics
}

func (b *Broker) lag(group string, topic *protocol.TopicConfig) (lag, inFlight int64) {
	for _, q := range queuesOf(topic.Name, topic.ReadQueues) {
		key := offsets.Key{Group: group, Topic: q.Topic, Queue: q.ID}
		committed, _ := b.offsets.Get(key)
		held, bounds := b.heldFor(key), b.store.Bounds(q)
		next := protocol.ResumeAt(committed, bounds.Min, bounds.Max)
		lag += bounds.Max - next + held
		inFlight += held
		if committed <= bounds.Max {
			inFlight += max(min(b.offsets.Pulled(key), bounds.Max)-next, 0)
		}
	}
	return lag, inFlight
}

// heldFor counts a group's unfinished messages that a queue's offsets do not show: those that it has popped, and, in the
// first queue of its retry topic, those that wait for their delay.
func (b *Broker) heldFor(key offsets.Key) int64 {
	held := b.features.pops.Lent(key)
	if key.Queue == 0 && key.Topic == protocol.RetryTopic(key.Group) {
		held += b.features.timers.Waiting(key.Topic)
	}
	return int64(held)
}

// Lent counts the messages before a group's offset in a queue that it has popped and may still acknowledge.
func (b *Broker) Lent(group string, q protocol.Queue) int {
	return b.features.pops.Lent(offsets.Key{Group: group, Topic: q.Topic, Queue: q.ID})
}
