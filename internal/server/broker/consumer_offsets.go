package broker

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func (b *Broker) commitOffset(s *session, req *listener.Request) error {
	var h protocol.CommitOffsetRequest
	if err := protocol.DecodeHeader(&req.Command, &h); err != nil {
		return invalid(err)
	}
	topic, err := b.existingTopic(h.Topic)
	if err != nil {
		return err
	}
	// A queue that a resize has just removed still takes its reader's last commit.
	if b.store.Bounds(store.QueueID{Topic: topic.Name, ID: h.QueueID}).Max == 0 {
		if err := checkQueue(topic, h.QueueID, queueCount(topic)); err != nil {
			return err
		}
	}
	// rocketmq-client-go commits -1 for a queue that it has not read, which changes nothing.
	if h.Offset < -1 {
		return refuse(protocol.InvalidParameter, "the offset %d is negative", h.Offset)
	}
	group, err := s.batch().ensureGroup(h.Group)
	if err != nil {
		return err
	}
	b.offsets.Note(offsets.Key{Group: group.Name, Topic: topic.Name, Queue: h.QueueID}, h.Offset)
	s.commits = append(s.commits, req.Responder)
	return nil
}

func (b *Broker) queryOffset(_ context.Context, h *protocol.QueryOffsetRequest) (*remoting.Command, error) {
	offset, found := b.offsets.Get(offsets.Key{Group: h.Group, Topic: h.Topic, Queue: h.QueueID})
	if !found && (h.OnlyStored || !b.isYoung(store.QueueID{Topic: h.Topic, ID: h.QueueID})) {
		return nil, refuse(protocol.QueryNotFound, "the group %q has no offset in queue %d of %q", h.Group, h.QueueID, h.Topic)
	}
	return offsetResponse(offset), nil
}

// isYoung reports whether a queue still has its first message. As on Apache's brokers, a new group starts such a
// queue from 0 unless it asks not to: programs that send first and subscribe second rely on that.
func (b *Broker) isYoung(q store.QueueID) bool {
	bounds := b.store.Bounds(q)
	return bounds.Min == 0 && bounds.Max > 0
}

func offsetResponse(offset int64) *remoting.Command {
	return headerResponse(&protocol.OffsetResponse{Offset: offset})
}

func (b *Broker) minOffset(_ context.Context, h *protocol.QueueRequest) (*remoting.Command, error) {
	return offsetResponse(b.store.Bounds(store.QueueID{Topic: h.Topic, ID: h.QueueID}).Min), nil
}

func (b *Broker) maxOffset(_ context.Context, h *protocol.QueueRequest) (*remoting.Command, error) {
	return offsetResponse(b.store.Bounds(store.QueueID{Topic: h.Topic, ID: h.QueueID}).Max), nil
}

// offsetAtTime gives the first message at or after the time or, for the upper boundary, the last at or before it.
func (b *Broker) offsetAtTime(_ context.Context, h *protocol.OffsetAtTimeRequest) (*remoting.Command, error) {
	q := store.QueueID{Topic: h.Topic, ID: h.QueueID}
	if !strings.EqualFold(h.Boundary, "UPPER") {
		offset, err := b.store.OffsetAt(q, h.Time)
		return offsetResponse(offset), err
	}
	after, err := b.store.OffsetAt(q, min(h.Time, math.MaxInt64-1)+1)
	return offsetResponse(max(after-1, b.store.Bounds(q).Min)), err
}

func (b *Broker) earliestStoreTime(_ context.Context, h *protocol.QueueRequest) (*remoting.Command, error) {
	q := store.QueueID{Topic: h.Topic, ID: h.QueueID}
	stored, err := b.storeTime(q, b.store.Bounds(q).Min, -1)
	return headerResponse(&protocol.TimeResponse{Time: stored}), err
}

// storeTime returns when a message was stored, or absent if there is none at that offset.
func (b *Broker) storeTime(q store.QueueID, offset, absent int64) (int64, error) {
	stored, err := b.store.TimeAt(q, offset)
	if errors.Is(err, store.ErrNotFound) {
		return absent, nil
	}
	return stored, err
}
