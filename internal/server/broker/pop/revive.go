package pop

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// revive is the alarm's round: it moves expired messages to their retry topic, and wakes the pops that wait for an
// ordered queue.
func (s *Service) revive(ctx context.Context, now int64) (next int64, err error) {
	expired, unblocked, next := s.listExpired(now)
	for _, key := range slices.Compact(unblocked) {
		s.wakeUnlessBlocked(key)
	}
	var batch store.Batch
	ensured := make(map[string]bool)
	for i := range expired {
		if batch.Size() >= machine.RoundBytes {
			expired = expired[:i]
			break
		}
		entry, retryTopic, failure := s.revival(&expired[i], now)
		if failure != nil {
			err = failure
			continue
		}
		if entry.Record != nil && !ensured[retryTopic] {
			ensured[retryTopic] = true
			if err := s.broker.EnsureTopic(ctx, retryTopic); err != nil { // pops read it all the same
				s.env.Logger.WithError(err).WithField("topic", retryTopic).Warn("a pop retry topic cannot be listed")
			}
		}
		batch.Add(entry)
	}
	if err = errors.Join(err, s.env.Commit(ctx, &batch)); err != nil {
		s.postpone(expired, now+machine.RetryMillis)
	}
	return next, err
}

func (l *lease) deliveryID() deliveryID { return deliveryID{l.queue.key, l.offset, l.popTime} }

// listExpired returns copies of the unordered leases that have ended. Ordered ones are only unscheduled.
func (s *Service) listExpired(now int64) (expired []lease, unblocked []offsets.Key, next int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ordered []*lease
	next = machine.Never
	s.byWake.Ascend(func(l *lease) bool {
		switch next = min(next, l.wake); {
		case l.wake > now:
			return false
		case l.ordered:
			ordered = append(ordered, l)
		default:
			expired = append(expired, *l)
		}
		return len(expired)+len(ordered) < machine.RoundEntries
	})
	for _, l := range ordered {
		s.byWake.Delete(l)
		unblocked = append(unblocked, l.queue.key)
	}
	return expired, unblocked, next
}

// postpone sends the leases that are still there to the back, so that one which keeps failing holds up no other.
func (s *Service) postpone(leases []lease, until int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range leases {
		if l := s.find(leases[i].deliveryID()); l != nil {
			s.schedule(l, max(until, l.due))
		}
	}
}

// revival returns the entry that ends a lease and queues its message for retry.
func (s *Service) revival(l *lease, now int64) (entry store.Entry, retryTopic string, err error) {
	key := l.queue.key
	ended := func(l *lease) bool { return l.due <= now }
	entry = store.Entry{Changes: []store.Change{releaseChange(l.deliveryID())}, Guard: s.whileLeased(l.deliveryID(), ended)}
	record, err := s.env.Load(l.handle)
	if err != nil {
		if !machine.Lost(err) {
			return entry, "", err
		}
		if entry.Guard.Check() == nil {
			s.env.Logger.WithError(err).WithField("group", key.Group).WithField("topic", key.Topic).WithField("logOffset", l.handle).
				Error("an unacknowledged message cannot be read and is lost")
		}
		return entry, "", nil
	}
	retryTopic = key.Topic
	firstPop := string(protocol.Property(record.Properties, protocol.PropFirstPopTime))
	// What a group pops straight from one of its retry topics returns there, as on Apache's broker.
	if key.Topic == l.queue.origin && !isRetryTopicOf(key.Group, key.Topic) {
		retryTopic, firstPop = s.broker.RetrySource().Topic(key.Group, key.Topic), strconv.FormatInt(l.popTime, 10)
	}
	if !machine.SetProperties(&record,
		machine.Property{Name: protocol.PropOriginGroup, Value: key.Group},
		machine.Property{Name: protocol.PropFirstPopTime, Value: firstPop},
	) {
		machine.SetProperties(&record, machine.Property{Name: protocol.PropOriginGroup}) // another group's name would hide it
	}
	if !l.suspended {
		record.ReconsumeTimes++
	}
	record.Topic, record.QueueID = []byte(retryTopic), 0
	entry.Record = record.Append(make([]byte, 0, record.Size()))
	return entry, retryTopic, nil
}

func isRetryTopicOf(group, topic string) bool {
	return topic == protocol.RetryTopic(group) ||
		strings.HasPrefix(topic, protocol.PopRetryV1.Topic(group, "")) || strings.HasPrefix(topic, protocol.PopRetryV2.Topic(group, ""))
}
