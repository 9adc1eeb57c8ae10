package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Topic is a topic with its settings.
type Topic struct {
	// Name has no namespace.
	Name string `json:"name"`
	// System is true for the brokers' own topics, and for retry and dead-letter topics.
	System bool `json:"system"`
	// Brokers has the settings on each broker that holds the topic, by broker name.
	Brokers map[string]TopicConfig `json:"brokers"`
}

// Topics lists the topics by name, with one request per broker.
func (a *Admin) Topics(ctx context.Context, options ...Option) ([]Topic, error) {
	groups, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	placed, err := gather(groups.readers(), func(b Broker) (topics []Topic, err error) {
		table, err := query[protocol.TopicTable](ctx, a, b.Address, protocol.ReqAllTopicConfigs, nil)
		for name, config := range table.Topics {
			if a.ns.Holds(name) {
				topics = append(topics, a.topicOn(b, name, config))
			}
		}
		return topics, err
	})
	return joinTopics(placed), err
}

func (a *Admin) topicOn(b Broker, wireTopic string, config protocol.TopicConfig) Topic {
	system := protocol.IsSystemTopic(wireTopic) || protocol.IsRetryTopic(wireTopic) || protocol.IsDeadLetterTopic(wireTopic) ||
		protocol.IsMarksTopic(wireTopic) || wireTopic == b.Name || strings.TrimSuffix(wireTopic, protocol.ReplyTopicSuffix) == b.Cluster
	return Topic{Name: a.ns.Unwrap(wireTopic), System: system, Brokers: map[string]TopicConfig{b.Name: topicConfigOf(config)}}
}

// joinTopics makes one entry of those that several brokers gave for a topic.
func joinTopics(placed []Topic) []Topic {
	slices.SortStableFunc(placed, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	var joined []Topic
	for _, topic := range placed {
		if last := len(joined) - 1; last >= 0 && joined[last].Name == topic.Name {
			maps.Copy(joined[last].Brokers, topic.Brokers)
		} else {
			joined = append(joined, topic)
		}
	}
	return joined
}

// Route is what clients are told about a topic on one broker.
type Route struct {
	// Broker is the name of the replica group, and Members its master and replicas.
	Broker  string   `json:"broker"`
	Members []Broker `json:"members"`
	// Config has neither attributes nor Ordered, and shows a wiped write permission.
	Config TopicConfig `json:"config"`
}

// Routes returns a topic's route by broker name, as a NameServer gives it now.
func (a *Admin) Routes(ctx context.Context, topic string, options ...Option) ([]Route, error) {
	groups, queues, err := a.route(ctx, a.ns.Wrap(topic), options)
	var routes []Route
	for i, g := range groups {
		if q := slices.IndexFunc(queues, func(q protocol.QueueData) bool { return q.BrokerName == g.BrokerName }); q >= 0 {
			config := protocol.TopicConfig{ReadQueues: queues[q].ReadQueues, WriteQueues: queues[q].WriteQueues, Perm: queues[q].Perm}
			routes = append(routes, Route{Broker: g.BrokerName, Members: groups[i : i+1].members(), Config: topicConfigOf(config)})
		}
	}
	return routes, cmp.Or(err, groups.missingError())
}

// TopicDetail is a topic with the state of its queues.
type TopicDetail struct {
	Topic
	// Queues has the offsets of each queue.
	Queues []QueueRange `json:"queues"`
	// Groups are the consumer groups that read the topic or have offsets in it.
	Groups []string `json:"groups"`
}

// QueueRange says which offsets a queue holds.
type QueueRange struct {
	// Queue is the queue described.
	Queue rocketmq.Queue `json:"queue"`
	// MinOffset is the oldest message's, and MaxOffset the next to be written.
	MinOffset int64 `json:"minOffset"`
	MaxOffset int64 `json:"maxOffset"`
	// LastStoredAt is zero for an empty queue.
	LastStoredAt time.Time `json:"lastStoredAt,omitzero"`
}

// DescribeTopic returns a topic's settings, queues and groups.
func (a *Admin) DescribeTopic(ctx context.Context, topic string, options ...Option) (TopicDetail, error) {
	wireTopic := a.ns.Wrap(topic)
	groups, _, err := a.route(ctx, wireTopic, options)
	if err != nil {
		return TopicDetail{}, err
	}
	parts, err := gather(groups.readers(), func(b Broker) ([]TopicDetail, error) { return one(a.describeTopicOn(ctx, b, wireTopic)) })
	detail := TopicDetail{Topic: Topic{Name: topic, Brokers: map[string]TopicConfig{}}}
	for _, part := range parts {
		detail.System = detail.System || part.System
		maps.Copy(detail.Brokers, part.Brokers)
		detail.Queues = append(detail.Queues, part.Queues...)
		detail.Groups = append(detail.Groups, part.Groups...)
	}
	slices.Sort(detail.Groups)
	detail.Groups = slices.Compact(detail.Groups)
	return detail, err
}

func (a *Admin) describeTopicOn(ctx context.Context, b Broker, wireTopic string) (detail TopicDetail, err error) {
	config, err := a.topicConfig(ctx, b, wireTopic)
	if err != nil {
		return detail, err
	}
	detail.Topic = a.topicOn(b, wireTopic, config)
	if detail.Queues, err = a.queueRanges(ctx, b, wireTopic, config.ReadQueues); err != nil {
		return detail, err
	}
	readers, err := a.groupsOfTopic(ctx, b, wireTopic)
	for _, group := range readers {
		detail.Groups = append(detail.Groups, a.ns.Unwrap(group))
	}
	return detail, err
}

// groupsOfTopic returns the wire names of the groups that read a topic or have offsets in it.
func (a *Admin) groupsOfTopic(ctx context.Context, b Broker, wireTopic string) ([]string, error) {
	list, err := query[protocol.GroupList](ctx, a, b.Address, protocol.ReqGroupsOfTopic, &protocol.TopicRequest{Topic: wireTopic})
	return list.Groups, err
}

// queueRanges covers at least the first count queues. Brokers leave out those that only consumers still use.
func (a *Admin) queueRanges(ctx context.Context, b Broker, wireTopic string, count int32) ([]QueueRange, error) {
	offsets, err := query[protocol.TopicOffsets](ctx, a, b.Address, protocol.ReqTopicOffsets, &protocol.TopicRequest{Topic: wireTopic})
	if err != nil {
		return nil, err
	}
	ranges := make([]QueueRange, min(max(len(offsets.Queues), int(count)), maxQueues))
	for id := range ranges {
		q := protocol.Queue{Topic: wireTopic, BrokerName: b.Name, ID: int32(id)}
		r, listed := offsets.Queues[q]
		if !listed {
			if r, err = a.queueRange(ctx, b, q); err != nil {
				return nil, err
			}
		}
		ranges[id] = QueueRange{Queue: convert.Queue(a.ns, q), MinOffset: r.MinOffset, MaxOffset: r.MaxOffset, LastStoredAt: timeOf(r.LastTime)}
	}
	return ranges, nil
}

func (a *Admin) queueRange(ctx context.Context, b Broker, q protocol.Queue) (r protocol.QueueRange, err error) {
	header := &protocol.QueueRequest{Topic: q.Topic, QueueID: q.ID}
	if r.MinOffset, err = a.offset(ctx, b, protocol.ReqMinOffset, header); err == nil {
		r.MaxOffset, err = a.offset(ctx, b, protocol.ReqMaxOffset, header)
	}
	return r, err
}

// offset makes any of the requests that are answered with one.
func (a *Admin) offset(ctx context.Context, b Broker, code int32, header protocol.Header) (int64, error) {
	response, err := a.do(ctx, b.Address, code, header, nil)
	if err != nil {
		return 0, err
	}
	var answer protocol.OffsetResponse
	err = protocol.DecodeHeader(response, &answer)
	return max(answer.Offset, 0), err
}

// topicConfig fails with ErrTopicNotFound if the broker lacks the topic.
func (a *Admin) topicConfig(ctx context.Context, b Broker, wireTopic string) (protocol.TopicConfig, error) {
	config, err := query[protocol.TopicConfig](ctx, a, b.Address, protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: wireTopic})
	if !hasCode(err, protocol.NotSupported) {
		return config, err
	}
	table, err := query[protocol.TopicTable](ctx, a, b.Address, protocol.ReqAllTopicConfigs, nil)
	config, found := table.Topics[wireTopic]
	if err == nil && !found {
		err = rocketmq.ErrTopicNotFound
	}
	return config, err
}
