package group

import (
	"context"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// watchInherited subscribes to those of the group's retry topics that this kind of member does not use, once
// they hold something. A group that is deployed as another kind has them, and retries go on falling due in them.
func (m *Member) watchInherited(ctx context.Context) {
	interval := m.Config.RebalanceInterval
	for wait := interval / 3; syncx.Sleep(ctx, wait) == nil; wait = m.Instance.Stretch(2 * interval) {
		for _, topic := range m.retryTopics() {
			if m.Subscription(topic.Name) == nil && m.hasBacklog(ctx, topic.Name) {
				sub := m.newSubscription(topic, rocketmq.All(), nil)
				sub.Inherited = true
				_ = m.add(sub) // It fails if the application has just subscribed to it, or the member has left.
			}
		}
	}
}

// retryTopics leaves out those that a broker pops along with their topics.
func (m *Member) retryTopics() []transport.Topic {
	topics := []transport.Topic{m.Transport.RetryTopic()}
	for _, sub := range m.Subscriptions() {
		if !sub.IsRetries() && (m.Config.Kind != transport.Popped || m.Config.Ordered) {
			topics = append(topics, m.Transport.PopRetryTopics(sub.Topic)...)
		}
	}
	return topics
}

// hasBacklog takes an error, which is most often that there is no such topic, for no.
func (m *Member) hasBacklog(ctx context.Context, topic string) bool {
	reader := m.Transport.Queues()
	queues, _ := m.Transport.Readable(ctx, topic)
	backlogs, _ := syncx.Map(maxLookUps, queues, func(q rocketmq.Queue) (bool, error) {
		end, err := reader.OffsetOf(ctx, q, transport.Start{})
		if err != nil || end == 0 {
			return false, err
		}
		offset, presence, err := m.Offsets.Load(ctx, q)
		if err == nil && presence != transport.Present {
			offset, err = reader.OffsetOf(ctx, q, oldest())
		}
		return err == nil && offset != end, err
	})
	return slices.Contains(backlogs, true)
}
