package consumer

import (
	"maps"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// OffsetTable holds, for each queue, the offset to read next. It is safe for
// concurrent use. The zero value is an empty table, and must not be copied
// after first use.
type OffsetTable struct {
	mu      sync.Mutex
	offsets map[rocketmq.Queue]int64
}

// Get returns the queue's offset, and whether the table has one.
func (t *OffsetTable) Get(q rocketmq.Queue) (offset int64, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	offset, found = t.offsets[q]
	return offset, found
}

// Set records the queue's offset, even if that moves it back.
func (t *OffsetTable) Set(q rocketmq.Queue, offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setLocked(q, offset)
}

// Advance records the offset unless the table has the same or a higher one,
// and reports whether it did.
func (t *OffsetTable) Advance(q rocketmq.Queue, offset int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if current, found := t.offsets[q]; found && current >= offset {
		return false
	}
	t.setLocked(q, offset)
	return true
}

// Delete forgets the queue.
func (t *OffsetTable) Delete(q rocketmq.Queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.offsets, q)
}

// Snapshot returns a copy of the table, in the form that [OffsetStore] saves.
func (t *OffsetTable) Snapshot() map[rocketmq.Queue]int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	snapshot := make(map[rocketmq.Queue]int64, len(t.offsets))
	maps.Copy(snapshot, t.offsets)
	return snapshot
}

// deleteUnchanged forgets the queues that still have the offsets given.
func (t *OffsetTable) deleteUnchanged(offsets map[rocketmq.Queue]int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.offsets, func(q rocketmq.Queue, current int64) bool {
		offset, listed := offsets[q]
		return listed && offset == current
	})
}

func (t *OffsetTable) setLocked(q rocketmq.Queue, offset int64) {
	if t.offsets == nil {
		t.offsets = make(map[rocketmq.Queue]int64)
	}
	t.offsets[q] = offset
}
