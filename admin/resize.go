package admin

import (
	"context"
	"errors"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// DropReadQueues lets [Admin.ResizeTopic] drop queues that still hold messages, once every group with offsets in the topic
// has read them. Broadcast members, groups yet to start and resets then cannot reach those messages, nor, on Apache's
// brokers, can anyone reach the delayed and half messages that arrive there later. By default such queues stay.
func DropReadQueues() Option { return option(func(s *scope) { s.dropRead = true }) }

// ResizeTopic sets the number of queues on each master that holds the topic. Sharding keys then hash to other queues.
//
// Shrinking loses nothing: writes move to the remaining queues at once, and the others stay readable while they hold
// anything, or while a delayed or half message may be on its way to them. It returns the queues that had to stay.
// Call it again to drop them, once retention has emptied them or with [DropReadQueues].
func (a *Admin) ResizeTopic(ctx context.Context, topic string, queues int, options ...Option) (draining []rocketmq.Queue, err error) {
	wireTopic := a.ns.Wrap(topic)
	groups, _, err := a.route(ctx, wireTopic, options)
	if err != nil {
		return nil, err
	}
	r := resize{Admin: a, topic: wireTopic, queues: queues, dropRead: scopeOf(options).dropRead}
	return gather(groups.masters(), func(b Broker) ([]rocketmq.Queue, error) { return r.on(ctx, b) })
}

type resize struct {
	*Admin
	topic    string
	queues   int
	dropRead bool
}

func (r resize) on(ctx context.Context, b Broker) ([]rocketmq.Queue, error) {
	var readable int
	keepReadable := func(c *TopicConfig) error {
		readable = max(readable, c.ReadQueues, c.WriteQueues, r.queues)
		c.WriteQueues, c.ReadQueues = r.queues, readable
		return nil
	}
	if err := r.updateTopicOn(ctx, b, r.topic, keepReadable); err != nil || readable == r.queues {
		return nil, err
	}
	if needed, err := r.neededQueues(ctx, b, readable); err != nil || needed != nil {
		return needed, err
	}
	if err := r.updateTopicOn(ctx, b, r.topic, func(c *TopicConfig) error { c.ReadQueues = r.queues; return nil }); err != nil {
		return nil, err
	}
	// Until this moment the broker still took sends from producers with an old route.
	needed, err := r.neededQueues(ctx, b, readable)
	if err != nil || needed != nil {
		err = errors.Join(err, r.updateTopicOn(context.WithoutCancel(ctx), b, r.topic, keepReadable))
	}
	return needed, err
}

// neededQueues returns those of the surplus queues, up to end, that cannot go yet.
func (r resize) neededQueues(ctx context.Context, b Broker, end int) (needed []rocketmq.Queue, err error) {
	var readers protocol.GroupList
	var moreMayCome bool
	if r.dropRead {
		readers, err = query[protocol.GroupList](ctx, r.Admin, b.Address, protocol.ReqGroupsOfTopic, &protocol.TopicRequest{Topic: r.topic})
	} else {
		moreMayCome, err = r.holdsMessagesBack(ctx, b)
	}
	if err != nil {
		return nil, err
	}
	for id := r.queues; id < end; id++ {
		q := protocol.Queue{Topic: r.topic, BrokerName: b.Name, ID: int32(id)}
		held, err := r.queueRange(ctx, b, q)
		if err != nil {
			return nil, err
		}
		stays := moreMayCome || held.MaxOffset > held.MinOffset && len(readers.Groups) == 0
		for _, group := range readers.Groups {
			offset, err := r.committed(ctx, b, group, q)
			if err != nil {
				return nil, err
			}
			stays = stays || resumeAt(offset, held) < held.MaxOffset
		}
		if stays {
			needed = append(needed, convert.Queue(r.ns, q))
		}
	}
	return needed, nil
}

// holdsMessagesBack reports whether one of Apache's brokers has delayed or half messages, of any topic. It stores each
// in the queue that it was sent to, even if that has gone. The bundled broker picks another, and has no schedule topic.
func (a *Admin) holdsMessagesBack(ctx context.Context, b Broker) (bool, error) {
	levels, err := a.queueRanges(ctx, b, protocol.ScheduleTopic, 0)
	if hasCode(err, protocol.TopicNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	figures, err := query[protocol.KVTable](ctx, a, b.Address, protocol.ReqBrokerRuntime, nil)
	if err != nil {
		return false, err
	}
	for i, level := range levels {
		if delivered := int64(firstNumber(figures.Table[fmt.Sprint("scheduleMessageOffset_", i+1)])); max(delivered, level.MinOffset) < level.MaxOffset {
			return true, nil
		}
	}
	if firstNumber(figures.Table["timerCongestNum"])+firstNumber(figures.Table["timerOffsetBehind"]) > 0 {
		return true, nil
	}
	halves := protocol.Queue{Topic: protocol.HalfTopic}
	held, err := a.queueRange(ctx, b, halves)
	if err != nil || held.MinOffset == held.MaxOffset {
		return false, err
	}
	settled, err := a.committed(ctx, b, protocol.SystemGroupPrefix+"TRANS", halves)
	return settled < held.MaxOffset, err
}
