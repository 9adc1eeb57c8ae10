package dispatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// collector fills a handler's batches from all of its streams. Messages stay in their
// streams until the call starts, so a pause, a lost lock or a reset needs no care here.
type collector struct {
	dispatcher *Dispatcher
	handler    *Handler
	turns      *workpool.Task
	offered    atomic.Bool // a turn is waiting

	collecting syncx.Lock  // held by one worker, also while it waits for the rate limit
	timer      *time.Timer // ends the wait
}

func newCollector(d *Dispatcher, h *Handler) *collector {
	c := &collector{dispatcher: d, handler: h, collecting: syncx.NewLock()}
	c.turns, c.timer = d.pool.NewTask(c.turn), time.AfterFunc(h.Wait, c.offer)
	return c
}

func (c *collector) offer() {
	if c.offered.CompareAndSwap(false, true) {
		c.turns.Add(1)
	}
}

func (c *collector) streams() []*Stream {
	return slices.DeleteFunc(c.dispatcher.allStreams(), func(s *Stream) bool { return s.config.Handler != c.handler })
}

// filling reports whether all that waits is less than a batch, and within a second of any rate limit.
func (c *collector) filling() bool {
	waiting := 0
	for _, s := range c.streams() {
		s.mu.Lock()
		waiting += s.backlog.waiting
		s.mu.Unlock()
	}
	limiter := c.dispatcher.limiter
	return waiting < c.handler.Size && (limiter == nil || float64(waiting) <= float64(limiter.Limit()))
}

// due returns the size of the call that should start now, and the streams for it in their turn.
func (c *collector) due() (size int, streams []*Stream) {
	var flush, moreToFlush bool
	var waited time.Duration
	for _, s := range c.streams() {
		s.mu.Lock()
		if n := s.startable(c.handler.Size); n > 0 {
			size, streams, waited, flush = size+n, append(streams, s), max(waited, time.Since(s.readySince)), flush || s.phase != open
		}
		moreToFlush = moreToFlush || s.phase == open && s.config.Open.Err() != nil && s.backlog.waiting > 0
		s.noteIdle()
		s.mu.Unlock()
	}
	if size > 0 && size < c.handler.Size && waited < c.handler.Wait && (!flush || moreToFlush) {
		c.timer.Reset(c.handler.Wait - waited)
		return 0, nil
	}
	slices.SortFunc(streams, func(a, b *Stream) int { return cmp.Compare(a.ticket.Load(), b.ticket.Load()) })
	return min(size, c.handler.Size), streams
}

// collect returns the messages of the next call, and the streams that they came from.
func (c *collector) collect() (messages []message, from []*Stream) {
	_ = c.collecting.Lock(context.Background())
	defer c.collecting.Unlock()
	c.offered.Store(false)
	size, streams := c.due()
	if size == 0 {
		return nil, nil
	}
	defer c.offer() // There may be enough for another.
	if d := c.dispatcher; d.limiter != nil && d.admit(d.calls, size) != nil {
		return nil, nil
	}
	for _, s := range streams {
		if had := len(messages); had < size && s.mayStart() {
			s.mu.Lock()
			messages = s.take(messages, size-had)
			s.mu.Unlock()
			if len(messages) > had {
				from = append(from, s)
				s.ticket.Store(c.dispatcher.tickets.Inc())
			}
		}
	}
	return messages, from
}

// turn makes a call whose context ends with that of any of its streams.
func (c *collector) turn(w *workpool.Worker) {
	messages, from := c.collect()
	if len(messages) == 0 {
		return
	}
	parent, cancel := context.WithCancelCause(c.dispatcher.calls)
	defer cancel(nil)
	for _, s := range from {
		defer context.AfterFunc(s.calls, func() { cancel(s.Err()) })()
	}
	(&call{dispatcher: c.dispatcher, parent: parent, handler: c.handler, messages: messages}).run(w)
}
