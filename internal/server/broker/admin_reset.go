package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/parking"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func (a *groupAdmin) resetOffsets(ctx context.Context, h *protocol.ResetOffsetsRequest) (*remoting.Command, error) {
	group, err := a.catalog.existingGroup(h.Group)
	if err != nil {
		return nil, err
	}
	targets, err := a.resetTargets(h)
	if err != nil {
		return nil, err
	}
	// Each broadcasting member keeps its own offsets, so each must be told.
	members := a.clients.Consumers(h.Group)
	broadcasts := slices.ContainsFunc(members, func(m *member) bool { return m.Consumer.Model == protocol.ModelBroadcasting })
	if broadcasts || !a.catalog.config().ServerSideReset {
		err = resetMembers(members, h, targets)
	} else {
		err = a.resetHere(ctx, group.Name, h.Topic, targets)
	}
	return bodyResponse(protocol.OffsetTable{Offsets: targets}), err
}

func (a *groupAdmin) resetTargets(h *protocol.ResetOffsetsRequest) (protocol.QueueMap[int64], error) {
	topic, err := a.catalog.existingTopic(h.Topic)
	if err != nil {
		return nil, err
	}
	queues := queuesOf(topic.Name, topic.ReadQueues)
	if h.QueueID >= 0 {
		if err := checkQueue(topic, h.QueueID, topic.ReadQueues); err != nil {
			return nil, err
		}
		queues = queues[h.QueueID : h.QueueID+1]
	}
	targets := make(protocol.QueueMap[int64])
	for _, q := range queues {
		if targets[a.catalog.wireQueue(q)], err = a.resetTarget(h, q); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (a *groupAdmin) resetTarget(h *protocol.ResetOffsetsRequest, q store.QueueID) (target int64, err error) {
	bounds := a.store.Bounds(q)
	switch oneQueue := h.QueueID >= 0; {
	case oneQueue && h.Offset != protocol.Absent:
		if h.Offset < bounds.Min || h.Offset > bounds.Max {
			return 0, refuse(protocol.SystemError, "queue %d of %q has offsets %d to %d, not %d", q.ID, q.Topic, bounds.Min, bounds.Max, h.Offset)
		}
		return h.Offset, nil
	case h.Time < 0:
		target = bounds.Max
	default:
		target, err = a.store.OffsetAt(q, h.Time)
	}
	// mqadmin never forces the reset of one queue, though it means to.
	if current, found := a.offsets.Get(offsets.Key{Group: h.Group, Topic: q.Topic, Queue: q.ID}); found && !h.Force && h.QueueID < 0 {
		target = min(target, current)
	}
	return target, err
}

// resetHere stores the offsets. Each queue's reader learns of its own from its present or next pull or pop.
func (a *groupAdmin) resetHere(ctx context.Context, group, topic string, targets protocol.QueueMap[int64]) error {
	moves := make(map[offsets.Key]int64)
	for q, target := range targets {
		moves[offsets.Key{Group: group, Topic: q.Topic, Queue: q.ID}] = target
	}
	defer a.parked.Wake(topic, parking.AnyQueue)
	_, err := a.store.Commit(ctx, store.Entry{Changes: []store.Change{a.offsets.Reset(moves)}})
	return err
}

// resetMembers has the consumers move themselves, as 4.9 does. With none, the administrator's tool commits the offsets.
func resetMembers(members []*member, h *protocol.ResetOffsetsRequest, targets protocol.QueueMap[int64]) (err error) {
	if len(members) == 0 {
		return notOnline(h.Group)
	}
	header := protocol.ResetOffsetsRequest{Topic: h.Topic, Group: h.Group, Time: h.Time, QueueID: protocol.Absent, Offset: protocol.Absent}
	order := protocol.NewRequest(protocol.ReqResetClientOffsets, &header, protocol.EncodeBody(protocol.OffsetTable{Offsets: targets}))
	for _, m := range members {
		err = errors.Join(err, m.Conn.Notify(order))
	}
	return err
}
