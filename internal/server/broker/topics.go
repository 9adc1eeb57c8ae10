package broker

import (
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const readWrite = protocol.PermRead | protocol.PermWrite

func newTopic(name string, queues, perm int32) *protocol.TopicConfig {
	return &protocol.TopicConfig{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: perm, FilterType: protocol.SingleTag}
}

// queueCount covers a topic that is being resized, whose read and write counts differ.
func queueCount(topic *protocol.TopicConfig) int32 { return max(topic.ReadQueues, topic.WriteQueues) }

func builtinTopics(cfg *Config) map[string]*protocol.TopicConfig {
	topics := make(map[string]*protocol.TopicConfig)
	add := func(name string, queues, perm int32) {
		if protocol.CheckTopic(name) == nil {
			topics[name] = newTopic(name, queues, perm)
		}
	}
	// Tools find a cluster's brokers through the routes of the first two.
	add(cfg.ClusterName, 1, readWrite)
	add(cfg.BrokerName, 1, readWrite)
	add(cfg.ClusterName+protocol.ReplyTopicSuffix, 1, readWrite)
	add(protocol.GivenUpHalfTopic, 1, readWrite)
	if cfg.AutoCreateTopics {
		add(protocol.TemplateTopic, int32(cfg.DefaultTopicQueues), readWrite|protocol.PermInherit)
	}
	if cfg.TraceTopicEnable {
		add(cfg.TraceTopic, 1, readWrite)
	}
	return topics
}

// topic returns nil for an unknown topic.
func (c *catalog) topic(name string) *protocol.TopicConfig {
	if topic := c.metadata.Topic(name); topic != nil {
		return topic
	}
	return c.current.Load().builtinTopics[name]
}

func (c *catalog) allTopics() map[string]*protocol.TopicConfig {
	topics := maps.Clone(c.current.Load().builtinTopics)
	maps.Copy(topics, c.metadata.Topics())
	return topics
}

func (c *catalog) existingTopic(name string) (*protocol.TopicConfig, error) {
	if topic := c.topic(name); topic != nil {
		return topic, nil
	}
	return nil, c.noSuchTopic(name)
}

func (c *catalog) noSuchTopic(name string) error {
	return refuse(protocol.TopicNotExist, "the topic %q does not exist on %s: create it first", name, c.config().BrokerName)
}

// readableTopic returns a topic that consumers may read.
func (c *catalog) readableTopic(name string) (*protocol.TopicConfig, error) {
	topic, err := c.existingTopic(name)
	if err != nil {
		return nil, err
	}
	return topic, c.checkPerm(topic, protocol.PermRead, "readable")
}

func (c *catalog) checkPerm(topic *protocol.TopicConfig, perm int32, what string) error {
	if cfg := c.config(); int32(cfg.Permission)&perm == 0 {
		return refuse(protocol.NoPermission, "the broker %s is not %s: its brokerPermission is %d", cfg.BrokerName, what, cfg.Permission)
	}
	if topic.Perm&perm == 0 {
		return refuse(protocol.NoPermission, "the topic %q is not %s: its perm is %d", topic.Name, what, topic.Perm)
	}
	return nil
}

func checkQueue(topic *protocol.TopicConfig, id, count int32) error {
	if id < 0 || id >= count {
		return refuse(protocol.InvalidParameter, "the topic %q has no queue %d: it has %d", topic.Name, id, count)
	}
	return nil
}

// survivingQueue returns id, or another queue if the topic no longer has that one and so nobody would read it.
func (c *catalog) survivingQueue(name string, id int32) int32 {
	if topic := c.topic(name); topic != nil && queueCount(topic) > 0 {
		return id % queueCount(topic)
	}
	return id
}

// advertisedTopics is the registrar's view of the named topics, or of all.
func (c *catalog) advertisedTopics(names []string) map[string]protocol.TopicConfig {
	var topics map[string]*protocol.TopicConfig
	if names == nil {
		topics = c.allTopics()
	} else {
		topics = make(map[string]*protocol.TopicConfig)
		for _, name := range names {
			topics[name] = c.topic(name)
		}
	}
	advertised, allowed := make(map[string]protocol.TopicConfig), int32(c.config().Permission)|protocol.PermInherit
	for name, topic := range topics {
		if topic != nil {
			masked := *topic
			masked.Perm &= allowed
			advertised[name] = masked
		}
	}
	return advertised
}

// checkRoomForTopic refuses one more topic than the limit, counting those on their way to the store.
func (c *catalog) checkRoomForTopic(pending int) error {
	if topics, _ := c.metadata.Counts(); topics+pending >= c.config().MaxTopics {
		return refuse(protocol.NoPermission, "the broker has its limit of %d topics: delete some, or raise maxTopics", c.config().MaxTopics)
	}
	return nil
}

// topic is catalog.topic, with those that this batch creates.
func (w *batch) topic(name string) *protocol.TopicConfig {
	if topic := w.catalog.topic(name); topic != nil {
		return topic
	}
	return w.newTopics[name]
}

// ensureTopic returns a topic, which the batch creates if need be.
func (w *batch) ensureTopic(name string, queues, perm int32) (*protocol.TopicConfig, error) {
	if topic := w.topic(name); topic != nil {
		return topic, nil
	}
	// A dead-letter topic's name may pass the usual limit, as its group's retry topic may.
	if !protocol.IsDeadLetterTopic(name) || len(name) > protocol.MaxRetryTopicLength {
		if err := protocol.CheckTopic(name); err != nil {
			return nil, invalid(err)
		}
	}
	if err := w.catalog.checkRoomForTopic(len(w.newTopics)); err != nil {
		return nil, err
	}
	topic := newTopic(name, queues, perm)
	w.create(metadata.CreateTopic(topic))
	if w.newTopics == nil {
		w.newTopics = make(map[string]*protocol.TopicConfig)
	}
	w.newTopics[name] = topic
	return topic, nil
}

func (c *catalog) readableQueue(name string, id int32) (*protocol.TopicConfig, error) {
	topic, err := c.readableTopic(name)
	if err != nil {
		return nil, err
	}
	return topic, checkQueue(topic, id, topic.ReadQueues)
}

func queuesOf(topic string, count int32) []store.QueueID {
	queues := make([]store.QueueID, count)
	for id := range count {
		queues[id] = store.QueueID{Topic: topic, ID: id}
	}
	return queues
}

func (c *catalog) wireQueue(q store.QueueID) protocol.Queue {
	return protocol.Queue{Topic: q.Topic, BrokerName: c.config().BrokerName, ID: q.ID}
}

// retryTopics lists the pop retry topics that go when a group or a topic is deleted. The other name is empty.
func (c *catalog) retryTopics(group, topic string) (names []string) {
	groups, topics := []string{group}, []string{topic}
	if group == "" {
		groups = slices.Collect(maps.Keys(c.metadata.Groups()))
	} else {
		topics = slices.Collect(maps.Keys(c.allTopics()))
	}
	for _, group := range groups {
		for _, topic := range topics {
			for _, source := range [...]protocol.PopSource{protocol.PopRetryV1, protocol.PopRetryV2} {
				if name := source.Topic(group, topic); c.topic(name) != nil && !c.isShared(name, group) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

func (c *catalog) isShared(retryTopic, group string) bool {
	return protocol.RetryTopicIsShared(retryTopic, group,
		func(name string) bool { return c.group(name) != nil },
		func(name string) bool { return c.topic(name) != nil })
}
