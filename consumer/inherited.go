package consumer

import (
	"context"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Each kind of consumer retries through topics of its own. A group that is deployed as another kind inherits those
// of the old one, and its members read them once they are seen to hold something.

// inheritable lists the group's retry topics that this kind of member would not read by itself.
func (m *member) inheritable() (topics []group.RetryTopic) {
	popsRetries := m.consumeType == protocol.ConsumeTypePop && !m.ordered
	for _, sub := range m.subscriptions() {
		if popsRetries || protocol.IsRetryTopic(sub.wireTopic) {
			continue
		}
		for _, source := range []protocol.PopSource{protocol.PopRetryV1, protocol.PopRetryV2} {
			topics = append(topics, group.RetryTopic{WireGroup: m.wireGroup, WireOrigin: sub.wireTopic, Source: source})
		}
	}
	return append(topics, group.RetryTopic{WireGroup: m.wireGroup})
}

// watchInherited goes on looking, since a retry reaches its topic only when it falls due.
func (m *member) watchInherited(ctx context.Context) {
	for wait := m.rebalanceInterval / 3; syncx.Sleep(ctx, wait) == nil; wait = 2 * m.rebalanceInterval {
		for _, retries := range m.inheritable() {
			topic := m.in.Namespace().Unwrap(retries.WireName())
			if m.subscription(topic) != nil {
				continue
			}
			// An error is most often that there is no such topic.
			if backlog, _ := group.HasBacklog(ctx, m.reader, m.offsetStore, m.group, topic); backlog {
				sub := m.subscriptionTo(retries.WireName(), rocketmq.All(), listener{}, &retries)
				sub.inherited = true
				_ = m.add(sub) // It fails if the application has just subscribed to it, or the member has left.
			}
		}
	}
}
