package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/parking"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/registrar"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// topicAdmin creates, describes and deletes topics.
type topicAdmin struct {
	catalog   *catalog
	store     *store.Store
	registrar *registrar.Registrar
	parked    *parkingLot
	stats     *stats.Stats
	running   context.Context // ends when the broker begins to stop
	sizer     store.Sizer
}

// updateTopic creates or replaces a topic, and answers once the NameServers have it.
// Queues beyond a lowered count keep their messages and offsets, as on Apache's broker.
func (a *topicAdmin) updateTopic(ctx context.Context, h *protocol.CreateTopicRequest) (*remoting.Command, error) {
	topic := &protocol.TopicConfig{
		Name: h.Topic, ReadQueues: h.ReadQueues, WriteQueues: h.WriteQueues, Perm: h.Perm,
		FilterType: cmp.Or(h.FilterType, protocol.SingleTag), SysFlag: h.SysFlag, Order: h.Order,
	}
	var err error
	if topic.Attributes, err = parseAttributeEdits(h.Attributes); err != nil {
		return nil, err
	}
	return success(), a.put(ctx, topic)
}

func (a *topicAdmin) updateTopics(ctx context.Context, body *protocol.TopicConfigList) (_ *remoting.Command, err error) {
	topics := make([]*protocol.TopicConfig, len(body.Topics))
	for i := range body.Topics {
		topic := &body.Topics[i]
		var edits []string
		for key, value := range topic.Attributes {
			edits = append(edits, key+"="+value)
		}
		if topic.Attributes, err = parseAttributeEdits(strings.Join(edits, ",")); err != nil {
			return nil, err
		}
		topics[i], topic.FilterType = topic, cmp.Or(topic.FilterType, protocol.SingleTag)
	}
	return success(), a.put(ctx, topics...)
}

// maxListed bounds the topics or groups of one request.
const maxListed = 1024

// put stores all of the topics or none.
func (a *topicAdmin) put(ctx context.Context, topics ...*protocol.TopicConfig) error {
	if len(topics) == 0 || len(topics) > maxListed {
		return refuse(protocol.InvalidParameter, "the request lists %d topics; it may list 1 to %d", len(topics), maxListed)
	}
	var entry store.Entry
	var names []string
	added := 0
	for _, topic := range topics {
		if err := a.checkTopicConfig(topic, added); err != nil {
			return err
		}
		if a.catalog.topic(topic.Name) == nil {
			added++
		}
		entry.Changes, names = append(entry.Changes, metadata.UpdateTopic(topic)), append(names, topic.Name)
	}
	if _, err := a.store.Commit(ctx, entry); err != nil {
		return err
	}
	for _, name := range names {
		a.parked.Wake(name, parking.AnyQueue)
	}
	return announce(ctx, a.registrar, names...)
}

func (a *topicAdmin) checkTopicConfig(topic *protocol.TopicConfig, added int) error {
	if err := a.checkUserTopic(topic.Name); err != nil {
		return err
	}
	const allPerms = readWrite | protocol.PermInherit
	switch limit := a.catalog.config().MaxQueuesPerTopic; {
	case min(topic.ReadQueues, topic.WriteQueues) < 0 || int(queueCount(topic)) > limit:
		return refuse(protocol.InvalidParameter, "a topic has 0 to %d queues (maxQueuesPerTopic), not %d to read and %d to write",
			limit, topic.ReadQueues, topic.WriteQueues)
	case topic.Perm&^allPerms != 0:
		return refuse(protocol.InvalidParameter, "perm is %d; use 2 to write, 4 to read or 6 for both", topic.Perm)
	case topic.FilterType != protocol.SingleTag && topic.FilterType != multiTag:
		return refuse(protocol.InvalidParameter, "topicFilterType is %.40q; use %s", topic.FilterType, protocol.SingleTag)
	case a.catalog.topic(topic.Name) == nil:
		return a.catalog.checkRoomForTopic(added)
	}
	return nil
}

// checkUserTopic refuses the names that an administrator may neither create nor delete.
func (a *topicAdmin) checkUserTopic(name string) error {
	if a.catalog.metadata.Topic(name) != nil {
		return nil
	}
	if protocol.IsSystemTopic(name) || a.catalog.topic(name) != nil {
		return refuse(protocol.InvalidParameter, "%.300q is a system topic", name)
	}
	if err := protocol.CheckTopic(name); err != nil {
		return invalid(err)
	}
	return nil
}

// parseAttributeEdits reads "+key=value,-key". An attribute that the broker would ignore is refused.
func parseAttributeEdits(text string) (map[string]string, error) {
	allowed := map[string][]string{
		"message.type":   {"NORMAL", "FIFO", "DELAY", "TRANSACTION", "PRIORITY", "MIXED", "UNSPECIFIED"},
		"queue.type":     {"SimpleCQ"},
		"cleanup.policy": {"DELETE"},
		"reserve.time":   {"-1"},
	}
	edits := make(map[string]string)
	for edit := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(edit, "=")
		values, known := allowed[strings.TrimLeft(key, "+-")]
		switch {
		case !known || strings.LastIndexAny(key, "+-") > 0:
			return nil, refuse(protocol.InvalidParameter, "the attribute %.80q is not supported: only message.type can be set (+) or removed (-)", edit)
		case key[0] != '-' && !slices.Contains(values, value):
			return nil, refuse(protocol.InvalidParameter, "the attribute %.80q is not supported: the value must be one of %v", edit, values)
		}
		edits[key] = value
	}
	return edits, nil
}

// deleteTopic takes the pop retry topics with it. Apache's NameServers keep the route until the administrator
// deletes it there too.
func (a *topicAdmin) deleteTopic(ctx context.Context, h *protocol.TopicRequest) (*remoting.Command, error) {
	if err := a.checkUserTopic(h.Topic); err != nil {
		return nil, err
	}
	return success(), a.removeTopics(ctx, append(a.catalog.retryTopics("", h.Topic), h.Topic))
}

// removeTopics goes in order, so that a request that fails half way can be made again.
func (a *topicAdmin) removeTopics(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		entry := store.Entry{Drop: &store.Drop{Topic: name}, Changes: []store.Change{
			timer.DropTopic(name), transaction.DropTopic(name), pop.DropTopic(name), offsets.DeleteQueues(name, 0), metadata.DeleteTopic(name),
		}}
		if _, err := a.store.Commit(ctx, entry); err != nil {
			return err
		}
		a.parked.Wake(name, parking.AnyQueue)
		a.stats.ForgetTopic(name)
	}
	// A registration that still holds a topic must arrive before its route is deleted, or it would bring it back.
	return announce(ctx, a.registrar, names...)
}

func (a *topicAdmin) topicConfig(_ context.Context, h *protocol.TopicRequest) (*remoting.Command, error) {
	topic, err := a.catalog.existingTopic(h.Topic)
	if err != nil {
		return nil, err
	}
	return bodyResponse(topic), nil
}

// allTopicConfigs gives no total, which tells a client that asked for one page that it has them all.
func (a *topicAdmin) allTopicConfigs(context.Context, *listener.Request) (*remoting.Command, error) {
	return bodyResponse(protocol.TopicTable{Version: a.catalog.metadata.Version(), Topics: copies(a.catalog.allTopics())}), nil
}

func copies[T any](shared map[string]*T) map[string]T {
	values := make(map[string]T, len(shared))
	for name, value := range shared {
		values[name] = *value
	}
	return values
}

func (a *topicAdmin) systemTopics(context.Context, *listener.Request) (*remoting.Command, error) {
	return bodyResponse(protocol.TopicList{Topics: slices.Sorted(maps.Keys(a.catalog.current.Load().builtinTopics))}), nil
}

func (a *topicAdmin) topicOffsets(_ context.Context, h *protocol.TopicRequest) (*remoting.Command, error) {
	topic, err := a.catalog.existingTopic(h.Topic)
	if err != nil {
		return nil, err
	}
	body := protocol.TopicOffsets{Queues: make(protocol.QueueMap[protocol.QueueRange])}
	for _, q := range queuesOf(topic.Name, queueCount(topic)) {
		bounds := a.store.Bounds(q)
		last, err := storeTime(a.store, q, bounds.Max-1, 0)
		if err != nil {
			return nil, err
		}
		body.Queues[a.catalog.wireQueue(q)] = protocol.QueueRange{MinOffset: bounds.Min, MaxOffset: bounds.Max, LastTime: last}
	}
	if flow := a.stats.FindTopic(topic.Name); flow != nil {
		body.PutTPS = flow.Messages.Rate(time.Now(), time.Minute)
	}
	return bodyResponse(body), nil
}

// topicUsage goes on if the asker leaves, so that on a large store the next one finds the counting done.
func (a *topicAdmin) topicUsage(context.Context, *listener.Request) (*remoting.Command, error) {
	sizes, err := a.sizer.Topics(a.running, a.store)
	if err != nil {
		return nil, err
	}
	usage := make([]protocol.TopicUsage, 0, len(sizes))
	for topic, size := range sizes {
		usage = append(usage, protocol.TopicUsage{Topic: topic, Messages: size.Messages, Bytes: size.Bytes})
	}
	return bodyResponse(usage), nil
}
