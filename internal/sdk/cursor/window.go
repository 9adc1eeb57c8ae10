package cursor

import (
	"context"
	"fmt"
	"math"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
)

// maxRedeliveries bounds the failed messages of a queue that are on their way to the broker.
const maxRedeliveries = 16

// finished takes the place of a message's offset.
const finished = math.MinInt64

// window tracks messages between their pull and their end, and knows the offset that is safe to commit.
// It allocates per pull, not per message. Its queue's lock guards it.
type window struct {
	first, last *Batch
	end         int64 // the next offset to pull
	held        int64 // the oldest offset that the application has been handed and not finished, or math.MaxInt64
	unfinished  int
	bytes       int // of the bodies that unfinished messages keep in memory
}

func newWindow(offset int64) *window { return &window{end: offset, held: math.MaxInt64} }

// offset is the oldest unfinished one, or the end. A nil window has none.
func (w *window) offset() int64 {
	if w == nil {
		return status.NoOffset
	}
	return min(w.oldestBuffered(), w.held)
}

func (w *window) oldestBuffered() int64 {
	if w.first == nil {
		return w.end
	}
	return w.first.offsets[w.first.oldest]
}

// Batch is one pull. Its deliveries share memory, so their bytes count until the last is finished.
type Batch struct {
	queue      *Queue
	window     *window
	deliveries []rocketmq.Delivery
	offsets    []int64 // of each, or finished. A handler may change its delivery.
	oldest     int     // those before it are finished
	unfinished int
	bytes      int
	prev, next *Batch
}

// add appends deliveries, which must be in order, and moves the end to next. It returns nil if there are none.
func (w *window) add(q *Queue, deliveries []rocketmq.Delivery, next int64) *Batch {
	w.end = next
	n := len(deliveries)
	if n == 0 {
		return nil
	}
	b := &Batch{queue: q, window: w, deliveries: deliveries, offsets: make([]int64, n), unfinished: n, prev: w.last}
	for i := range deliveries {
		b.offsets[i] = deliveries[i].Offset
		b.bytes += len(deliveries[i].Body)
	}
	if w.last == nil {
		w.first = b
	} else {
		w.last.next = b
	}
	w.last, w.unfinished, w.bytes = b, w.unfinished+n, w.bytes+b.bytes
	return b
}

func (b *Batch) finish(i int) {
	w := b.window
	b.offsets[i] = finished
	w.unfinished--
	if b.unfinished--; b.unfinished > 0 {
		for b.offsets[b.oldest] == finished {
			b.oldest++
		}
		return
	}
	w.bytes -= b.bytes
	if b.prev == nil {
		w.first = b.next
	} else {
		b.prev.next = b.next
	}
	if b.next == nil {
		w.last = b.prev
	} else {
		b.next.prev = b.prev
	}
	b.prev, b.next = nil, nil
}

func (b *Batch) Len() int                          { return len(b.deliveries) }
func (b *Batch) Delivery(i int) *rocketmq.Delivery { return &b.deliveries[i] }

// Done finishes a message. It must be called once.
func (b *Batch) Done(i int) {
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	b.finish(i)
	b.queue.noteFinished()
}

// HandOut appends up to limit unfinished messages, from the index i on, and returns the index that follows them.
// They leave the buffer, but no commit passes them before the queue's FinishHandedOut.
func (b *Batch) HandOut(into []*rocketmq.Delivery, i, limit int) (_ []*rocketmq.Delivery, next int) {
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	for ; i < b.Len() && limit > 0; i++ {
		if b.offsets[i] != finished {
			b.window.held = min(b.window.held, b.offsets[i])
			b.finish(i)
			into, limit = append(into, &b.deliveries[i]), limit-1
		}
	}
	b.queue.noteFinished()
	return into, i
}

func (q *Queue) FinishHandedOut() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.window.held = math.MaxInt64
}

// Redeliver finishes a failed message once the broker has a copy of it, or a broadcast gives it up.
func (b *Batch) Redeliver(ctx context.Context, i int, d *rocketmq.Delivery, v retry.Verdict) error {
	q := b.queue
	switch m := q.member; {
	case m.Config.Broadcast && v.Action == retry.DeadLetter:
		m.Events.Warn(status.About(d, status.EventDropped, v.Cause, fmt.Sprintf("given up after attempt %d; a broadcast has no dead-letter queue", d.Attempt)))
		b.Done(i)
		return nil
	case m.Config.Broadcast:
		return retry.ErrInPlace
	}
	select {
	case q.redeliveries <- struct{}{}:
		defer func() { <-q.redeliveries }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := q.member.Redeliver(ctx, d, v); err != nil {
		return err
	}
	if b.Done(i); v.Action == retry.Again {
		q.member.ExpectRetries()
	}
	return nil
}
