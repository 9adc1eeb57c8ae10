package timer

import (
	"cmp"
	"encoding/binary"
	"unique"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

// The stored forms, described in docs/broker-features.md.
const (
	version = 1

	opAdd       = 1 // the entry's message is parked until its due time
	opRemove    = 2 // it has fired, or was recalled
	opDropTopic = 3
)

// timer is all that memory holds of a waiting message.
type timer struct {
	due, handle int64
	recallKey   uint64 // 0 if it cannot be recalled
	topic       unique.Handle[string]
}

func dueFirst(a, b timer) bool {
	return a.due < b.due || a.due == b.due && a.handle < b.handle
}

// recallEntry finds a timer by its recall key, which a sender's retries share.
type recallEntry struct {
	key    uint64
	handle int64
}

func keyFirst(a, b recallEntry) bool {
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.handle, b.handle)) < 0
}

func encodeKey(e store.Encoder, key uint64) store.Encoder {
	return binary.BigEndian.AppendUint64(e, key)
}

func decodeKey(d *store.Decoder) uint64 { return binary.BigEndian.Uint64(d.Raw(8)) }

func addChange(topic string, due int64, recallKey uint64) store.Change {
	return encodeKey(store.NewEncoder(version).Int(opAdd).Text(topic).Int(due), recallKey).For(store.MachineTimers)
}

func removeChange(t timer) store.Change {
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
		t := timer{topic: unique.Make(d.Text()), due: d.Int(), recallKey: decodeKey(d), handle: a.Offset}
		s.add(t)
		s.alarm.RunBy(t.due)
	case opRemove:
		s.remove(timer{due: d.Int(), handle: d.Int()})
	case opDropTopic:
		topic := unique.Make(d.Text())
		s.pending.Clone().Ascend(func(t timer) bool {
			if t.topic == topic {
				s.remove(t)
			}
			return true
		})
	default:
		d.Fail("unknown timer operation")
	}
	return d.End()
}

func (s *Schedule) add(t timer) {
	if _, replaced := s.pending.ReplaceOrInsert(t); !replaced {
		s.perTopic[t.topic]++
	}
	if t.recallKey != 0 {
		s.recallable.ReplaceOrInsert(recallEntry{t.recallKey, t.handle})
	}
}

func (s *Schedule) remove(t timer) {
	t, found := s.pending.Delete(t)
	if !found {
		return
	}
	if s.perTopic[t.topic]--; s.perTopic[t.topic] == 0 {
		delete(s.perTopic, t.topic)
	}
	if t.recallKey != 0 {
		s.recallable.Delete(recallEntry{t.recallKey, t.handle})
	}
}

// Snapshot implements store.Machine. A topic's name is written where its number first appears.
func (s *Schedule) Snapshot() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := store.NewEncoder(version).Len(s.pending.Len())
	topics := make(map[unique.Handle[string]]int)
	var last timer
	s.pending.Ascend(func(t timer) bool {
		if number, seen := topics[t.topic]; seen {
			e = e.Len(number)
		} else {
			e = e.Len(len(topics)).Text(t.topic.Value())
			topics[t.topic] = len(topics)
		}
		e = encodeKey(e.Int(t.due-last.due).Int(t.handle-last.handle), t.recallKey)
		last = t
		return true
	})
	return e
}

// Restore implements store.Machine.
func (s *Schedule) Restore(snapshot []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending.Clear(false)
	s.recallable.Clear(false)
	clear(s.perTopic)
	d := store.NewDecoder(snapshot, version)
	var topics []unique.Handle[string]
	var t timer
	for range d.Len() {
		number := d.Int()
		if number == int64(len(topics)) {
			topics = append(topics, unique.Make(d.Text()))
		}
		if number < 0 || number >= int64(len(topics)) {
			d.Fail("unknown topic number")
			break
		}
		t = timer{topic: topics[number], due: t.due + d.Int(), handle: t.handle + d.Int(), recallKey: decodeKey(d)}
		s.add(t)
	}
	return d.End()
}

// Pinned implements store.Pinner.
func (s *Schedule) Pinned(before int64) []int64 {
	s.mu.Lock()
	pending := s.pending.Clone()
	s.mu.Unlock()
	var handles []int64
	pending.Ascend(func(t timer) bool {
		if t.handle < before {
			handles = append(handles, t.handle)
		}
		return true
	})
	return handles
}
