package pop

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
)

// subscription is one group's interest in one topic.
type subscription struct{ group, topic string }

// lease is one delivery that has not been acknowledged. An unordered one is always in byWake, and its stored fields
// never change, since a snapshot may be reading them.
type lease struct {
	queue          *queue
	offset, handle int64
	popTime        int64 // tells this delivery's receipt from older ones
	due            int64
	suspended      bool // its return does not count as a retry

	// These apply to ordered pops alone.
	ordered bool
	acked   bool
	repeats int32

	// wake and serial order it in byWake, and are not stored. Wake is due, or later once returning it has failed.
	wake   int64
	serial uint64
}

func wakeFirst(a, b *lease) bool {
	return a.wake < b.wake || a.wake == b.wake && a.serial < b.serial
}

// queue holds one group's deliveries from one queue. It exists only while there are some.
type queue struct {
	key offsets.Key
	// origin is the topic that was popped. It differs from the key's in a retry queue.
	origin string
	leases map[int64]*lease // unordered, by offset

	// batch holds the leases of the last ordered pop, by offset. Those of an earlier, longer pop that it did not reach follow.
	batch   []*lease
	next    int64 // where that pop stopped reading
	attempt string
	// holder is the client that made that pop. It is not stored.
	holder netip.AddrPort
}

// blocks reports whether an ordered pop must wait for the last one.
func (q *queue) blocks(attempt string, now int64) bool {
	if q == nil || attempt != "" && attempt == q.attempt {
		return false
	}
	return slices.ContainsFunc(q.batch, func(l *lease) bool { return !l.acked && l.due > now })
}

func (q *queue) inBatch(offset int64) *lease {
	if q != nil {
		if i := slices.IndexFunc(q.batch, func(l *lease) bool { return l.offset == offset }); i >= 0 {
			return q.batch[i]
		}
	}
	return nil
}

// deliveryID names one delivery, as a receipt does.
type deliveryID struct {
	key             offsets.Key
	offset, popTime int64
}

// find returns the lease that t names, unless it was acknowledged, renewed or delivered again.
func (s *Service) find(t deliveryID) *lease {
	q := s.queues[t.key]
	if q == nil {
		return nil
	}
	for _, l := range [...]*lease{q.leases[t.offset], q.inBatch(t.offset)} {
		if l != nil && !l.acked && l.popTime == t.popTime {
			return l
		}
	}
	return nil
}

func (s *Service) schedule(l *lease, wake int64) {
	s.byWake.Delete(l)
	s.serial++
	l.wake, l.serial = wake, s.serial
	s.byWake.ReplaceOrInsert(l)
}

// grant is what one pop took from one queue. Without leases it only moves the group's offset.
type grant struct {
	key          offsets.Key
	next         int64
	popTime, due int64
	ordered      bool
	attempt      string
	messages     []granted

	// These are not stored.
	from   offsets.Position
	client netip.AddrPort
}

type granted struct {
	offset, handle int64
	repeats        int32
}

func (s *Service) applyGrant(origin string, g grant) {
	q := s.queues[g.key]
	if q == nil {
		q = &queue{key: g.key, origin: origin, leases: make(map[int64]*lease)}
		s.queues[g.key] = q
	}
	earlier := q.batch
	s.dropBatch(q)
	leases := make([]lease, len(g.messages))
	for i, m := range g.messages {
		l := &leases[i]
		*l = lease{queue: q, offset: m.offset, handle: m.handle, popTime: g.popTime, due: g.due, ordered: g.ordered, repeats: m.repeats}
		s.add(l)
	}
	if len(leases) > 0 {
		s.alarm.RunBy(g.due)
	}
	if !g.ordered {
		s.offsets.SetApplied(g.key, g.next)
		s.dropIfIdle(q)
		return
	}
	for _, l := range earlier {
		if l.offset >= g.next { // keeps its count and its message, but its receipt is dead
			l.popTime, l.due = 0, 0
			q.batch = append(q.batch, l)
		}
	}
	q.next, q.attempt = g.next, g.attempt
	s.advance(q)
}

func (s *Service) add(l *lease) {
	q := l.queue
	if l.ordered {
		q.batch = append(q.batch, l)
	} else {
		if old := q.leases[l.offset]; old != nil { // the group's offset was moved back
			s.byWake.Delete(old)
		}
		q.leases[l.offset] = l
	}
	if !l.ordered || !l.acked && l.due != 0 { // one that is left from an earlier ordered pop has no end
		s.schedule(l, l.due)
	}
}

// advance moves an ordered group's offset up to its first unacknowledged message.
func (s *Service) advance(q *queue) {
	i := slices.IndexFunc(q.batch, func(l *lease) bool { return !l.acked })
	if i >= 0 {
		s.offsets.SetApplied(q.key, min(q.batch[i].offset, q.next))
		return
	}
	s.offsets.SetApplied(q.key, q.next)
	s.dropBatch(q)
	s.dropIfIdle(q)
}

func (s *Service) applyRelease(t deliveryID) {
	l := s.find(t)
	if l == nil {
		return
	}
	s.byWake.Delete(l)
	if l.ordered {
		l.acked = true
		s.advance(l.queue)
		return
	}
	delete(l.queue.leases, l.offset)
	s.dropIfIdle(l.queue)
}

// renewal gives a lease a new end.
type renewal struct {
	deliveryID   deliveryID
	popTime, due int64
	suspended    bool
}

func (s *Service) applyRenewal(r renewal) {
	l := s.find(r.deliveryID)
	if l == nil {
		return
	}
	if !l.ordered {
		renewed := *l // Scheduling it takes the old one out of byWake.
		l, l.queue.leases[l.offset] = &renewed, &renewed
	}
	l.popTime, l.due, l.suspended = r.popTime, r.due, r.suspended
	s.schedule(l, r.due)
	s.alarm.RunBy(r.due)
}

func (s *Service) dropBatch(q *queue) {
	for _, l := range q.batch {
		s.byWake.Delete(l)
	}
	q.batch, q.next, q.attempt, q.holder = nil, 0, "", netip.AddrPort{}
}

func (s *Service) dropIfIdle(q *queue) {
	if len(q.leases)+len(q.batch) == 0 {
		delete(s.queues, q.key)
	}
}

// applyDrop forgets a deleted group or topic. The other name is empty.
func (s *Service) applyDrop(group, topic string) {
	s.deletions++
	for key, q := range s.queues {
		if key.Group == group || key.Topic == topic || q.origin == topic {
			s.dropBatch(q)
			for _, l := range q.leases {
				s.byWake.Delete(l)
			}
			delete(s.queues, key)
		}
	}
	for sub := range s.modes {
		if sub.group == group || sub.topic == topic {
			delete(s.modes, sub)
		}
	}
}

// frozenQueue is a queue as it was at one moment.
type frozenQueue struct {
	key              offsets.Key
	origin, attempt  string
	next             int64
	unordered, batch []*lease
}

// freeze needs mu, and takes no time for unordered leases. The function that it returns needs no lock.
func (s *Service) freeze() func() []*frozenQueue {
	queues, scheduled := make(map[*queue]*frozenQueue, len(s.queues)), s.byWake.Clone()
	for _, q := range s.queues {
		frozen := &frozenQueue{key: q.key, origin: q.origin, attempt: q.attempt, next: q.next}
		for _, l := range q.batch {
			copied := *l
			frozen.batch = append(frozen.batch, &copied)
		}
		queues[q] = frozen
	}
	return func() []*frozenQueue {
		scheduled.Ascend(func(l *lease) bool {
			if !l.ordered {
				queues[l.queue].unordered = append(queues[l.queue].unordered, l)
			}
			return true
		})
		return slices.Collect(maps.Values(queues))
	}
}

// Pinned implements store.Pinner.
func (s *Service) Pinned(before int64) (handles []int64) {
	s.mu.Lock()
	frozen := s.freeze()
	s.mu.Unlock()
	for _, q := range frozen() {
		for _, l := range append(q.unordered, q.batch...) {
			if !l.acked && l.handle < before {
				handles = append(handles, l.handle)
			}
		}
	}
	return handles
}
