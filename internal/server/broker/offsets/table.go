// Package offsets keeps how far each consumer group has read.
//
// Consumers commit with every pull, far more often than is worth logging. So a commit is first noted in memory, where
// readers see it at once, and a Writer logs the latest value of each queue. A crash loses only noted commits that
// nobody was told are stored, which repeats messages and loses none.
package offsets

import (
	"maps"
	"slices"
	"sync"
)

// Key names one group's place in one queue.
type Key struct {
	Group, Topic string
	Queue        int32
}

const none = -1

type slot struct {
	key Key
	// stored is the machine's state. The rest belongs to this process alone.
	stored int64
	noted  int64
	pulled int64
	// reset is set from an administrator's reset until a consumer is told of it. Meanwhile commits are ignored.
	reset bool
}

func (s *slot) offset() int64 {
	if s.noted != none {
		return s.noted
	}
	return s.stored
}

// Table is the store's machine for offsets, with the commits that are not yet logged laid over it.
type Table struct {
	mu     sync.Mutex
	groups map[string]map[string]map[int32]*slot
	dirty  map[*slot]struct{}
	// deletions counts the applied deletions. Commits that were gathered before one must not bring its offsets back.
	deletions uint64
}

func NewTable() *Table {
	return &Table{groups: make(map[string]map[string]map[int32]*slot), dirty: make(map[*slot]struct{})}
}

func (t *Table) find(k Key) *slot { return t.groups[k.Group][k.Topic][k.Queue] }

func (t *Table) ensure(k Key) *slot {
	if s := t.find(k); s != nil {
		return s
	}
	if t.groups[k.Group] == nil {
		t.groups[k.Group] = make(map[string]map[int32]*slot)
	}
	if t.groups[k.Group][k.Topic] == nil {
		t.groups[k.Group][k.Topic] = make(map[int32]*slot)
	}
	s := &slot{key: k, stored: none, noted: none, pulled: none}
	t.groups[k.Group][k.Topic][k.Queue] = s
	return s
}

// Get returns the next offset to read, if the group has committed one.
func (t *Table) Get(k Key) (offset int64, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.find(k); s != nil && s.offset() != none {
		return s.offset(), true
	}
	return 0, false
}

// Note takes a consumer's commit, unless the queue was reset and the consumer has not been told. The table keeps k's
// strings.
func (t *Table) Note(k Key, offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.ensure(k); !s.reset && offset >= 0 && offset != s.offset() {
		t.note(s, offset)
	}
}

func (t *Table) note(s *slot, offset int64) {
	s.noted = offset
	t.dirty[s] = struct{}{}
}

// Reset notes an administrator's offset, and ignores commits until TakeReset hands it to a consumer.
func (t *Table) Reset(k Key, offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.ensure(k)
	t.note(s, offset)
	s.reset, s.pulled = true, none
}

// SetApplied stores an offset on behalf of another machine, which must call it from its Apply alone.
func (t *Table) SetApplied(k Key, offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.ensure(k)
	if s.stored = offset; !s.reset {
		s.noted = none
		delete(t.dirty, s)
	}
}

// ForgetNotes drops everything that is not in the log, since it would hide the commits that another master logs.
func (t *Table) ForgetNotes() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.dirty)
	t.eachSlot(func(s *slot) { s.noted, s.pulled, s.reset = none, none, false })
}

// IsReset reports whether TakeReset has an offset to give.
func (t *Table) IsReset(k Key) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find(k)
	return s != nil && s.reset
}

// TakeReset returns the offset of a reset that no consumer has been told of.
func (t *Table) TakeReset(k Key) (offset int64, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find(k)
	if s == nil || !s.reset {
		return 0, false
	}
	s.reset = false
	return s.offset(), true
}

// NotePull remembers how far the group has fetched, which is ahead of what it has finished.
func (t *Table) NotePull(k Key, next int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ensure(k).pulled = next
}

// Pulled returns how far the group has fetched: at least its committed offset, or 0.
func (t *Table) Pulled(k Key) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.find(k); s != nil {
		return max(s.pulled, s.offset(), 0)
	}
	return 0
}

// HasRead reports whether a group has an offset in any queue of a topic.
func (t *Table) HasRead(group, topic string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return anyCommitted(t.groups[group][topic])
}

// Topics lists, sorted, the topics in which a group has an offset.
func (t *Table) Topics(group string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var topics []string
	for topic, queues := range t.groups[group] {
		if anyCommitted(queues) {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics
}

// Groups lists, sorted, the groups that have an offset in a topic.
func (t *Table) Groups(topic string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var groups []string
	for group, topics := range t.groups {
		if anyCommitted(topics[topic]) {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return groups
}

func anyCommitted(queues map[int32]*slot) bool {
	for s := range maps.Values(queues) {
		if s.offset() != none {
			return true
		}
	}
	return false
}

func (t *Table) eachSlot(visit func(*slot)) {
	for _, topics := range t.groups {
		for _, queues := range topics {
			for _, s := range queues {
				visit(s)
			}
		}
	}
}
