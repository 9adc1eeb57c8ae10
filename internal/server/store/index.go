package store

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/google/btree"
)

// slot locates one message of a queue.
type slot struct {
	offset int64
	// time never falls within a queue, so that it can be searched even if the
	// clock has been set back.
	time    int64
	size    uint32
	tagHash int32
}

// Sizes of slots that have no entry.
const (
	sizeGivenUp = 0 // by Salvage; readers pass it
	sizeDamaged = 1 // readers report the damage at its offset
)

func (s slot) end() int64 { return s.offset + int64(s.size) }

// queue is the index of one queue: older slots in files, the newest in memory.
// Its slices are only appended to or replaced, so a copy of the struct is a
// stable view that can be read without a lock.
type queue struct {
	id QueueID
	// born is the log offset of its first message, or of the Drop that emptied it.
	// It tells the queue from deleted ones of the same name, and names its files.
	born     int64
	min      int64
	tailAt   int64 // queue offset of tail[0]
	tail     []slot
	files    []indexFile
	lastTime int64
}

func (q *queue) max() int64     { return q.tailAt + int64(len(q.tail)) }
func (q *queue) bounds() Bounds { return Bounds{q.min, q.max()} }

func (q *queue) push(offset int64, e rawEntry) {
	q.lastTime = max(q.lastTime, e.time())
	q.tail = append(q.tail, slot{offset, q.lastTime, uint32(len(e)), e.tagHash()})
}

// skipTo fills the queue with copies of absent until its Max is offset.
func (q *queue) skipTo(offset int64, absent slot) {
	absent.time = q.lastTime
	for q.max() < offset {
		q.tail = append(q.tail, absent)
	}
}

// byQueue is a map by topic and queue id that can be searched with a topic in
// bytes without allocating.
type byQueue[T any] map[string]map[int32]*T

func (m byQueue[T]) put(id QueueID, value *T) {
	if m[id.Topic] == nil {
		m[id.Topic] = map[int32]*T{}
	}
	m[id.Topic][id.ID] = value
}

func (m byQueue[T]) drop(drop Drop) {
	maps.DeleteFunc(m[drop.Topic], func(id int32, _ *T) bool { return id >= drop.FromQueue })
	if len(m[drop.Topic]) == 0 {
		delete(m, drop.Topic)
	}
}

// index is everything that locates messages, except by key.
type index struct {
	files *files
	dir   string

	mu     sync.RWMutex
	queues byQueue[queue]
	// carried is a tree, because a checkpoint must copy it at no cost.
	carried *btree.BTreeG[carriedCopy]

	// unsynced are the files that were written since their last sync. Only spill uses it.
	unsynced map[string]bool
}

// carriedCopy gives the offset of the newest copy of a handle's message.
type carriedCopy struct{ handle, offset int64 }

func newCarried() *btree.BTreeG[carriedCopy] {
	return btree.NewG(32, func(a, b carriedCopy) bool { return a.handle < b.handle })
}

// add appends an entry's message to its queue.
func (x *index) add(offset int64, e rawEntry) *queue {
	r := e.record()
	topic := r.topic()
	x.mu.Lock()
	defer x.mu.Unlock()
	q := x.queues[string(topic)][r.queueID()]
	if q == nil {
		q = &queue{id: QueueID{string(topic), r.queueID()}, born: offset}
		x.queues.put(q.id, q)
	}
	if r.queueOffset() < q.max() {
		// Only a Drop restarts a queue, so Salvage must have given that one up.
		q = &queue{id: q.id, born: offset}
		x.queues.put(q.id, q)
	}
	q.skipTo(r.queueOffset(), slot{offset: offset, size: sizeGivenUp})
	q.push(offset, e)
	return q
}

// refill is add for an entry that restored state has already seen. The queues
// start empty at their Max, and move back to their oldest surviving message.
func (x *index) refill(offset int64, e rawEntry) {
	r := e.record()
	x.mu.Lock()
	q := x.queues[string(r.topic())][r.queueID()]
	deleted := q == nil || offset < q.born
	if !deleted && q.min == q.max() {
		q.min, q.tailAt, q.lastTime = r.queueOffset(), r.queueOffset(), 0
	}
	x.mu.Unlock()
	if !deleted {
		x.add(offset, e)
	}
}

// endRefill brings the queues back to the Max that saved had, if Salvage gave
// up their last messages.
func (x *index) endRefill(saved *state) {
	for _, was := range saved.queues {
		x.update(&was, func(q *queue) { q.skipTo(was.max(), slot{offset: saved.applied - 1, size: sizeGivenUp}) })
	}
}

// drop applies the Drop at a log offset.
func (x *index) drop(drop Drop, offset int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !drop.Empty {
		x.queues.drop(drop)
	} else if q := x.queues[drop.Topic][drop.FromQueue]; q != nil {
		x.queues.put(q.id, &queue{id: q.id, born: offset, min: q.max(), tailAt: q.max(), lastTime: q.lastTime})
	}
}

func (x *index) carry(handle, offset int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.carried.ReplaceOrInsert(carriedCopy{handle, offset})
}

// copies returns those that there are now, by handle. Reading them needs no lock.
func (x *index) copies() iter.Seq[carriedCopy] {
	x.mu.Lock()
	defer x.mu.Unlock()
	frozen := x.carried.Clone()
	return func(yield func(carriedCopy) bool) { frozen.Ascend(yield) }
}

// forgetCopies drops those that lie before a log offset, one at a time so that appends need not wait.
func (x *index) forgetCopies(before int64) {
	for c := range x.copies() {
		if c.offset < before {
			x.mu.Lock()
			if newest, _ := x.carried.Get(c); newest == c {
				x.carried.Delete(c)
			}
			x.mu.Unlock()
		}
	}
}

// locate returns the offset at which a handle's message is now.
func (x *index) locate(handle int64) int64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	c, _ := x.carried.Get(carriedCopy{handle: handle})
	return cmp.Or(c.offset, handle)
}

// view returns a copy of a queue, which is empty if there is none.
func (x *index) view(id QueueID) queue {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if q := x.queues[id.Topic][id.ID]; q != nil {
		return *q
	}
	return queue{id: id, born: -1}
}

// views returns a copy of every queue, oldest first.
func (x *index) views() []queue {
	views := x.unsortedViews()
	slices.SortFunc(views, oldestFirst)
	return views
}

func oldestFirst(a, b queue) int { return cmp.Compare(a.born, b.born) }

func (x *index) unsortedViews() []queue {
	x.mu.RLock()
	defer x.mu.RUnlock()
	count := 0
	for _, queues := range x.queues {
		count += len(queues)
	}
	views := make([]queue, 0, count)
	for _, queues := range x.queues {
		for _, q := range queues {
			views = append(views, *q)
		}
	}
	return views
}

// update changes the queue that view was copied from, unless it is deleted.
func (x *index) update(view *queue, change func(*queue)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if q := x.queues[view.id.Topic][view.id.ID]; q != nil && q.born == view.born {
		change(q)
	}
}

// holds reports whether the queue that r joined has not been deleted since.
func (x *index) holds(r record) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	q := x.queues[string(r.topic())][r.queueID()]
	return q != nil && q.born <= r.handle()
}

// Bounds are a queue's oldest offset and the offset of its next message.
type Bounds struct{ Min, Max int64 }

// HasFirstMessage reports whether the queue has messages, and has lost none to retention.
func (b Bounds) HasFirstMessage() bool { return b.Min == 0 && b.Max > 0 }

// Bounds answers from memory.
func (s *Store) Bounds(id QueueID) Bounds {
	q := s.index.view(id)
	return q.bounds()
}

// Topics returns the sorted topics that have queues.
func (s *Store) Topics() []string {
	s.index.mu.RLock()
	defer s.index.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.index.queues))
}

// Queues returns, in order, the queues of a topic that ever had a message.
func (s *Store) Queues(topic string) []QueueID {
	s.index.mu.RLock()
	defer s.index.mu.RUnlock()
	var ids []QueueID
	for _, id := range slices.Sorted(maps.Keys(s.index.queues[topic])) {
		ids = append(ids, QueueID{topic, id})
	}
	return ids
}
