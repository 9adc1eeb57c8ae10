package dispatch

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// Batch is messages that a source got together. It hears at most once of the end of each.
type Batch interface {
	Len() int
	Delivery(i int) *rocketmq.Delivery
	// Done says that a message has been handled. It may block only under an order.
	Done(i int)
	// Redeliver takes a failed message for a retry or as a dead letter. After an error it stays with the stream.
	Redeliver(ctx context.Context, i int, d *rocketmq.Delivery, v retry.Verdict) error
}

// message is one that has been taken from a batch.
type message struct {
	delivery *rocketmq.Delivery
	batch    Batch
	index    int
	number   int64 // in the order of taking
}

type StreamConfig struct {
	// Open ends when no more calls may start.
	Open context.Context
	// Handler is nil for a retry topic, whose messages go to the handlers that Route finds. That may return nil.
	Handler *Handler
	Route   func(topic string) *Handler
	// After, unless nil, is closed when the first call may start.
	After <-chan struct{}
	// MayStart, unless nil, is asked before each call, since a process that was suspended
	// may have lost its lock or lease unawares. If it says no, it must also end Open.
	MayStart func() bool
}

// Stream feeds messages to the workers in the order in which they were added. Hence one
// that drains leaves no handled message behind one that it has not begun.
type Stream struct {
	dispatcher *Dispatcher
	config     StreamConfig
	turns      *workpool.Task
	calls      context.Context // the parent of its handlers' contexts
	endCalls   context.CancelCauseFunc
	idle       chan struct{}

	mu       sync.Mutex
	batches  []Batch   // with messages that were never taken
	next     int       // in the first of those
	returned []message // for another attempt, ahead of all others
	parked   []message // retries of paused topics
	waiting  int       // in batches and returned
	taken    int64
	claimed  int             // of those, the ones for which a worker is waiting on the rate limit
	running  int             // calls that have not been settled
	resting  int             // those of them that need no worker: failures, and the wait for After
	failures map[int64]error // by number, until the message is settled
}

func (d *Dispatcher) NewStream(config StreamConfig) *Stream {
	s := &Stream{dispatcher: d, config: config, idle: make(chan struct{})}
	s.turns = d.pool.NewTask(s.turn)
	d.mu.Lock()
	s.calls, s.endCalls = context.WithCancelCause(d.calls)
	d.streams[s] = struct{}{}
	d.mu.Unlock()
	if config.After != nil && !syncx.IsClosed(config.After) {
		s.running, s.resting = 1, 1
		go func() {
			<-config.After
			s.resume(nil)
		}()
	}
	return s
}

// Add never blocks: the source limits what it holds.
func (s *Stream) Add(b Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batches, s.waiting = append(s.batches, b), s.waiting+b.Len()
	s.offer(b.Len())
}

// Cancel ends the contexts of the stream's handlers. What they then fail is left unsettled.
func (s *Stream) Cancel(cause error) { s.endCalls(cause) }

// Err is the cause with which the handlers' contexts have ended, or nil.
func (s *Stream) Err() error { return context.Cause(s.calls) }

// CancelMessage ends the context of the call that has a message of the stream's only batch.
func (s *Stream) CancelMessage(index int, cause error) {
	for _, w := range s.dispatcher.pool.Workers() {
		if c := callOn(w); c != nil && c.stream == s && slices.ContainsFunc(c.messages, func(m message) bool { return m.index == index }) {
			c.work.Cancel(cause)
		}
	}
}

// Close, once Open has ended, names the messages that were waiting. Idle is closed when the calls are settled.
func (s *Stream) Close(unbegun func(index int)) {
	s.mu.Lock()
	messages := s.take(nil, s.waiting)
	s.closeIfIdle()
	s.mu.Unlock()
	for _, m := range messages {
		unbegun(m.index)
	}
}

func (s *Stream) Idle() <-chan struct{} { return s.idle }

// Drain closes the stream and waits up to limit for its calls. It then ends their contexts, and reports whether they had all finished.
func (s *Stream) Drain(limit time.Duration, cause error) bool {
	defer s.endCalls(cause)
	s.Close(func(int) {})
	ctx, cancel := context.WithTimeout(s.calls, limit)
	defer cancel()
	return syncx.Await(ctx, s.idle) == nil
}

// Resting reports whether the stream is held up by something other than a lack of workers.
func (s *Stream) Resting() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.resting > 0
}

func (s *Stream) closeIfIdle() {
	if s.running == 0 && s.config.Open.Err() != nil && !syncx.IsClosed(s.idle) {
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
	s.putBack(s.parked)
	s.parked = nil
	s.offer(s.waiting)
}

func (s *Stream) putBack(messages []message) {
	s.returned, s.waiting = slices.Insert(s.returned, 0, messages...), s.waiting+len(messages)
}

// offer asks for enough turns to start n more messages. A turn that finds nothing to do costs little.
func (s *Stream) offer(n int) {
	if s.startable() > 0 {
		s.turns.Add(min(n, s.dispatcher.config.Order.concurrency()))
	}
}

// startable is the size of the call that may start now.
func (s *Stream) startable() int {
	switch h := s.config.Handler; {
	case s.running >= s.dispatcher.config.Order.concurrency() || syncx.IsClosed(s.config.Open.Done()) || syncx.IsClosed(s.calls.Done()):
		return 0
	case h == nil:
		return min(s.waiting, 1)
	case h.paused.Load():
		return 0
	default:
		return min(s.waiting, h.Size)
	}
}

// turn is a worker's visit to the stream.
func (s *Stream) turn(w *workpool.Worker) {
	if s.dispatcher.config.Order.concurrency() > 1 {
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
	limit := math.MaxInt
	if s.dispatcher.limiter != nil {
		limit = s.awaitRate()
	}
	if limit == 0 || s.config.MayStart != nil && s.config.Open.Err() == nil && !s.config.MayStart() {
		return false
	}
	c := s.nextCall(limit)
	switch {
	case c == nil:
		return false
	case c.handler == nil:
		s.settle(c.messages, retry.Orphan(c.messages[0].delivery))
		return true
	case s.config.Handler == nil:
		defer c.handler.retriesRunning.Dec()
	}
	c.run(w)
	return true
}

// awaitRate returns how many messages the rate limit has allowed for the next
// call. Waiting before they are taken keeps the order in which they start.
func (s *Stream) awaitRate() int {
	s.mu.Lock()
	n := min(s.startable(), s.waiting-s.claimed)
	if n <= 0 || s.claimed >= s.dispatcher.config.Order.concurrency() {
		s.mu.Unlock()
		return 0
	}
	s.claimed += n
	s.mu.Unlock()
	err := s.dispatcher.admit(s.config.Open, n)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.claimed -= n; err != nil {
		return 0
	}
	return n
}

// nextCall returns nil if none may start. The call has no handler if it is for a retry of a topic that is not subscribed.
func (s *Stream) nextCall(limit int) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := min(limit, s.startable()); n > 0; n = min(limit, s.startable()) {
		c := &call{stream: s, handler: s.config.Handler}
		c.messages = s.take(c.oneMessage[:0], n)
		if c.handler == nil {
			if c.handler = s.config.Route(c.messages[0].delivery.Topic); c.handler != nil && c.handler.paused.Load() {
				s.parked = append(s.parked, c.messages...)
				continue
			}
			c.handler = c.handler.holdForRetry()
		}
		s.running++
		return c
	}
	return nil
}

// holdForRetry returns h, which Remove then waits for, or nil if h is nil or has been removed.
func (h *Handler) holdForRetry() *Handler {
	if h == nil {
		return nil
	}
	if h.retriesRunning.Inc(); h.removed.Load() {
		h.retriesRunning.Dec()
		return nil
	}
	return h
}

// take appends n of the waiting messages.
func (s *Stream) take(into []message, n int) []message {
	s.waiting -= n
	again := min(n, len(s.returned))
	into = append(into, s.returned[:again]...)
	clear(s.returned[:again])
	s.returned = s.returned[again:]
	for range n - again {
		b := s.batches[0]
		into = append(into, message{b.Delivery(s.next), b, s.next, s.taken})
		s.taken++
		if s.next++; s.next == b.Len() {
			s.batches[0], s.batches, s.next = nil, s.batches[1:], 0
		}
	}
	return into
}

// Describe adds what the handlers are doing to a queue's status, which says what its source holds and when that last moved.
func (s *Stream) Describe(q *status.Queue) {
	var oldest *call
	for _, w := range s.dispatcher.pool.Workers() {
		if c := callOn(w); c != nil && c.stream == s && !c.work.Abandoned() && (oldest == nil || c.messages[0].number < oldest.messages[0].number) {
			oldest = c
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	failed := slices.Min(slices.AppendSeq([]int64{math.MaxInt64}, maps.Keys(s.failures)))
	if oldest != nil && oldest.messages[0].number <= failed {
		blocker := oldest.status()
		q.Blocker = &blocker
	}
	noticeable := s.dispatcher.config.Noticeable
	switch h := s.config.Handler; {
	case h != nil && h.paused.Load(), len(s.parked) > 0:
		q.State, q.Err = status.Paused, nil
	case len(s.failures) > 0 && (oldest == nil || failed <= oldest.messages[0].number):
		q.State, q.Err = status.Retrying, s.failures[failed]
	case q.Blocker != nil && q.Blocker.Elapsed >= noticeable:
		q.Condition = status.Condition{State: status.Blocked, Since: time.Now().Add(-q.Blocker.Elapsed)}
	case q.State == status.Running && q.Buffered > 0 && q.Blocker == nil && time.Since(q.Since) >= noticeable:
		q.State = status.WaitingForWorker
	}
}
