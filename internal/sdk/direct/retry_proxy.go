package direct

import (
	"context"
	"math"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// sendBackNothing hands back a message that does not exist. A broker first creates the group's retry topic, and then
// misses the message. It confirms the request only if the group has no retry queues.
func (g *consumerGroup) sendBackNothing(ctx context.Context, proxy string, q protocol.Queue) (hasRetryQueues bool, _ error) {
	back := &protocol.SendBackRequest{Group: g.name, LogOffset: math.MaxInt64, OriginTopic: q.Topic, BrokerName: q.BrokerName}
	response, err := g.in.Call(ctx, proxy, protocol.NewRequest(protocol.ReqSendBack, back, nil))
	switch {
	case err != nil:
		return false, err
	case response.Code == protocol.SystemError && strings.Contains(response.Remark, "look message by offset failed"):
		return true, nil
	}
	return false, g.in.Refusal(proxy, response)
}

// createRetryQueues does what a heartbeat would, which a proxy keeps to itself. The group's first retry
// would otherwise create the topic, and wait until the proxy had learned of that.
func (g *consumerGroup) createRetryQueues(ctx context.Context, route *instance.Route) {
	for _, b := range route.Brokers {
		if _, done := g.hasRetryTopic.Load(b.Name); done || !g.in.IsProxy(b.Master) || !g.handsBack() {
			continue
		}
		created, err := g.sendBackNothing(ctx, b.Master, protocol.Queue{Topic: route.Topic, BrokerName: b.Name})
		if err == nil { // Otherwise the next rebalance tries again.
			g.hasRetryTopic.Store(b.Name, struct{}{})
		}
		if created {
			g.in.AssumeQueue(protocol.RetryTopic(g.name), b.Name)
		}
	}
}

func (g *consumerGroup) handsBack() bool {
	member := g.member.Load()
	return member != nil && (*member).Profile().Kind == transport.Pushed && !(*member).Profile().Broadcast
}
