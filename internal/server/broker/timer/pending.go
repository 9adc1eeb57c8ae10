package timer

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/google/btree"
)

// maxBlock is the most timers in a block. Every change rewrites one.
const maxBlock = 64

// place orders timers, and tells them apart.
type place struct{ due, handle int64 }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.due, other.due), cmp.Compare(p.handle, other.handle))
}

// timer is all that memory holds of a waiting message.
type timer struct {
	place
	recallKey uint64 // 0 if it cannot be recalled
	topic     int    // a number in topicTable
}

// block is a run of timers, packed to about 15 bytes each: the differences of due time and handle from the one before,
// the topic doubled plus one if a recall key follows, and that key. Its data never changes.
type block struct {
	first place
	data  []byte
}

func pack(timers []timer) block {
	var buffer [maxBlock * 20]byte
	data, last := buffer[:0], timers[0].place
	for _, t := range timers {
		data = binary.AppendVarint(binary.AppendVarint(data, t.due-last.due), t.handle-last.handle)
		if data = binary.AppendUvarint(data, uint64(t.topic)<<1|min(t.recallKey, 1)); t.recallKey != 0 {
			data = binary.BigEndian.AppendUint64(data, t.recallKey)
		}
		last = t.place
	}
	return block{timers[0].place, append([]byte(nil), data...)}
}

func (b block) unpack(timers []timer) []timer {
	last := b.first
	for data := b.data; len(data) > 0; {
		due, n := binary.Varint(data)
		handle, m := binary.Varint(data[n:])
		topic, k := binary.Uvarint(data[n+m:])
		last, data = place{last.due + due, last.handle + handle}, data[n+m+k:]
		t := timer{place: last, topic: int(topic >> 1)}
		if topic&1 != 0 {
			t.recallKey, data = binary.BigEndian.Uint64(data), data[8:]
		}
		timers = append(timers, t)
	}
	return timers
}

// timerSet holds timers in the order in which they fire.
type timerSet struct {
	blocks *btree.BTreeG[block]
	len    int
}

func newTimerSet() timerSet {
	return timerSet{blocks: btree.NewG(32, func(a, b block) bool { return a.first.compare(b.first) < 0 })}
}

// clone takes constant time. It counts as a change for locking, and its result can be read with no lock.
func (s *timerSet) clone() *timerSet { return &timerSet{s.blocks.Clone(), s.len} }

// blockFor returns the block in which a place belongs, which has no data if the set is empty.
func (s *timerSet) blockFor(p place) block {
	found, _ := s.blocks.Min()
	s.blocks.DescendLessOrEqual(block{first: p}, func(b block) bool {
		found = b
		return false
	})
	return found
}

func search(timers []timer, p place) (i int, found bool) {
	return slices.BinarySearchFunc(timers, p, func(t timer, p place) int { return t.compare(p) })
}

// rewrite replaces a block with timers, which may be none or too many for one.
func (s *timerSet) rewrite(old block, timers []timer) {
	if old.data != nil && (len(timers) == 0 || timers[0].place != old.first) {
		s.blocks.Delete(old)
	}
	if len(timers) > maxBlock {
		s.blocks.ReplaceOrInsert(pack(timers[maxBlock/2:]))
		timers = timers[:maxBlock/2]
	}
	if len(timers) > 0 {
		s.blocks.ReplaceOrInsert(pack(timers))
	}
}

func (s *timerSet) has(p place) bool {
	var buffer [maxBlock]timer
	_, found := search(s.blockFor(p).unpack(buffer[:0]), p)
	return found
}

// add reports false if the place is taken.
func (s *timerSet) add(t timer) bool {
	var buffer [maxBlock + 1]timer
	b := s.blockFor(t.place)
	timers := b.unpack(buffer[:0])
	i, taken := search(timers, t.place)
	if !taken {
		s.rewrite(b, slices.Insert(timers, i, t))
		s.len++
	}
	return !taken
}

// addBlock adds up to maxBlock timers that are in order, and later than all others.
func (s *timerSet) addBlock(timers []timer) {
	s.rewrite(block{}, timers)
	s.len += len(timers)
}

func (s *timerSet) remove(p place) (t timer, found bool) {
	var buffer [maxBlock]timer
	b := s.blockFor(p)
	timers := b.unpack(buffer[:0])
	i, found := search(timers, p)
	if found {
		t = timers[i]
		s.rewrite(b, slices.Delete(timers, i, i+1))
		s.len--
	}
	return t, found
}

// removeTopic returns how many timers it removed.
func (s *timerSet) removeTopic(topic int) int {
	var buffer [maxBlock]timer
	before := s.len
	s.blocks.Clone().Ascend(func(b block) bool {
		timers := b.unpack(buffer[:0])
		if kept := slices.DeleteFunc(timers, func(t timer) bool { return t.topic == topic }); len(kept) < len(timers) {
			s.rewrite(b, kept)
			s.len -= len(timers) - len(kept)
		}
		return true
	})
	return before - s.len
}

func (s *timerSet) all(yield func(timer) bool) {
	var buffer [maxBlock]timer
	s.blocks.Ascend(func(b block) bool {
		for _, t := range b.unpack(buffer[:0]) {
			if !yield(t) {
				return false
			}
		}
		return true
	})
}

// withKey returns the timers that are due at a time and have a recall key, which a sender's retries share.
func (s *timerSet) withKey(due int64, key uint64) (found []place) {
	var buffer [maxBlock]timer
	packedKey := binary.BigEndian.AppendUint64(nil, key)
	s.blocks.AscendGreaterOrEqual(s.blockFor(place{due, math.MinInt64}), func(b block) bool {
		if bytes.Contains(b.data, packedKey) {
			for _, t := range b.unpack(buffer[:0]) {
				if t.due == due && t.recallKey == key {
					found = append(found, t.place)
				}
			}
		}
		return b.first.due <= due
	})
	return found
}

// topicTable numbers the topics that have timers, and counts those.
type topicTable struct {
	numbers map[string]int
	names   []string
	counts  []int
	unused  []int
}

// add counts one more timer, and returns its topic's number.
func (t *topicTable) add(name string) int {
	number, known := t.numbers[name]
	switch {
	case known:
	case len(t.unused) > 0:
		number, t.unused = t.unused[len(t.unused)-1], t.unused[:len(t.unused)-1]
		t.numbers[name], t.names[number] = number, name
	default:
		number = len(t.names)
		t.numbers[name], t.names, t.counts = number, append(t.names, name), append(t.counts, 0)
	}
	t.counts[number]++
	return number
}

func (t *topicTable) subtract(number, timers int) {
	if t.counts[number] -= timers; t.counts[number] == 0 {
		delete(t.numbers, t.names[number])
		t.unused = append(t.unused, number)
	}
}
