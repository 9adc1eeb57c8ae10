package store

import (
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// maxKeptBuffer is the largest buffer that is kept for reuse.
const maxKeptBuffer = 8 << 20

// Batch collects entries for one write. The zero value is ready to use, by one
// goroutine at a time.
type Batch struct {
	buf   []byte
	items []item

	// Set by Append.
	done     func()
	segment  *segment
	end      int64
	arrivals []arrival
}

type item struct {
	Result
	entry struct{ from, to int } // within buf
	guard Guard
	// waits is set if an unapplied entry had the guard's key.
	waits bool
}

type arrival struct {
	queue *queue
	max   int64
}

// Add copies e into the batch and returns its number. If e is invalid, its
// result says so and the other entries are unaffected.
func (b *Batch) Add(e Entry) int {
	var flags byte
	if (len(e.Record) > 0 || e.Message != nil) && !e.Parked {
		flags = flagQueued
	}
	return b.add(&e, flags)
}

func (b *Batch) add(e *Entry, flags byte) int {
	it := item{Result: Result{QueueOffset: -1}, guard: e.Guard}
	if tagHash, err := e.validate(); err != nil {
		it.Err = err
	} else {
		it.entry.from = len(b.buf)
		b.buf = appendEntry(b.buf, e, flags, tagHash)
		it.entry.to = len(b.buf)
	}
	b.items = append(b.items, it)
	return len(b.items) - 1
}

func (e *Entry) validate() (tagHash int32, err error) {
	size := headerSize + len(e.Record)
	if e.Message != nil {
		size += e.Message.Size()
	}
	if e.Drop != nil {
		size += 2*changeHeaderSize + len(e.Drop.Topic)
	}
	for _, change := range e.Changes {
		if change.Machine == machineStore {
			return 0, fmt.Errorf("%w: a change names no machine", ErrInvalidEntry)
		}
		size += changeHeaderSize + len(change.Data)
	}
	if size > MaxEntrySize {
		return 0, fmt.Errorf("%w: %d bytes, over the limit of %d", ErrInvalidEntry, size, MaxEntrySize)
	}
	switch {
	case e.Message != nil && len(e.Record) > 0:
		return 0, fmt.Errorf("%w: it has both a Record and a Message", ErrInvalidEntry)
	case e.Message != nil:
		return tagHashOf(e.Message), nil
	case len(e.Record) == 0:
		return 0, nil
	}
	var r protocol.Record
	rest, err := r.Decode(e.Record)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrInvalidEntry, err)
	}
	if len(rest) > 0 {
		return 0, fmt.Errorf("%w: %d bytes follow the record", ErrInvalidEntry, len(rest))
	}
	return tagHashOf(&r), nil
}

func tagHashOf(r *protocol.Record) int32 {
	return protocol.JavaHash(protocol.Property(r.Properties, protocol.PropTag))
}

// Len returns the number of entries.
func (b *Batch) Len() int { return len(b.items) }

// Size returns the bytes that the entries take in the log.
func (b *Batch) Size() int { return len(b.buf) }

// Result returns the outcome of entry i, once Append has reported the batch.
func (b *Batch) Result(i int) Result { return b.items[i].Result }

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	if cap(b.buf) > maxKeptBuffer {
		b.buf = nil
	}
	clear(b.items)
	clear(b.arrivals)
	*b = Batch{buf: b.buf[:0], items: b.items[:0], arrivals: b.arrivals[:0]}
}

func (b *Batch) entry(it *item) rawEntry { return b.buf[it.entry.from:it.entry.to] }

// live yields the entries that have not been refused.
func (b *Batch) live(yield func(*item, rawEntry) bool) {
	for i := range b.items {
		if it := &b.items[i]; it.Err == nil && !yield(it, b.entry(it)) {
			return
		}
	}
}

// compact closes the gaps that refused entries leave.
func (b *Batch) compact() {
	size := 0
	for it, e := range b.live {
		if it.entry.from != size {
			copy(b.buf[size:], e)
		}
		it.entry.from, it.entry.to = size, size+len(e)
		size += len(e)
	}
	b.buf = b.buf[:size]
}

func (it *item) refuse(err error) { it.Result = Result{QueueOffset: -1, Err: err} }
