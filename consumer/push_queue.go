package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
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

// ownedQueue is one queue from its assignment to its release.
type ownedQueue struct {
	*ownedQueues
	sub        *subscription
	queue      rocketmq.Queue
	owning     context.Context // ends when the queue is to be given up
	giveUp     context.CancelCauseFunc
	lock       *queueLock // nil unless the queue needs one
	positioned bool       // guarded by ownedQueues.mu
	expired    atomic.Int64
	commits    *committer
	recommit   syncx.Signal // the broker may have forgotten the offset, or have a newer one

	released   chan struct{}
	releaseErr error
	ended      chan struct{} // closed once an ordered queue's last call and unlock are over too
	superseded syncx.Signal  // the member has the queue again, and needs its lock
	reached    int64         // where the last session ended; only own uses it
	trail      fetch.Trail   // only the current session's pullLoop uses it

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
		commits: newCommitter(o.core, queue), recommit: syncx.NewSignal(), superseded: syncx.NewSignal(),
	}
	q.owning, q.giveUp = context.WithCancelCause(context.Background())
	q.waiting.set(StateStarting, nil)
	if o.ordered && !o.broadcast {
		q.lock = &queueLock{core: o.core, queue: queue, renewNow: syncx.NewSignal()}
	}
	return q
}

// own reads the queue, one session after another, until it is given up.
func (q *ownedQueue) own(predecessors []*ownedQueue) {
	defer close(q.ended)
	var last *session
	for _, p := range predecessors {
		p.superseded.Raise()
		q.await(p.ended)
	}
	if q.lock == nil && len(q.sub.members()) > 1 {
		_ = syncx.Sleep(q.owning, takeoverDelay) // the loop below notices an end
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
	if target := q.takeTarget(); target != noOffset {
		q.releaseErr = q.commits.set(target)
	}
	idle := !q.ordered || last == nil || isClosed(last.idle)
	unlocked := q.lock == nil || idle && q.lock.release()
	close(q.released)
	if !idle {
		// The lock stays while the call runs on, and lapses if that takes too long.
		select {
		case <-last.idle:
		case <-q.life.done:
			return
		}
	}
	if !unlocked {
		q.unlockLater()
	}
}

// unlockLater spares the next owner the wait for the lock to lapse.
func (q *ownedQueue) unlockLater() {
	for lapse := time.Now().Add(q.lockLifetime); time.Now().Before(lapse); {
		select {
		case <-time.After(lastBackoff):
		case <-q.superseded:
			return
		case <-q.life.done:
			return
		}
		if q.lock.release() {
			return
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
		_ = q.commits.set(target) // an event reports a failure, and the next commit makes it good
		return target, nil
	}
	start, err := q.findStart(q.owning, q.sub, q.queue)
	if err != nil {
		return 0, err
	}
	if start.Stored {
		q.commits.found(start.Offset)
	}
	// After a lost lock, this member may know of progress that it could not commit.
	return max(start.Offset, q.reached), nil
}

// serve runs s, committing as it goes, and winds it up.
func (q *ownedQueue) serve(s *session) error {
	q.mu.Lock()
	q.session, q.waiting = s, trouble{}
	if q.target != noOffset {
		s.end(errOffsetMoved)
	}
	q.mu.Unlock()
	q.notePositioned(q)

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
			q.commit(s)
		case <-q.recommit:
			q.commits.unsure = true
			q.commit(s)
		case <-s.active.Done():
		}
	}
	err := q.windUp(s)
	stopHolding()
	helpers.Wait()
	return err
}

// commit stores the session's offset, or skips what another member has done meanwhile.
func (q *ownedQueue) commit(s *session) {
	if q.lock != nil && !q.lock.valid() {
		return
	}
	from := s.offset()
	ahead, _ := q.commits.advance(from) // an event reports a failure
	if ahead > s.pulledUpTo() && s.active.Err() == nil {
		s.end(errOffsetMoved)
		q.inform(overtaken(q.queue, from, ahead))
	}
}

// windUp waits for the session's handlers as long as its end allows, and makes the last commit.
func (q *ownedQueue) windUp(s *session) error {
	var drainErr error
	switch cause := context.Cause(s.active); {
	case errors.Is(cause, errOffsetMoved):
		s.drain(0, cause)
	case errors.Is(cause, ErrQueueLost) && !q.ordered:
		s.drain(revokeGrace, cause)
	case !s.drain(q.drainTimeout, ErrDrainTimeout) && !s.lockLost.Load():
		drainErr = fmt.Errorf("%v: %w", q.queue, ErrDrainTimeout)
		waitFor(s.idle, cancelGrace)
	}
	q.reached = s.offset()
	switch {
	case q.hasTarget():
		return drainErr // own commits the target
	case q.lock == nil || q.lock.valid():
		_, err := q.commits.advance(q.reached)
		return errors.Join(drainErr, err)
	case q.reached != q.commits.stored.Load():
		return fmt.Errorf("consumer: offset %d of %v was not committed: %w", q.reached, q.queue, errLockLost)
	}
	return drainErr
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

func (q *ownedQueue) hasTarget() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.target != noOffset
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
	status := QueueStatus{Queue: q.queue, Offset: noOffset, Committed: q.commits.stored.Load(), Expired: q.expired.Load()}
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
