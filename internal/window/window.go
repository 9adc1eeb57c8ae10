// Package window tracks the messages of one queue between their pull and their
// end, and knows the offset that is safe to commit.
package window

import (
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Item is one message in a window.
type Item struct {
	Delivery *rocketmq.Delivery // nil once finished
	Failure  error              // the last, for the window's user to set
	offset   int64
	chunk    *chunk
}

// chunk is one pull. Its deliveries share memory, so their bytes count until the last is finished.
type chunk struct {
	items      []Item
	taken      int // items[:taken] have been handed out
	oldest     int // items[:oldest] are finished
	unfinished int
	bytes      int
	prev, next *chunk
}

// Window hands messages out in order and lets them finish in any order.
// It allocates per pull, not per message. It is not safe for concurrent use.
type Window struct {
	first, last *chunk
	fresh       *chunk // the first with items never handed out
	returned    []*Item
	end         int64
	unfinished  int
	waiting     int
	bytes       int
}

// New returns an empty window that reads on from offset.
func New(offset int64) *Window { return &Window{end: offset} }

// Add appends deliveries, which must be in order, and moves the end to next.
// It returns the size of their bodies.
func (w *Window) Add(deliveries []rocketmq.Delivery, next int64) (bytes int) {
	w.end = next
	if len(deliveries) == 0 {
		return 0
	}
	c := &chunk{items: make([]Item, len(deliveries)), unfinished: len(deliveries), prev: w.last}
	for i := range deliveries {
		d := &deliveries[i]
		c.items[i] = Item{Delivery: d, offset: d.Offset, chunk: c}
		c.bytes += len(d.Body)
	}
	if w.last == nil {
		w.first = c
	} else {
		w.last.next = c
	}
	w.last = c
	if w.fresh == nil {
		w.fresh = c
	}
	w.unfinished += len(deliveries)
	w.waiting += len(deliveries)
	w.bytes += c.bytes
	return c.bytes
}

// Take appends up to limit waiting items to items, returned ones first.
func (w *Window) Take(items []*Item, limit int) []*Item {
	for ; limit > 0 && w.waiting > 0; limit-- {
		w.waiting--
		if len(w.returned) > 0 {
			items, w.returned = append(items, w.returned[0]), w.returned[1:]
			continue
		}
		c := w.fresh
		items = append(items, &c.items[c.taken])
		if c.taken++; c.taken == len(c.items) {
			w.fresh = c.next
		}
	}
	return items
}

// Return makes taken items wait again, ahead of all others.
func (w *Window) Return(items ...*Item) {
	w.returned = slices.Insert(w.returned, 0, items...)
	w.waiting += len(items)
}

// Finish ends a taken item. It must be called once per item.
func (w *Window) Finish(item *Item) {
	c := item.chunk
	item.Delivery = nil
	w.unfinished--
	if c.unfinished--; c.unfinished > 0 {
		for c.items[c.oldest].Delivery == nil {
			c.oldest++
		}
		return
	}
	w.bytes -= c.bytes
	if c.prev == nil {
		w.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		w.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.prev, c.next = nil, nil
}

// Oldest returns the first unfinished item, or nil.
func (w *Window) Oldest() *Item {
	if w.first == nil {
		return nil
	}
	return &w.first.items[w.first.oldest]
}

// Offset is the oldest unfinished offset, or End if there is none.
func (w *Window) Offset() int64 {
	if oldest := w.Oldest(); oldest != nil {
		return oldest.offset
	}
	return w.end
}

// End is the next offset to pull.
func (w *Window) End() int64 { return w.end }

// Len counts the unfinished items.
func (w *Window) Len() int { return w.unfinished }

// Waiting counts the items that Take can return.
func (w *Window) Waiting() int { return w.waiting }

// Bytes is the size of the bodies that unfinished items keep in memory.
func (w *Window) Bytes() int { return w.bytes }
