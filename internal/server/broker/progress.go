package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// progressService works out how far each group has read.
type progressService struct {
	catalog *catalog
	store   *store.Store
	offsets *offsets.Table
	clients *clientRegistry
	stats   *stats.Stats
	timers  *timer.Schedule
	pops    *pop.Service
	addr    string
}

// topicsRead lists the topics in which a group has an offset, and those of its retry topics that it has yet to begin.
func (p *progressService) topicsRead(group string) []string {
	topics := p.offsets.Topics(group)
	if len(topics) == 0 {
		return nil
	}
	retryTopics := []string{protocol.RetryTopic(group)}
	for _, topic := range topics {
		retryTopics = append(retryTopics, protocol.PopRetryV1.Topic(group, topic), protocol.PopRetryV2.Topic(group, topic))
	}
	for _, name := range retryTopics {
		if p.catalog.topic(name) == nil || slices.Contains(topics, name) || p.catalog.isShared(name, group) {
			continue
		}
		written := func(q store.QueueID) bool { return p.store.Bounds(q).Max > 0 }
		if p.timers.Waiting(name) > 0 || slices.ContainsFunc(p.store.Queues(name), written) {
			topics = append(topics, name)
		}
	}
	return topics
}

func (p *progressService) lag(group string, topic *protocol.TopicConfig) (lag, inFlight int64) {
	for _, q := range queuesOf(topic.Name, topic.ReadQueues) {
		key := offsets.Key{Group: group, Topic: q.Topic, Queue: q.ID}
		committed, _ := p.offsets.Get(key)
		held, bounds := p.heldFor(key), p.store.Bounds(q)
		next := protocol.ResumeAt(committed, bounds.Min, bounds.Max)
		lag += bounds.Max - next + held
		inFlight += held
		if committed <= bounds.Max {
			inFlight += max(min(p.offsets.Pulled(key), bounds.Max)-next, 0)
		}
	}
	return lag, inFlight
}

// heldFor counts a group's unfinished messages that a queue's offsets do not show: those that it has popped, and, in the
// first queue of its retry topic, those that wait for their delay.
func (p *progressService) heldFor(key offsets.Key) int64 {
	held := p.pops.Lent(key)
	if key.Queue == 0 && key.Topic == protocol.RetryTopic(key.Group) {
		held += p.timers.Waiting(key.Topic)
	}
	return int64(held)
}

func (p *progressService) groupProgress(_ context.Context, h *protocol.GroupProgressRequest) (*remoting.Command, error) {
	body, err := p.progressOf(h)
	return bodyResponse(body), err
}

func (p *progressService) allProgress(_ context.Context, h *protocol.AllProgressRequest) (*remoting.Command, error) {
	body := protocol.AllProgress{BrokerAddr: p.addr, Groups: []map[string][]protocol.GroupProgress{}}
	for _, group := range slices.Sorted(maps.Keys(p.catalog.metadata.Groups())) {
		topics := []protocol.GroupProgress{}
		for _, name := range p.progressTopics(&protocol.GroupProgressRequest{Group: group}) {
			topic := p.catalog.topic(name)
			if topic == nil || h.OrderedOnly && !topic.Order {
				continue
			}
			progress, err := p.progressOf(&protocol.GroupProgressRequest{Group: group, Topic: name})
			if err != nil {
				return nil, err
			}
			lag, inFlight := p.lag(group, topic)
			topics, body.Lag, body.InFlight = append(topics, progress), body.Lag+lag, body.InFlight+inFlight
		}
		body.Groups = append(body.Groups, map[string][]protocol.GroupProgress{group: topics})
	}
	return bodyResponse(body), nil
}

func (p *progressService) progressOf(h *protocol.GroupProgressRequest) (protocol.GroupProgress, error) {
	body := protocol.GroupProgress{Queues: make(protocol.QueueMap[protocol.QueueProgress])}
	for _, name := range p.progressTopics(h) {
		topic := p.catalog.topic(name)
		if topic == nil {
			continue
		}
		for _, q := range queuesOf(name, topic.ReadQueues) {
			key := offsets.Key{Group: h.Group, Topic: name, Queue: q.ID}
			committed, _ := p.offsets.Get(key)
			last, err := storeTime(p.store, q, committed-1, 0)
			if err != nil {
				return body, err
			}
			body.Queues[p.catalog.wireQueue(q)] = protocol.QueueProgress{
				Committed: committed, PullOffset: p.offsets.Pulled(key), MaxOffset: p.store.Bounds(q).Max, LastTime: last,
				Held: p.heldFor(key),
			}
		}
		if read := p.stats.FindConsumption(h.Group, name); read != nil {
			body.ConsumeTPS += read.Messages.Rate(time.Now(), stats.RateWindow)
		}
	}
	return body, nil
}

// progressTopics returns the topics asked for. By default they are those of topicsRead, less any
// that its live members have stopped reading.
func (p *progressService) progressTopics(h *protocol.GroupProgressRequest) []string {
	if h.Topics != "" {
		return slices.Compact(slices.Sorted(strings.SplitSeq(h.Topics, ";")))
	}
	if h.Topic != "" {
		return []string{h.Topic}
	}
	subscribed := p.clients.Subscriptions(h.Group)
	return slices.DeleteFunc(p.topicsRead(h.Group), func(topic string) bool {
		_, read := subscribed[topic]
		return len(subscribed) > 0 && !read && !protocol.IsRetryTopic(topic)
	})
}

func (p *progressService) timeSpans(_ context.Context, h *protocol.TopicGroupRequest) (*remoting.Command, error) {
	topic, err := p.catalog.existingTopic(h.Topic)
	if err != nil {
		return nil, err
	}
	var body protocol.TimeSpans
	for _, q := range queuesOf(topic.Name, topic.ReadQueues) {
		span, err := p.timeSpan(h.Group, q)
		if err != nil {
			return nil, err
		}
		body.Spans = append(body.Spans, span)
	}
	return bodyResponse(body), nil
}

func (p *progressService) timeSpan(group string, q store.QueueID) (span protocol.TimeSpan, err error) {
	at := func(offset, absent int64) int64 {
		stored, failure := storeTime(p.store, q, offset, absent)
		err = cmp.Or(err, failure)
		return stored
	}
	committed, _ := p.offsets.Get(offsets.Key{Group: group, Topic: q.Topic, Queue: q.ID})
	bounds, now := p.store.Bounds(q), time.Now().UnixMilli()
	span = protocol.TimeSpan{Queue: p.catalog.wireQueue(q), MinTime: at(bounds.Min, -1), MaxTime: at(bounds.Max-1, -1)}
	span.ConsumeTime = at(committed-1, span.MinTime)
	span.DelayMillis = now - at(protocol.ResumeAt(committed, bounds.Min, bounds.Max), now)
	return span, err
}

func (p *progressService) groupsOfTopic(_ context.Context, h *protocol.TopicRequest) (*remoting.Command, error) {
	groups := p.offsets.Groups(h.Topic)
	for _, group := range p.clients.ConsumerGroups() {
		if p.clients.Subscription(nil, group, h.Topic) != nil {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return bodyResponse(protocol.GroupList{Groups: slices.Compact(groups)}), nil
}

func (p *progressService) topicsOfGroup(_ context.Context, h *protocol.GroupNameRequest) (*remoting.Command, error) {
	return bodyResponse(protocol.TopicList{Topics: p.offsets.Topics(h.Group), BrokerAddr: p.addr}), nil
}
