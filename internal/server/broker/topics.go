package broker

import (
	"maps"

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
func (b *Broker) topic(name string) *protocol.TopicConfig {
	if topic := b.metadata.Topic(name); topic != nil {
		return topic
	}
	return b.current.Load().builtinTopics[name]
}

func (b *Broker) allTopics() map[string]*protocol.TopicConfig {
	topics := maps.Clone(b.current.Load().builtinTopics)
	maps.Copy(topics, b.metadata.Topics())
	return topics
}

func (b *Broker) existingTopic(name string) (*protocol.TopicConfig, error) {
	if topic := b.topic(name); topic != nil {
		return topic, nil
	}
	return nil, b.noSuchTopic(name)
}

func (b *Broker) noSuchTopic(name string) error {
	return refuse(protocol.TopicNotExist, "the topic %q does not exist on %s: create it first", name, b.config().BrokerName)
}

// readableTopic returns a topic that consumers may read.
func (b *Broker) readableTopic(name string) (*protocol.TopicConfig, error) {
	topic, err := b.existingTopic(name)
	if err != nil {
		return nil, err
	}
	return topic, b.checkPerm(topic, protocol.PermRead, "readable")
}

func (b *Broker) checkPerm(topic *protocol.TopicConfig, perm int32, what string) error {
	if cfg := b.config(); int32(cfg.Permission)&perm == 0 {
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
func (b *Broker) survivingQueue(name string, id int32) int32 {
	if topic := b.topic(name); topic != nil && queueCount(topic) > 0 {
		return id % queueCount(topic)
	}
	return id
}

// advertisedTopics is the registrar's view of the named topics, or of all.
func (b *Broker) advertisedTopics(names []string) map[string]protocol.TopicConfig {
	var topics map[string]*protocol.TopicConfig
	if names == nil {
		topics = b.allTopics()
	} else {
		topics = make(map[string]*protocol.TopicConfig)
		for _, name := range names {
			topics[name] = b.topic(name)
		}
	}
	advertised, allowed := make(map[string]protocol.TopicConfig), int32(b.config().Permission)|protocol.PermInherit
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
func (b *Broker) checkRoomForTopic(pending int) error {
	if topics, _ := b.metadata.Counts(); topics+pending >= b.config().MaxTopics {
		return refuse(protocol.NoPermission, "the broker has its limit of %d topics: delete some, or raise maxTopics", b.config().MaxTopics)
	}
	return nil
}

// topic is Broker.topic, with those that this batch creates.
func (w *batch) topic(name string) *protocol.TopicConfig {
	if topic := w.broker.topic(name); topic != nil {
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
	if err := w.broker.checkRoomForTopic(len(w.newTopics)); err != nil {
		return nil, err
	}
	topic := newTopic(name, queues, perm)
	w.entries.Add(store.Entry{Changes: []store.Change{metadata.CreateTopic(topic)}})
	if w.newTopics == nil {
		w.newTopics = make(map[string]*protocol.TopicConfig)
	}
	w.newTopics[name] = topic
	return topic, nil
}
