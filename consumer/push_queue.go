package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/instance"
)

const (
	// The protocol does not fence the hand-over of a concurrent queue. The old
	// owner gives its handlers revokeGrace and commits; the new one reads the
	// offset after takeoverDelay, so that quick handlers repeat nothing.
	revokeGrace   = 100 * time.Millisecond
	takeoverDelay = 300 * time.Millisecond
	// cancelGrace is how long a handler gets to notice that its context has ended.
	cancelGrace = 500 * time.Millisecond

	firstBackoff = 50 * time.Millisecond
	lastBackoff  = 500 * time.Millisecond

	noOffset = -1
)

// errOffsetMoved ends a session so that the next can begin elsewhere.
var errOffsetMoved = fmt.Errorf("%w: its offset was moved", ErrQueueLost)

// ownedQueue is one queue from its assignment to its release. A single
// goroutine does all its commits, so an older one never overtakes a newer.
type ownedQueue struct {
	*ownedQueues
	sub        *subscription
	queue      rocketmq.Queue
	owning     context.Context // ends when the queue is to be given up
	giveUp     context.CancelCauseFunc
	lock       *queueLock // nil unless the queue needs one
	positioned atomic.Bool
	expired    atomic.Int64
	committed  atomic.Int64
	recommit   atomic.Bool // the broker may have forgotten the committed offset

	released   chan struct{}
	releaseErr error
	ended      chan struct{} // closed once no handler of an ordered queue runs either

	// Only own uses these.
	reached       int64 // where the last session ended
	commitFailing bool

	mu      sync.Mutex
	session *session
	target  int64 // where the next session must begin
	waiting trouble
}

// trouble is a reason for not moving. The zero value is none.
type trouble struct {
	state State
	err   error
	since time.Time
}

// set keeps the time of the first failure in a row, and reports whether the state is new.
func (t *trouble) set(state State, err error) (changed bool) {
	if t.state == "" {
		t.since = time.Now()
	}
	changed = t.state != state
	t.state, t.err = state, err
	return changed
}

func newOwnedQueue(o *ownedQueues, sub *subscription, queue rocketmq.Queue) *ownedQueue {
	q := &ownedQueue{
		ownedQueues: o, sub: sub, queue: queue, reached: noOffset, target: noOffset,
		released: make(chan struct{}), ended: make(chan struct{}),
	}
	q.owning, q.giveUp = context.WithCancelCause(context.Background())
	q.committed.Store(noOffset)
	q.waiting.set(StateStarting, nil)
	if o.ordered && !o.broadcast {
		q.lock = &queueLock{core: o.core, queue: queue, renewNow: newSignal()}
	}
	return q
}

// own reads the queue, one session after another, until it is given up.
func (q *ownedQueue) own(predecessors []*ownedQueue) {
	defer close(q.ended)
	var last *session
	for _, p := range predecessors {
		q.await(p.ended)
	}
	if q.lock == nil && len(q.sub.members()) > 1 {
		_ = instance.Sleep(q.owning, takeoverDelay) // the loop below notices an end
	}
	for q.owning.Err() == nil {
		offset, ok := q.acquire()
		if !ok {
			break
		}
		last = newSession(q, offset)
		q.releaseErr = q.serve(last)
		if q.ordered {
			q.await(last.idle)
		}
	}
	busy := q.ordered && last != nil && !isClosed(last.idle)
	if q.lock != nil && !busy {
		// While a call runs on, letting the lock lapse keeps others away the longest.
		q.lock.release()
	}
	close(q.released)
	if busy {
		select {
		case <-last.idle:
		case <-q.stopped:
		}
	}
}

func (q *ownedQueue) await(done <-chan struct{}) {
	select {
	case <-done:
	case <-q.owning.Done():
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// acquire gets the lock and the position, or reports that the queue was given up first.
func (q *ownedQueue) acquire() (offset int64, ok bool) {
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		var err error
		if q.lock != nil {
			err = q.lock.acquire(q.owning)
		}
		if err == nil {
			offset, err = q.findPosition()
		}
		if q.owning.Err() != nil {
			return 0, false
		}
		if err == nil {
			return offset, true
		}
		state := stateOf(err)
		if errors.Is(err, errLockedByOther) {
			state = StateLockNotHeld
		}
		q.mu.Lock()
		changed := q.waiting.set(state, err)
		q.mu.Unlock()
		if changed && state != StateLockNotHeld {
			q.emit(rocketmq.Event{Kind: EventPullFailed, Queue: q.queue, Err: err, Detail: "cannot begin to read the queue; trying again"})
		}
		q.sub.pause(q.owning, backoff)
	}
}

func (q *ownedQueue) findPosition() (int64, error) {
	if target := q.takeTarget(); target != noOffset {
		q.commit(target)
		return target, nil
	}
	start, err := q.findStart(q.owning, q.queue, q.sub.appearedLater(q.queue))
	if err != nil {
		return 0, err
	}
	if !start.unsaved {
		q.committed.Store(start.offset)
	}
	// After a lost lock, this member may know of progress that it could not commit.
	return max(start.offset, q.reached), nil
}

// serve runs s, committing as it goes, and winds it up.
func (q *ownedQueue) serve(s *session) error {
	q.mu.Lock()
	q.session, q.waiting = s, trouble{}
	if q.target != noOffset {
		s.end(errOffsetMoved)
	}
	q.mu.Unlock()
	q.positioned.Store(true)
	q.changed.raise()

	var helpers sync.WaitGroup
	helpers.Go(s.pullLoop)
	holding, stopHolding := context.WithCancel(context.Background())
	if q.lock != nil {
		helpers.Go(func() { q.lock.hold(holding, s.lose) })
	}
	tick := time.NewTicker(q.commitInterval)
	defer tick.Stop()
	for s.active.Err() == nil {
		select {
		case <-tick.C:
			q.commit(s.offset())
		case <-s.active.Done():
		}
	}
	err := q.windUp(s)
	stopHolding()
	helpers.Wait()
	return err
}

// windUp waits for the session's handlers as long as its end allows, and makes the last commit.
func (q *ownedQueue) windUp(s *session) error {
	cause := context.Cause(s.active)
	hurried := !q.ordered && errors.Is(cause, ErrQueueLost)
	var drainErr error
	switch {
	case errors.Is(cause, errOffsetMoved):
		s.drain(0, cause)
	case hurried:
		s.drain(revokeGrace, cause)
	case !s.drain(q.drainTimeout, ErrDrainTimeout):
		drainErr = fmt.Errorf("%v: %w", q.queue, ErrDrainTimeout)
		if !s.lockLost.Load() {
			waitFor(s.idle, cancelGrace)
		}
	}
	q.reached = s.offset()
	if q.owning.Err() == nil {
		return nil // the next session commits
	}
	if target := q.takeTarget(); target != noOffset {
		q.reached = target
	} else if hurried && q.overtaken() {
		return nil
	}
	if s.lockLost.Load() {
		if q.reached == q.committed.Load() {
			return drainErr
		}
		return errors.Join(drainErr, fmt.Errorf("consumer: offset %d of %v was not committed: %w", q.reached, q.queue, errLockLost))
	}
	return errors.Join(drainErr, q.save(q.reached))
}

// overtaken reports whether the queue's next owner has already committed as much as this one could.
func (q *ownedQueue) overtaken() bool {
	if q.reached == q.committed.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), q.in.RequestTimeout())
	defer cancel()
	stored, found, err := q.offsetStore.Load(ctx, q.group, q.queue)
	return err == nil && found && stored >= q.reached
}

// commit saves an offset whose failure the next commit makes good.
func (q *ownedQueue) commit(offset int64) {
	if q.lock == nil || q.lock.valid() {
		_ = q.save(offset) // reported as an event
	}
}

func (q *ownedQueue) save(offset int64) error {
	if again := q.recommit.Swap(false); !again && !q.commitFailing && offset == q.committed.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), q.in.RequestTimeout())
	defer cancel()
	err := q.offsetStore.Save(ctx, q.group, map[rocketmq.Queue]int64{q.queue: offset})
	wasFailing := q.commitFailing
	if q.commitFailing = err != nil; err == nil {
		q.committed.Store(offset)
		return nil
	}
	if !wasFailing {
		q.emit(rocketmq.Event{Kind: EventCommitFailed, Queue: q.queue, Offset: offset, Err: err, Detail: "cannot store the offset; a successor would repeat messages"})
	}
	return fmt.Errorf("consumer: a successor will repeat messages of %v: %w", q.queue, err)
}

// moveTo drops what is buffered and goes on from offset.
func (q *ownedQueue) moveTo(offset int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.target = offset
	if q.session != nil {
		q.session.end(errOffsetMoved)
	}
}

func (q *ownedQueue) takeTarget() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	target := q.target
	q.target = noOffset
	return target
}

func (q *ownedQueue) currentSession() *session {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.session
}

func (q *ownedQueue) status(busy map[position]WorkerStatus) QueueStatus {
	q.mu.Lock()
	s, waiting := q.session, q.waiting
	q.mu.Unlock()
	status := QueueStatus{Queue: q.queue, Offset: noOffset, Committed: q.committed.Load(), Expired: q.expired.Load()}
	if q.lock != nil {
		status.Locked, status.lastLock = q.lock.valid(), q.lock.renewed.Load()
	}
	if s != nil {
		s.describe(&status, busy)
	}
	if waiting.state != "" {
		status.State, status.Err, status.Since = waiting.state, waiting.err, waiting.since
	}
	return status
}

// waitFor reports whether done was closed in time.
func waitFor(done <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return isClosed(done)
	}
}
