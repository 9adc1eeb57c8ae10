package direct

import (
	"cmp"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func (g *consumerGroup) RetryTopic() transport.Topic { return g.describe(protocol.RetryTopic(g.name)) }

func (g *consumerGroup) PopRetryTopics(origin transport.Topic) []transport.Topic {
	return []transport.Topic{g.popRetryTopic(origin, protocol.PopRetryV1), g.popRetryTopic(origin, protocol.PopRetryV2)}
}

func (g *consumerGroup) popRetryTopic(origin transport.Topic, source protocol.PopSource) transport.Topic {
	name := source.Topic(g.name, origin.FullName)
	return transport.Topic{Name: g.ns.Unwrap(name), FullName: name, Kind: transport.OwnRetries, Origin: origin.Name}
}

// namesRetryTopic reports whether a topic's name is that of one of a group's retry topics.
func namesRetryTopic(wireTopic, wireGroup string) bool {
	rest, found := strings.CutPrefix(wireTopic, protocol.RetryTopic(wireGroup))
	return found && (rest == "" || rest[0] == '_' || rest[0] == '+')
}

// claim reports whether a message of one of the group's retry topics is the group's, and gives it its first topic.
//
// Names collide: %RETRY%a_b_c serves the push group a_b_c, the group a that pops b_c, and the
// group a_b that pops c. A message that may be the group's counts as that.
func (g *consumerGroup) claim(retries transport.Topic, d *rocketmq.Delivery) bool {
	d.Topic = cmp.Or(retries.Origin, d.Topic)
	// A copy of a retried message keeps the mark, so it counts only if it explains the topic's name.
	if group := d.SystemProperty(protocol.PropOriginGroup); group != "" && namesRetryTopic(retries.FullName, group) {
		return group == g.name
	}
	popped, firstTopic := d.SystemProperty(protocol.PropFirstPopTime) != "", d.SystemProperty(protocol.PropRetryTopic)
	if retries.Origin == "" {
		return firstTopic != "" || !popped
	}
	return popped || firstTopic == "" || firstTopic == g.ns.Wrap(retries.Origin)
}
