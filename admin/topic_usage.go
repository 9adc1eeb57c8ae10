package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// TopicUsage is what a topic holds, counted once however many replicas keep it.
type TopicUsage struct {
	// Topic has no namespace.
	Topic string `json:"topic"`
	// Messages counts those that the brokers still keep.
	Messages int64 `json:"messages"`
	// Bytes is the messages' share of the commit logs. Indexes, and delayed messages that are not yet due, are not in it.
	Bytes int64 `json:"bytes"`
}

// TopicUsage lists, by name, the topics that have had a message. Only the bundled broker measures them:
// Apache's fail with [rocketmq.ErrUnsupported].
func (a *Admin) TopicUsage(ctx context.Context, options ...Option) ([]TopicUsage, error) {
	groups, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	parts, err := gather(groups.readers(), func(b Broker) ([]protocol.TopicUsage, error) {
		return query[[]protocol.TopicUsage](ctx, a, b.Address, protocol.ReqTopicUsage, nil)
	})
	totals := make(map[string]TopicUsage)
	for _, part := range parts {
		if sum := totals[part.Topic]; a.ns.Holds(part.Topic) {
			totals[part.Topic] = TopicUsage{a.ns.Unwrap(part.Topic), sum.Messages + part.Messages, sum.Bytes + part.Bytes}
		}
	}
	return slices.SortedFunc(maps.Values(totals), func(a, b TopicUsage) int { return cmp.Compare(a.Topic, b.Topic) }), err
}
