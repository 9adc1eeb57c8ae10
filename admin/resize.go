package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
// Call it again to drop them, once retention has emptied them or with [DropReadQueues]. [Admin.Draining] says when.
//
// A size of 0, with [OnBrokers], retires those brokers from the topic, even if they are down for good.
func (a *Admin) ResizeTopic(ctx context.Context, topic string, queues int, options ...Option) (draining []rocketmq.Queue, err error) {
	wireTopic := a.ns.Wrap(topic)
	all, route, err := a.route(ctx, wireTopic, nil)
	if err != nil {
		return nil, err
	}
	if done, err := a.retireAbsent(ctx, wireTopic, queues, all, scopeOf(options).brokers); done || err != nil {
		return nil, err
	}
	groups, err := narrow(all, options)
	if err != nil {
		return nil, err
	}
	r := resize{Admin: a, topic: wireTopic, queues: queues, dropRead: scopeOf(options).dropRead}
	changed, err := a.updateTopic(ctx, wireTopic, groups.masters(), route, func(c *TopicConfig) error {
		c.WriteQueues, c.ReadQueues = queues, max(c.ReadQueues, c.WriteQueues, queues)
		return nil
	})
	draining, dropErr := gather(changed, func(b Broker) ([]rocketmq.Queue, error) { return r.dropSurplus(ctx, b) })
	return draining, merge(err, dropErr)
}

// retireAbsent takes the named brokers out of the pinned list, if they are to have no queues and none has a master.
func (a *Admin) retireAbsent(ctx context.Context, wireTopic string, queues int, routed replicaGroups, names []string) (done bool, _ error) {
	isUp := func(b Broker) bool { return b.Address != "" && slices.Contains(names, b.Name) }
	if queues != 0 || len(names) == 0 || slices.ContainsFunc(routed.masters(), isUp) {
		return false, nil
	}
	list, err := a.pinned(ctx, wireTopic)
	if err != nil || slices.ContainsFunc(names, func(name string) bool { return list.index(name) < 0 }) {
		return false, err
	}
	return true, a.updatePinned(ctx, wireTopic, withoutQueues(names))
}

type resize struct {
	*Admin
	topic    string
	queues   int
	dropRead bool
}

// dropSurplus lowers the read queues to the write queues, or returns those that are in the way.
func (r resize) dropSurplus(ctx context.Context, b Broker) ([]rocketmq.Queue, error) {
	setReadable := func(ctx context.Context, count int) error {
		_, err := r.updateTopicOn(ctx, b, r.topic, func(c *TopicConfig) error { c.ReadQueues = count; return nil })
		return err
	}
	current, err := r.topicConfig(ctx, b, r.topic)
	readable := int(current.ReadQueues)
	if err != nil || readable <= r.queues {
		return nil, err
	}
	if needed, err := r.neededQueues(ctx, b, readable); err != nil || needed != nil {
		return needed, err
	}
	// Until the drop the broker still takes sends from producers with an old route, so look again after it.
	var needed []rocketmq.Queue
	if err = setReadable(ctx, r.queues); err == nil {
		needed, err = r.neededQueues(ctx, b, readable)
	}
	if err != nil || needed != nil {
		err = errors.Join(err, setReadable(context.WithoutCancel(ctx), readable))
	}
	return needed, err
}

// neededQueues returns those of the surplus queues, up to end, that cannot go yet.
func (r resize) neededQueues(ctx context.Context, b Broker, end int) (needed []rocketmq.Queue, err error) {
	var readers []string
	var moreMayCome bool
	if r.dropRead {
		readers, err = r.groupsOfTopic(ctx, b, r.topic)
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
		stays := moreMayCome || held.MaxOffset > held.MinOffset && len(readers) == 0
		for _, group := range readers {
			offset, err := r.committed(ctx, b, group, q)
			if err != nil {
				return nil, err
			}
			stays = stays || protocol.ResumeAt(offset, held.MinOffset, held.MaxOffset) < held.MaxOffset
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
	figures, err := a.figuresOf(ctx, b)
	if err != nil {
		return false, err
	}
	for i, level := range levels {
		if delivered := int64(firstNumber(figures[fmt.Sprint("scheduleMessageOffset_", i+1)])); max(delivered, level.MinOffset) < level.MaxOffset {
			return true, nil
		}
	}
	if firstNumber(figures["timerCongestNum"])+firstNumber(figures["timerOffsetBehind"]) > 0 {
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
