// Package offsets keeps how far each consumer group has read, and stores who holds its ordered queues.
//
// Consumers commit with every pull, far more often than is worth logging. So a commit is first noted in memory, where
// readers see it at once, and a Writer logs the latest value of each queue. A crash loses only noted commits that
// nobody was told are stored, which repeats messages and loses none.
package offsets

import (
	"maps"
	"slices"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/locks"
)

// Key names one group's place in one queue.
type Key struct {
	Group, Topic string
	Queue        int32
}

const none = -1

// ResetID tells one reset from another. It is the log offset of its entry plus one, and 0 for none.
type ResetID int64

type slot struct {
	key    Key
	stored int64
	// reset is pending from an administrator's reset until the first commit of a consumer that has heard of it.
	// Meanwhile stored is its target.
	reset ResetID

	// The rest belongs to this process alone.
	noted  int64
	pulled int64
	told   bool // of the pending reset
}

func (s *slot) untold() bool { return s.reset != 0 && !s.told }

func (s *slot) offset() int64 {
	if s.noted != none {
		return s.noted
	}
	return s.stored
}

// Table is the store's machine for offsets, with the commits that are not yet logged laid over it.
type Table struct {
	Locks locks.Table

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

// Position is a group's offset in a queue, and the reset that put it there if that is still pending.
type Position struct {
	Offset int64
	Reset  ResetID
}

// Position is Get with the pending reset.
func (t *Table) Position(k Key) (_ Position, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.find(k); s != nil && s.offset() != none {
		return Position{s.offset(), s.reset}, true
	}
	return Position{}, false
}

// Note takes a consumer's commit, unless the queue was reset and the consumer has not been told. The table keeps k's
// strings.
func (t *Table) Note(k Key, offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.ensure(k); !s.untold() && offset >= 0 && (offset != s.offset() || s.reset != 0) {
		s.noted = offset
		t.dirty[s] = struct{}{}
	}
}

// SetApplied stores an offset on behalf of another machine, which must call it from its Apply alone.
// It leaves a pending reset as it is.
func (t *Table) SetApplied(k Key, offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.ensure(k); s.reset == 0 {
		s.stored, s.noted = offset, none
		delete(t.dirty, s)
	}
}

// ForgetNotes drops everything that is not in the log, since it would hide the commits that another master logs.
func (t *Table) ForgetNotes() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.dirty)
	t.eachSlot(func(s *slot) { s.noted, s.pulled, s.told = none, none, false })
}

// IsReset reports whether TakeReset has an offset to give.
func (t *Table) IsReset(k Key) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find(k)
	return s != nil && s.untold()
}

// TakeReset returns the offset of a reset that no consumer has been told of.
func (t *Table) TakeReset(k Key) (offset int64, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.find(k)
	if s == nil || !s.untold() {
		return 0, false
	}
	s.told = true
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
