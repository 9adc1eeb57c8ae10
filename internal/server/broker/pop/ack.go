package pop

import (
	"errors"
	"slices"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// MaxBatchAcks bounds the messages that one batch acknowledges.
const MaxBatchAcks = 1 << 16

// Append writes an entry, perhaps together with others, and reports its result to a callback that must not block.
type Append func(store.Entry, func(store.Result))

func parseDeliveryID(group, topic string, queue int32, offset int64, text string) (deliveryID, protocol.Receipt, error) {
	receipt, err := protocol.ParseReceipt(text)
	if err != nil {
		return deliveryID{}, receipt, machine.Refuse(protocol.MessageIllegal, "%v", err)
	}
	return deliveryID{offsets.Key{Group: group, Topic: topic, Queue: queue}, offset, receipt.PopTime}, receipt, nil
}

// Ack ends a delivery and calls done, which must not block. As on Apache, a dead receipt succeeds without effect.
func (s *Service) Ack(request *protocol.AckRequest, write Append, done func(error)) {
	t, receipt, err := parseDeliveryID(request.Group, request.Topic, request.QueueID, request.Offset, request.Receipt)
	if err != nil {
		done(err)
		return
	}
	s.mu.Lock()
	live, q := s.find(t) != nil, s.queues[t.key]
	outsideBatch := receipt.ReviveQueue == protocol.OrderedReviveQueue && q != nil && len(q.batch) > 0 &&
		q.batch[0].popTime == t.popTime && t.offset > q.batch[0].offset && q.inBatch(t.offset) == nil
	s.mu.Unlock()
	if live {
		s.release([]deliveryID{t}, write, done)
		return
	}
	if t.offset < 0 || t.offset > s.env.Store.Bounds(queueID(t.key)).Max {
		err = machine.Refuse(protocol.NoMessage, "queue %d of %s has no offset %d", t.key.Queue, t.key.Topic, t.offset)
	} else if outsideBatch {
		err = machine.Refuse(protocol.MessageIllegal, "offset %d is not among the messages of that ordered pop", t.offset)
	}
	done(err)
}

// AckAll ends many deliveries with one entry, ignoring dead receipts.
func (s *Service) AckAll(sets []protocol.AckSet, write Append, done func(error)) {
	var ids []deliveryID
	for i := range sets {
		set := &sets[i]
		key := offsets.Key{Group: set.Group, Queue: set.QueueID}
		for receipt := range set.Receipts() {
			if key.Topic == "" {
				key.Topic = receipt.Source.Topic(set.Group, set.Topic)
			}
			if ids = append(ids, deliveryID{key, receipt.Offset, receipt.PopTime}); len(ids) > MaxBatchAcks {
				done(machine.Refuse(protocol.InvalidParameter, "a batch may acknowledge %d messages at most", MaxBatchAcks))
				return
			}
		}
	}
	if len(ids) == 0 {
		done(machine.Refuse(protocol.NoMessage, "the batch names no message"))
		return
	}
	s.release(ids, write, done)
}

func (s *Service) release(ids []deliveryID, write Append, done func(error)) {
	var ordered []offsets.Key
	s.mu.Lock()
	ids = slices.DeleteFunc(ids, func(t deliveryID) bool {
		l := s.find(t)
		if l != nil && l.ordered {
			ordered = append(ordered, t.key)
		}
		return l == nil
	})
	s.mu.Unlock()
	if len(ids) == 0 {
		done(nil)
		return
	}
	write(store.Entry{Changes: []store.Change{releaseChange(ids...)}}, func(result store.Result) {
		done(result.Err)
		for _, key := range slices.Compact(ordered) {
			s.wakeUnlessBlocked(key)
		}
	})
}

func (s *Service) wakeUnlessBlocked(key offsets.Key) {
	s.mu.Lock()
	blocked := s.queues[key].blocks("", s.env.Now())
	s.mu.Unlock()
	if !blocked {
		s.broker.Unblocked(queueID(key))
	}
}

// ChangeInvisible gives a delivery a new end, counted from now, and calls done, which must not block. An unordered
// delivery's old receipt dies.
func (s *Service) ChangeInvisible(request *protocol.ChangeInvisibleRequest, write Append, done func(*protocol.ChangeInvisibleResponse, error)) {
	t, receipt, err := parseDeliveryID(request.Group, request.Topic, request.QueueID, request.Offset, request.Receipt)
	if err == nil {
		err = checkInvisibleTime(request.InvisibleMillis)
	}
	if err != nil {
		done(nil, err)
		return
	}
	r := renewal{deliveryID: t, popTime: max(s.env.Now(), t.popTime+1), due: s.env.After(request.InvisibleMillis), suspended: request.Suspend}
	response := &protocol.ChangeInvisibleResponse{PopTime: r.popTime, InvisibleMillis: request.InvisibleMillis, ReviveQueue: receipt.ReviveQueue}
	if receipt.ReviveQueue == protocol.OrderedReviveQueue {
		r.popTime = t.popTime
		response.PopTime, response.InvisibleMillis = t.popTime, r.due-t.popTime
	}
	// The holder of an ordered queue that was reset may shorten its lease, but not prolong it.
	renewable := func(l *lease) bool { return !l.ordered || r.due <= l.due || !s.isReset(t.key) }
	entry := store.Entry{Changes: []store.Change{renewChange(r)}, Guard: s.whileLeased(t, renewable)}
	write(entry, func(result store.Result) {
		err := result.Err
		if errors.Is(err, machine.ErrObsolete) {
			err = machine.Refuse(protocol.NoMessage, "the receipt is no longer valid: the message was acknowledged, has a newer receipt or was returned for another delivery, or its queue was reset")
		}
		done(response, err)
	})
}

// whileLeased guards an entry that needs t's lease to exist and to meet a condition.
func (s *Service) whileLeased(t deliveryID, holds func(*lease) bool) store.Guard {
	return store.Guard{
		Key: "pop/" + t.key.Group + " " + t.key.Topic + " " + strconv.Itoa(int(t.key.Queue)) + " " + strconv.FormatInt(t.offset, 10),
		Check: func() error {
			s.mu.Lock()
			defer s.mu.Unlock()
			if l := s.find(t); l == nil || !holds(l) {
				return machine.ErrObsolete
			}
			return nil
		},
	}
}
