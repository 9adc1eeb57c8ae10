package timer

import (
	"encoding/binary"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

// The stored forms, described in internal/server/store/FORMAT.md.
const (
	version = 1

	opAdd       = 1 // the entry's message is parked until its due time
	opRemove    = 2 // it has fired, or was recalled
	opDropTopic = 3
)

func encodeKey(e store.Encoder, key uint64) store.Encoder {
	return binary.BigEndian.AppendUint64(e, key)
}

func decodeKey(d *store.Decoder) uint64 { return binary.BigEndian.Uint64(d.Raw(8)) }

func addChange(topic string, due int64, recallKey uint64) store.Change {
	return encodeKey(store.NewEncoder(version).Int(opAdd).Text(topic).Int(due), recallKey).For(store.MachineTimers)
}

func removeChange(t place) store.Change {
	return store.NewEncoder(version).Int(opRemove).Int(t.due).Int(t.handle).For(store.MachineTimers)
}

// DropTopic returns the change that cancels the timers of a deleted topic.
func DropTopic(topic string) store.Change {
	return store.NewEncoder(version).Int(opDropTopic).Text(topic).For(store.MachineTimers)
}

// Apply implements store.Machine.
func (s *Schedule) Apply(a store.Applied) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := store.NewDecoder(a.Data, version)
	switch d.Int() {
	case opAdd:
		t := timer{topic: s.topics.add(d.Text()), place: place{d.Int(), a.Offset}, recallKey: decodeKey(d)}
		if !s.pending.add(t) {
			s.topics.subtract(t.topic, 1)
		}
		s.alarm.RunBy(t.due)
	case opRemove:
		if t, found := s.pending.remove(place{d.Int(), d.Int()}); found {
			s.topics.subtract(t.topic, 1)
		}
	case opDropTopic:
		if topic, found := s.topics.numbers[d.Text()]; found {
			s.topics.subtract(topic, s.pending.removeTopic(topic))
		}
	default:
		d.Fail("unknown timer operation")
	}
	return d.End()
}

// Snapshot implements store.Machine. A topic's name is written where its number first appears.
func (s *Schedule) Snapshot() store.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	pending, names := s.pending.clone(), slices.Clone(s.topics.names)
	return func(yield func([]byte) bool) {
		const pieceSize = 64 << 10
		e := store.NewEncoder(version).Len(pending.len)
		numbers := make(map[int]int)
		var last timer
		for t := range pending.all {
			if number, seen := numbers[t.topic]; seen {
				e = e.Len(number)
			} else {
				e = e.Len(len(numbers)).Text(names[t.topic])
				numbers[t.topic] = len(numbers)
			}
			e = encodeKey(e.Int(t.due-last.due).Int(t.handle-last.handle), t.recallKey)
			last = t
			if len(e) >= pieceSize {
				if !yield(e) {
					return
				}
				e = e[:0]
			}
		}
		yield(e)
	}
}

// Restore implements store.Machine.
func (s *Schedule) Restore(snapshot []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reset()
	d := store.NewDecoder(snapshot, version)
	var (
		names []string
		run   []timer
		last  place
	)
	for i := range d.Len() {
		number := d.Int()
		if number == int64(len(names)) {
			names = append(names, d.Text())
		}
		next := place{last.due + d.Int(), last.handle + d.Int()}
		if number < 0 || number >= int64(len(names)) || i > 0 && next.compare(last) <= 0 {
			d.Fail("a timer has an unknown topic number or is out of order")
			break
		}
		last, run = next, append(run, timer{next, decodeKey(d), s.topics.add(names[number])})
		if len(run) == maxBlock {
			s.pending.addBlock(run)
			run = run[:0]
		}
	}
	s.pending.addBlock(run)
	return d.End()
}

// Pinned implements store.Pinner.
func (s *Schedule) Pinned(before int64) (handles []int64) {
	for t := range s.frozen().all {
		if t.handle < before {
			handles = append(handles, t.handle)
		}
	}
	return handles
}
