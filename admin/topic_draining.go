package admin

import (
	"context"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// DrainState says what keeps a queue that takes no more writes from being dropped.
type DrainState string

// The states of a draining queue. In the last two it is done.
const (
	DrainUnread  DrainState = "unread"  // it holds messages that a group has not read, or that no group reads
	DrainAwaited DrainState = "awaited" // a delayed or half message may still arrive
	DrainRead    DrainState = "read"    // [DropReadQueues] drops it
	DrainEmpty   DrainState = "empty"   // any resize drops it
)

// DrainingQueue is a queue that is still read, and no longer written.
type DrainingQueue struct {
	// Queue is the queue described.
	Queue rocketmq.Queue `json:"queue"`
	// State says whether it is done.
	State DrainState `json:"state"`
}

// Draining lists the queues that [Admin.ResizeTopic] has had to keep, and changes nothing.
func (a *Admin) Draining(ctx context.Context, topic string, options ...Option) ([]DrainingQueue, error) {
	wireTopic := a.ns.Wrap(topic)
	groups, route, err := a.route(ctx, wireTopic, options)
	if err != nil {
		return nil, err
	}
	return gather(groups.readers(), func(b Broker) ([]DrainingQueue, error) {
		queues := queuesOn(route, b)
		if queues.ReadQueues <= queues.WriteQueues {
			return nil, nil
		}
		return a.drainingOn(ctx, b, topic, int(queues.WriteQueues), min(int(queues.ReadQueues), maxQueues))
	})
}

func (a *Admin) drainingOn(ctx context.Context, b Broker, topic string, written, read int) (draining []DrainingQueue, _ error) {
	r := resize{Admin: a, topic: a.ns.Wrap(topic), queues: written}
	held, err := r.neededQueues(ctx, b, read)
	if err != nil {
		return nil, err
	}
	r.dropRead = true
	unread, err := r.neededQueues(ctx, b, read)
	if err != nil {
		return nil, err
	}
	awaited, err := a.holdsMessagesBack(ctx, b)
	if err != nil {
		return nil, err
	}
	for id := written; id < read; id++ {
		q := DrainingQueue{Queue: rocketmq.Queue{Topic: topic, Broker: b.Name, ID: id}, State: DrainEmpty}
		switch {
		case slices.Contains(unread, q.Queue):
			q.State = DrainUnread
		case awaited:
			q.State = DrainAwaited
		case slices.Contains(held, q.Queue):
			q.State = DrainRead
		}
		draining = append(draining, q)
	}
	return draining, nil
}
