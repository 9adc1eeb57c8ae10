package dispatch

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// orderedTurn is how long a stream keeps a worker, where its calls cannot run side by side anyway.
const orderedTurn = 2 * time.Millisecond

// Batch is messages that a source got together. It hears at most once of the end of each.
type Batch interface {
	Len() int
	Delivery(i int) *rocketmq.Delivery
	// Done says that a message has been handled. It may block only under an order.
	Done(i int)
	// Redeliver takes a failed message for a retry or as a dead letter. After an error it stays with the stream.
	Redeliver(ctx context.Context, i int, d *rocketmq.Delivery, v retry.Verdict) error
}

type StreamConfig struct {
	// Open ends when the source gives the stream up. Close or Drain must follow.
	Open context.Context
	// Handler is nil for a retry topic, whose messages go to the handlers that Route finds. That may return nil.
	Handler *Handler
	Route   func(topic string) *Handler
	// After, unless nil, is closed when the first call may start.
	After <-chan struct{}
	// MayStart, unless nil, is asked before each call, since a process that was suspended
	// may have lost its lock or lease unawares. If it says no, it must also cancel the stream.
	MayStart func() bool
}

// streamPhase only moves forward. Between the end of Open and Close, a stream that is still open starts nothing.
type streamPhase int

const (
	open streamPhase = iota
	closed
	idle
)

// Stream feeds messages to the workers, the oldest first. One that drains leaves no handled message behind one
// that it has not begun, so that the queue's next reader repeats nothing.
type Stream struct {
	dispatcher *Dispatcher
	config     StreamConfig
	turns      *workpool.Task
	calls      context.Context // the parent of its handlers' contexts
	endCalls   context.CancelCauseFunc
	idle       chan struct{}
	ticket     atomic.Int64 // its place among the streams of a collector

	mu         sync.Mutex
	backlog    backlog
	phase      streamPhase
	follows    bool              // it is waiting for After
	drainEnd   int64             // the messages before this number may start after Close
	readySince time.Time         // for a handler that waits for its batch
	failures   map[int64]failure // by number, until the message is settled
}

func (d *Dispatcher) NewStream(config StreamConfig) *Stream {
	s := &Stream{dispatcher: d, config: config, idle: make(chan struct{}), follows: config.After != nil && !syncx.IsClosed(config.After)}
	s.backlog = backlog{ordered: d.config.Order != Unordered, lines: map[lineName]*line{}}
	s.turns = d.pool.NewTask(s.turn)
	s.ticket.Store(d.tickets.Inc())
	d.mu.Lock()
	s.calls, s.endCalls = context.WithCancelCause(d.calls)
	if h := config.Handler; h != nil && h.Wait > 0 && h.collector == nil {
		h.collector = newCollector(d, h)
	}
	d.streams[s] = struct{}{}
	d.mu.Unlock()
	if config.After != nil {
		go func() {
			<-config.After
			s.mu.Lock()
			s.follows = false
			s.mu.Unlock()
			s.reconsider()
		}()
	}
	return s
}

// collector returns nil unless the stream's handler waits for its batches to fill.
func (s *Stream) collector() *collector {
	if h := s.config.Handler; h != nil {
		return h.collector
	}
	return nil
}

// Add never blocks: the source limits what it holds.
func (s *Stream) Add(b Batch) {
	var keys []string
	if config := &s.dispatcher.config; config.Order == ByKey {
		keys = make([]string, b.Len())
		for i := range keys {
			keys[i] = config.Key(b.Delivery(i))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var l *line
	turns := 0
	for i := range b.Len() {
		var name lineName
		d := b.Delivery(i)
		if keys != nil {
			name.key = keys[i]
		}
		if s.config.Handler == nil {
			name.topic = d.Topic
		}
		if l == nil || l.name != name {
			l = s.lineOf(name)
		}
		s.backlog.add(message{delivery: d, batch: b, line: l, index: i})
		if s.backlog.list(l) || !s.backlog.ordered {
			turns++
		}
	}
	s.offer(turns)
}

func (s *Stream) lineOf(name lineName) *line {
	l := s.backlog.lines[name]
	if l == nil {
		l = &line{stream: s, name: name}
		s.backlog.lines[name] = l
	}
	return l
}

// Cancel ends the contexts of the stream's handlers, and starts no more. What they then fail is left unsettled.
func (s *Stream) Cancel(cause error) {
	s.endCalls(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteIdle()
}

// Err is the cause with which the handlers' contexts have ended, or nil.
func (s *Stream) Err() error { return context.Cause(s.calls) }

// CancelMessage ends the context of the call that has a message of the stream's only batch.
func (s *Stream) CancelMessage(index int, cause error) {
	for _, w := range s.dispatcher.pool.Workers() {
		if c := callOn(w); c != nil && slices.ContainsFunc(c.messages, func(m message) bool { return m.in(s) && m.index == index }) {
			c.work.Cancel(cause)
		}
	}
}

// Close begins the drain, once Open has ended, and returns the indexes of the messages that will not start.
// The drain includes a batch that was filling and, under ByKey, whatever precedes a message that has begun.
func (s *Stream) Close() (unbegun []int) {
	flush := s.collector() != nil && s.collector().filling()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.phase = max(s.phase, closed); {
	case flush:
		s.drainEnd = s.backlog.added
	case s.dispatcher.config.Order == ByKey:
		s.drainEnd = s.backlog.highest
	}
	for _, l := range s.backlog.lines {
		for _, m := range l.waiting[l.before(s.drainEnd):] {
			unbegun = append(unbegun, m.index)
		}
	}
	s.offer(len(s.backlog.ready))
	s.noteIdle()
	return unbegun
}

// Idle is closed once the stream is closed and its calls are settled.
func (s *Stream) Idle() <-chan struct{} { return s.idle }

// Drain closes the stream and waits up to limit for its calls. It then ends their contexts, and reports whether they had all finished.
func (s *Stream) Drain(limit time.Duration, cause error) bool {
	defer s.Cancel(cause)
	s.Close()
	ctx, cancel := context.WithTimeout(s.calls, limit)
	defer cancel()
	return syncx.Await(ctx, s.idle) == nil
}

// Demand is how many workers an ordered stream could keep busy.
func (s *Stream) Demand() (workers int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.backlog.lines {
		if !l.failing && !s.follows && s.collector() == nil {
			workers++
		}
	}
	return workers
}

// noteIdle needs the lock, as do offer, end and startable.
func (s *Stream) noteIdle() {
	if s.phase == closed && s.backlog.begun == 0 && !s.follows && s.startable(1) == 0 {
		s.phase = idle
		close(s.idle)
		s.dispatcher.mu.Lock()
		defer s.dispatcher.mu.Unlock()
		delete(s.dispatcher.streams, s)
	}
}

// reconsider asks the workers to look at every waiting message.
func (s *Stream) reconsider() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlog.unpark()
	s.offer(s.backlog.waiting)
	s.noteIdle()
}

// offer asks for n turns on the workers. A turn that finds nothing to do costs little.
func (s *Stream) offer(n int) {
	if c := s.collector(); c != nil {
		if s.readySince.IsZero() && len(s.backlog.ready) > 0 {
			s.readySince = time.Now()
		}
		c.offer()
	} else if s.startable(1) > 0 {
		s.turns.Add(n)
	}
}

// end is the number before which messages may start now.
func (s *Stream) end() int64 {
	switch h := s.config.Handler; {
	case s.follows || s.phase == idle || syncx.IsClosed(s.calls.Done()) || h != nil && h.paused.Load():
		return 0
	case syncx.IsClosed(s.config.Open.Done()):
		return s.drainEnd
	}
	return math.MaxInt64
}

func (s *Stream) startable(most int) int { return s.backlog.startable(most, s.end()) }

// take appends up to most messages, which have then begun.
func (s *Stream) take(into []message, most int) []message {
	end := s.end()
	into = s.backlog.take(into, s.backlog.startable(most, end), end)
	if len(s.backlog.ready) == 0 {
		s.readySince = time.Time{}
	}
	s.noteIdle()
	return into
}

func (s *Stream) mayStart() bool {
	return s.config.MayStart == nil || s.Err() == nil && s.config.MayStart()
}

// turn is a worker's visit to the stream.
func (s *Stream) turn(w *workpool.Worker) {
	if s.dispatcher.config.Order != ByQueue {
		s.callNext(w)
		return
	}
	for began := time.Now(); s.callNext(w); {
		if time.Since(began) > orderedTurn {
			s.turns.Add(1)
			return
		}
	}
}

func (s *Stream) callNext(w *workpool.Worker) (called bool) {
	c := s.admitCall()
	switch {
	case c == nil:
		return false
	case c.handler == nil:
		c.settle(retry.Orphan(c.messages[0].delivery))
		return true
	case s.config.Handler == nil:
		defer c.handler.retriesRunning.Dec()
	}
	c.run(w)
	return true
}

// admitCall waits for the rate limit before it takes any message, which keeps the order in which they start.
func (s *Stream) admitCall() *call {
	d, size := s.dispatcher, 1
	if h := s.config.Handler; h != nil {
		size = h.Size
	}
	if d.limiter == nil {
		return s.nextCall(size)
	}
	_ = d.admitting.Lock(context.Background()) // Its holder's wait ends with the dispatcher.
	defer d.admitting.Unlock()
	s.mu.Lock()
	size, ctx := s.startable(size), s.config.Open
	if s.phase != open {
		ctx = s.calls
	}
	s.mu.Unlock()
	if d.admit(ctx, size) != nil {
		size = 0
	}
	return s.nextCall(size)
}

// nextCall returns nil if none may start. The call has no handler if it is for a retry of a topic that is not subscribed.
func (s *Stream) nextCall(size int) *call {
	if !s.mayStart() {
		size = 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.config.Handler
	for s.config.Handler == nil && s.startable(size) > 0 {
		if h = s.config.Route(s.backlog.ready[0].name.topic); h == nil || !h.paused.Load() {
			break
		}
		s.backlog.park()
	}
	if s.startable(size) == 0 {
		s.noteIdle()
		return nil
	}
	c := &call{dispatcher: s.dispatcher, parent: s.calls, handler: h}
	if c.messages = s.take(c.oneMessage[:0], size); len(c.messages) == 0 {
		return nil // It was paused or given up just now.
	}
	if s.config.Handler == nil {
		c.handler = h.holdForRetry()
	}
	return c
}
