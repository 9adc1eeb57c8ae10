package group

import (
	"context"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// RetryTopic is one of a group's retry topics.
type RetryTopic struct {
	WireGroup string
	// WireOrigin is the topic whose pops fail into it. It is empty for the group's one topic for push retries.
	WireOrigin string
	Source     protocol.PopSource
}

// WireName returns the topic's name on the brokers.
func (r RetryTopic) WireName() string {
	if r.WireOrigin == "" {
		return protocol.RetryTopic(r.WireGroup)
	}
	return r.Source.Topic(r.WireGroup, r.WireOrigin)
}

// Owns reports whether a message of the retry topic is the group's. Names collide: %RETRY%a_b_c serves the push
// group a_b_c, the group a that pops b_c, and the group a_b that pops c. A message that may be the group's counts as that.
func (r RetryTopic) Owns(d *rocketmq.Delivery) bool {
	// A copy of a retried message keeps the mark, so it counts only if it explains the topic's name.
	if group := d.SystemProperty(protocol.PropOriginGroup); group != "" {
		if name := r.WireName(); name == protocol.RetryTopic(group) || strings.HasPrefix(name, protocol.PopRetryV1.Topic(group, "")) {
			return group == r.WireGroup
		}
	}
	popped, firstTopic := d.SystemProperty(protocol.PropFirstPopTime) != "", d.SystemProperty(protocol.PropRetryTopic)
	if r.WireOrigin == "" {
		return firstTopic != "" || !popped
	}
	return popped || firstTopic == "" || firstTopic == r.WireOrigin
}

// HasBacklog reports whether a topic holds messages that the group has not read.
func HasBacklog(ctx context.Context, reader *fetch.Reader, store Store, group, topic string) (bool, error) {
	queues, err := reader.Queues(ctx, topic)
	if err != nil {
		return false, err
	}
	backlogs, err := lookUp(queues, func(q rocketmq.Queue) (bool, error) {
		end, err := reader.MaxOffset(ctx, q)
		if err != nil || end == 0 {
			return false, err
		}
		offset, found, err := store.Load(ctx, group, q)
		if err == nil && !found {
			offset, err = reader.MinOffset(ctx, q)
		}
		return err == nil && offset != end, err
	})
	for _, backlog := range backlogs {
		if backlog {
			return true, nil
		}
	}
	return false, err
}
