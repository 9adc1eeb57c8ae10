package pop

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

// The stored forms, described in internal/server/store/FORMAT.md.
const (
	version = 1

	opGrant   = 1
	opRelease = 2 // acknowledged, or revived by the entry's message
	opRenew   = 3
	opUnblock = 4
	opDrop    = 5
	opSetMode = 6
)

func begin(op int64) store.Encoder { return store.NewEncoder(version).Int(op) }

func encodeKey(e store.Encoder, k offsets.Key) store.Encoder {
	return e.Text(k.Group).Text(k.Topic).Int(int64(k.Queue))
}

func decodeKey(d *store.Decoder) offsets.Key {
	return offsets.Key{Group: d.Text(), Topic: d.Text(), Queue: d.Int32()}
}

func grantChange(deletions int64, sub subscription, grants []grant) store.Change {
	e := begin(opGrant).Int(deletions).Text(sub.group).Text(sub.topic).Len(len(grants))
	for _, g := range grants {
		e = e.Text(g.key.Topic).Int(int64(g.key.Queue)).Int(g.next).Int(g.popTime).Int(g.due).Flag(g.ordered).Text(g.attempt).Len(len(g.messages))
		var last granted
		for _, m := range g.messages {
			e = e.Int(m.offset - last.offset).Int(m.handle - last.handle).Int(int64(m.repeats))
			last = m
		}
	}
	return e.For(store.MachinePops)
}

// applyGrants ignores grants that were planned before a deletion, which they might otherwise partly undo.
func (s *Service) applyGrants(d *store.Decoder) {
	void := d.Int() != s.deletions
	sub := subscription{d.Text(), d.Text()}
	if pops := s.waiting[sub]; pops != nil && void {
		pops.voided = true
	}
	for range d.Len() {
		g := grant{
			key: offsets.Key{Group: sub.group, Topic: d.Text(), Queue: d.Int32()}, next: d.Int(),
			popTime: d.Int(), due: d.Int(), ordered: d.Flag(), attempt: d.Text(), messages: make([]granted, d.Len()),
		}
		var last granted
		for i := range g.messages {
			last = granted{offset: last.offset + d.Int(), handle: last.handle + d.Int(), repeats: d.Int32()}
			g.messages[i] = last
		}
		if !void {
			s.applyGrant(sub.topic, g)
		}
	}
}

// releaseChange names a delivery's queue only where it differs from the one before.
func releaseChange(ids ...deliveryID) store.Change {
	e := begin(opRelease).Len(len(ids))
	var last deliveryID
	for _, t := range ids {
		if e = e.Flag(t.key != last.key); t.key != last.key {
			e = encodeKey(e, t.key)
		}
		e = e.Int(t.offset - last.offset).Int(t.popTime - last.popTime)
		last = t
	}
	return e.For(store.MachinePops)
}

func (s *Service) applyReleases(d *store.Decoder) {
	var t deliveryID
	for range d.Len() {
		if d.Flag() {
			t.key = decodeKey(d)
		}
		t.offset += d.Int()
		t.popTime += d.Int()
		s.applyRelease(t)
	}
}

func renewChange(r renewal) store.Change {
	return encodeKey(begin(opRenew), r.deliveryID.key).Int(r.deliveryID.offset).Int(r.deliveryID.popTime).
		Int(r.popTime).Int(r.due).Flag(r.suspended).For(store.MachinePops)
}

// unblockChange forgets a queue's ordered pop, because the next starts from a reset.
func unblockChange(queue offsets.Key) store.Change {
	return encodeKey(begin(opUnblock), queue).For(store.MachinePops)
}

// DropTopic returns the change that forgets the deliveries and request modes of a deleted topic.
func DropTopic(topic string) store.Change {
	return begin(opDrop).Text("").Text(topic).For(store.MachinePops)
}

// DropGroup returns the change that forgets the deliveries and request modes of a deleted group.
func DropGroup(group string) store.Change {
	return begin(opDrop).Text(group).Text("").For(store.MachinePops)
}

// SetMode returns the change that sets how a group consumes a topic.
func SetMode(group, topic string, mode Mode) store.Change {
	return encodeMode(begin(opSetMode), subscription{group, topic}, mode).For(store.MachinePops)
}

func encodeMode(e store.Encoder, sub subscription, mode Mode) store.Encoder {
	return e.Text(sub.group).Text(sub.topic).Flag(mode.Pop).Int(int64(mode.Share))
}

func (s *Service) applyMode(d *store.Decoder) {
	sub := subscription{d.Text(), d.Text()}
	s.modes[sub] = Mode{Pop: d.Flag(), Share: d.Int32()}
}

// Apply implements store.Machine. It also moves the group's offsets, so that they agree with the leases after a crash.
func (s *Service) Apply(a store.Applied) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := store.NewDecoder(a.Data, version)
	switch d.Int() {
	case opGrant:
		s.applyGrants(d)
	case opRelease:
		s.applyReleases(d)
	case opRenew:
		s.applyRenewal(renewal{deliveryID: deliveryID{decodeKey(d), d.Int(), d.Int()}, popTime: d.Int(), due: d.Int(), suspended: d.Flag()})
	case opUnblock:
		if q := s.queues[decodeKey(d)]; q != nil {
			s.dropBatch(q)
			s.dropIfIdle(q)
		}
	case opDrop:
		s.applyDrop(d.Text(), d.Text())
	case opSetMode:
		s.applyMode(d)
	default:
		d.Fail("unknown pop operation")
	}
	return d.End()
}

// Snapshot implements store.Machine.
func (s *Service) Snapshot() store.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	deletions, modes, frozen := s.deletions, maps.Clone(s.modes), s.freeze()
	return store.InOnePiece(func() []byte {
		e := store.NewEncoder(version).Int(deletions).Len(len(modes))
		for _, sub := range slices.SortedFunc(maps.Keys(modes), func(a, b subscription) int {
			return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
		}) {
			e = encodeMode(e, sub, modes[sub])
		}
		queues := frozen()
		slices.SortFunc(queues, func(a, b *frozenQueue) int {
			return cmp.Or(cmp.Compare(a.key.Group, b.key.Group), cmp.Compare(a.key.Topic, b.key.Topic), cmp.Compare(a.key.Queue, b.key.Queue))
		})
		e = e.Len(len(queues))
		for _, q := range queues {
			slices.SortFunc(q.unordered, func(a, b *lease) int { return cmp.Compare(a.offset, b.offset) })
			e = encodeKey(e, q.key).Text(q.origin).Int(q.next).Text(q.attempt).Len(len(q.unordered) + len(q.batch))
			for _, l := range append(q.unordered, q.batch...) {
				e = e.Int(l.offset).Int(l.handle).Int(l.popTime).Int(l.due).Flag(l.suspended).Flag(l.ordered).Flag(l.acked).Int(int64(l.repeats))
			}
		}
		return e
	})
}

// Restore implements store.Machine.
func (s *Service) Restore(snapshot []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.modes)
	clear(s.queues)
	s.byWake.Clear(false)
	d := store.NewDecoder(snapshot, version)
	s.deletions = d.Int()
	for range d.Len() {
		s.applyMode(d)
	}
	for range d.Len() {
		q := &queue{key: decodeKey(d), origin: d.Text(), next: d.Int(), attempt: d.Text(), leases: make(map[int64]*lease)}
		s.queues[q.key] = q
		for range d.Len() {
			s.add(&lease{
				queue: q, offset: d.Int(), handle: d.Int(), popTime: d.Int(), due: d.Int(),
				suspended: d.Flag(), ordered: d.Flag(), acked: d.Flag(), repeats: d.Int32(),
			})
		}
	}
	return d.End()
}
