package consumer

import (
	"context"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/window"
)

// orderedTurn is how long an ordered queue keeps a worker before it lets other queues have it.
const orderedTurn = 2 * time.Millisecond

// session reads a queue from one position on and feeds its messages to the
// workers. Messages start in offset order, so a session that drains leaves no
// finished message beyond its offset, and its successor repeats none.
type session struct {
	*ownedQueue
	lane      *workpool.Lane
	active    context.Context // ends when no more calls may start
	end       context.CancelCauseFunc
	calls     context.Context // the parent of its handlers' contexts
	endCalls  context.CancelCauseFunc
	idle      chan struct{} // closed when active has ended and running is 0
	lockLost  atomic.Bool
	room      syncx.Signal  // tells a starved pullLoop to go on
	handBacks chan struct{} // bounds the requests in flight

	mu      sync.Mutex
	window  *window.Window
	running int           // calls, and failures that are still being dealt with
	claimed int           // waiting messages for which a worker waits on the rate limit
	parked  []window.Item // retried messages of paused topics
	pulls   pullState
	sample  progressSample
}

func newSession(q *ownedQueue, offset int64) *session {
	s := &session{
		ownedQueue: q, window: window.New(offset), idle: make(chan struct{}),
		room: syncx.NewSignal(), handBacks: make(chan struct{}, maxHandBacks),
	}
	s.lane = q.pool.NewLane(s.turn)
	s.active, s.end = context.WithCancelCause(q.owning)
	s.calls, s.endCalls = context.WithCancelCause(q.handlers)
	s.pulls.maxOffset = offset
	s.sample = progressSample{offset: offset, movedAt: time.Now()}
	return s
}

func (s *session) offset() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.window.Offset()
}

func (s *session) pulledUpTo() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.window.End()
}

// lose ends the session and its handlers' contexts, because the lock is gone.
func (s *session) lose(why error) {
	if s.lockLost.Swap(true) {
		return
	}
	s.end(errLockLost)
	s.endCalls(errLockLost)
	s.member.noteOutage()
	s.emit(rocketmq.Event{Kind: EventLockLost, Queue: s.queue, Err: why, Detail: "the queue's lock was not renewed in time; its handler is cancelled"})
}

// drain waits up to limit for running calls, and reports whether they all
// finished. It then ends their contexts with cause. The session must have ended.
func (s *session) drain(limit time.Duration, cause error) bool {
	defer s.endCalls(cause)
	s.mu.Lock()
	s.closeIfIdle()
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.calls, limit)
	defer cancel()
	select {
	case <-s.idle:
	case <-ctx.Done():
	}
	return isClosed(s.idle)
}

func (s *session) closeIfIdle() {
	if s.running == 0 && isClosed(s.active.Done()) && !isClosed(s.idle) {
		close(s.idle)
	}
}

// dispatch asks the workers to look at every waiting message.
func (s *session) dispatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.Return(s.parked...)
	s.parked = nil
	s.offer(s.window.Waiting())
}

// offer asks for enough turns to start n more messages. A turn that finds nothing to do costs little.
func (s *session) offer(n int) {
	if s.ordered {
		n = min(n, 1)
	}
	if s.startable() > 0 {
		s.lane.Add(n)
	}
}

// startable is the size of the call that may start now.
func (s *session) startable() int {
	if s.sub.paused.Load() || s.ordered && s.running > 0 || isClosed(s.active.Done()) {
		return 0
	}
	return min(s.window.Waiting(), max(s.sub.size, 1))
}

// pushCall is one handler call. With one message it is the only allocation.
type pushCall struct {
	handlerCall
	session     *session
	items       []window.Item
	oneItem     [1]window.Item
	oneDelivery [1]*rocketmq.Delivery
}

// turn is a worker's visit to the session.
func (s *session) turn(w *workpool.Worker) {
	if !s.ordered {
		s.handleNext(w)
		return
	}
	for began := time.Now(); s.handleNext(w); {
		if time.Since(began) > orderedTurn {
			s.lane.Add(1)
			return
		}
	}
}

func (s *session) handleNext(w *workpool.Worker) (handled bool) {
	limit := s.batchSize
	if s.limiter != nil {
		if limit = s.awaitRate(); limit == 0 {
			return false
		}
	}
	// The lock's own timer may not have fired yet in a process that was suspended.
	if s.lock != nil && !s.lock.valid() && s.active.Err() == nil {
		s.lose(nil)
		return false
	}
	var one [1]window.Item
	items, sub := s.take(one[:0], limit)
	if len(items) == 0 {
		return false
	}
	c := &pushCall{session: s}
	c.items = append(c.oneItem[:0], items...)
	deliveries := c.oneDelivery[:0]
	for _, item := range items {
		deliveries = append(deliveries, item.Delivery)
	}
	if sub == nil {
		c.settle(errOrphan(deliveries[0]))
		return true
	}
	if sub != s.sub {
		defer sub.retriesRunning.Dec()
	}
	s.invoke(s.calls, w, &c.handlerCall, sub, deliveries, c)
	return true
}

// awaitRate returns how many messages the rate limit has allowed for the next
// call. Waiting before they are taken keeps the order in which they start.
func (s *session) awaitRate() int {
	s.mu.Lock()
	n := min(s.startable(), s.window.Waiting()-s.claimed)
	if n <= 0 || s.ordered && s.claimed > 0 {
		s.mu.Unlock()
		return 0
	}
	s.claimed += n
	s.mu.Unlock()
	err := s.admit(s.active, n)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.claimed -= n; err != nil {
		return 0
	}
	return n
}

// take returns the messages of the next call and their subscription, which is
// nil for a retried message of a topic that is no longer subscribed.
func (s *session) take(into []window.Item, limit int) ([]window.Item, *subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		items, sub := s.window.Take(into, min(limit, s.startable())), s.sub
		if len(items) == 0 {
			return nil, nil
		}
		if s.window.Waiting() == 0 {
			s.noteRoom()
		}
		if sub.retry {
			switch sub = s.member.subscription(items[0].Delivery.Topic); {
			case sub == nil || sub.retry:
				sub = nil
			case sub.paused.Load():
				s.parked = append(s.parked, items[0])
				continue
			default:
				sub.retriesRunning.Inc()
			}
		}
		s.running++
		return items, sub
	}
}

func (c *pushCall) settle(err error) {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		for _, item := range c.items {
			s.window.Fail(item, err)
		}
		go s.owner.Do("RetryService", func() { s.retry(c.items, err) })
		return
	}
	s.finish(c.items...)
	s.running--
	s.closeIfIdle()
}

func (s *session) finish(items ...window.Item) {
	for _, item := range items {
		s.window.Finish(item)
	}
	s.sample.finished = true
	s.noteRoom()
}

// progressSample notes when the offset was seen to move. Status calls and the
// stall watch take the samples, which spares a clock reading per message.
type progressSample struct {
	offset    int64
	movedAt   time.Time
	finished  bool // something was, since the last sample
	handledAt time.Time
}

func (s *session) describe(q *QueueStatus, busy map[position]WorkerStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, holding := time.Now(), s.window.Len() > 0
	q.Offset, q.next, q.MaxOffset = s.window.Offset(), s.window.End(), max(s.pulls.maxOffset, s.window.End())
	q.Lag, q.Buffered, q.BufferedBytes = q.MaxOffset-q.Offset, s.window.Len(), s.window.Bytes()
	if q.Offset != s.sample.offset || !holding || s.sub.paused.Load() {
		s.sample.offset, s.sample.movedAt = q.Offset, now
	}
	if s.sample.finished {
		s.sample.finished, s.sample.handledAt = false, now
	}
	q.FromReplica, q.LastPull, q.LastHandled, q.Since = s.pulls.fromReplica, s.pulls.answeredAt, s.sample.handledAt, s.sample.movedAt
	if w, ok := busy[position{s.queue, q.Offset}]; ok && holding {
		q.Blocker = &w
	}

	noticeable := s.noticeable()
	switch {
	case s.lockLost.Load():
		q.State, q.Err = StateLockNotHeld, errLockLost
	case s.active.Err() != nil:
		q.State = StateReleasing
	case s.sub.paused.Load() || len(s.parked) > 0:
		q.State = StatePaused
	case s.window.Failure() != nil:
		q.State, q.Err = StateRetrying, s.window.Failure()
	case q.Blocker != nil && q.Blocker.Elapsed >= noticeable:
		q.State, q.Since = StateBlocked, now.Add(-q.Blocker.Elapsed)
	case s.pulls.trouble.state != "":
		q.State, q.Err, q.Since = s.pulls.trouble.state, s.pulls.trouble.err, s.pulls.trouble.since
	case holding && q.Blocker == nil && now.Sub(q.Since) >= noticeable:
		q.State = StateWaitingForWorker
	case s.pulls.starved:
		q.State = StateFlowControl
	default:
		q.State = StateRunning
	}
}
