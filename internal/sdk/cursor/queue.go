package cursor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// The causes with which a session ends, besides rocketmq.ErrClosed.
var (
	// ErrQueueLost is exported by the consumer package.
	ErrQueueLost   = errors.New("consumer: the queue is no longer this member's to handle")
	ErrOffsetMoved = fmt.Errorf("%w: its offset was moved", ErrQueueLost)
	ErrLockLost    = fmt.Errorf("%w: its lock was not renewed", ErrQueueLost)
)

// Queue is one queue from its assignment to its release.
type Queue struct {
	Name rocketmq.Queue
	Sub  *group.Subscription

	set          *Set
	member       *group.Member
	sink         Sink
	follower     transport.Follower
	lock         *queueLock // nil unless the queue needs one
	commits      committer
	positioned   bool          // guarded by the set's lock
	room         syncx.Signal  // tells a starved pull loop to go on
	redeliveries chan struct{} // bounds those in flight

	owning     context.Context // ends when the queue is to be given up
	giveUp     context.CancelCauseFunc
	superseded syncx.Signal  // the member has the queue again, and needs its lock
	released   chan struct{} // closed after the last commit
	releaseErr error
	ended      chan struct{} // closed once a locked queue's last call and unlock are over too

	mu         sync.Mutex
	window     *window // nil until the position is known
	jump       *jump   // nil unless the position was moved after the last session began
	endSession context.CancelCauseFunc
	condition  status.Condition
	pulls      pullState
	progress   progress
}

// jump is a move of the position, which the next session takes instead of the stored offset.
type jump struct {
	sought bool // the application chose it
	// store is the offset to commit even if commits are manual, or status.NoOffset. A broker relies on the member for that.
	store int64
}

func newQueue(s *Set, sub *group.Subscription, name rocketmq.Queue) *Queue {
	q := &Queue{
		Name: name, Sub: sub, set: s, member: s.member, room: syncx.NewSignal(), redeliveries: make(chan struct{}, maxRedeliveries),
		superseded: syncx.NewSignal(), released: make(chan struct{}), ended: make(chan struct{}), endSession: func(error) {},
	}
	q.owning, q.giveUp = context.WithCancelCause(context.Background())
	q.condition.Set(status.Starting, nil)
	q.commits.init()
	var mayBroadcastFor time.Duration
	if s.member.Config.Broadcast {
		mayBroadcastFor = broadcastChecks * s.member.Config.RebalanceInterval
	}
	q.follower = s.member.Transport.Queues().Follow(name, sub.Subscription, mayBroadcastFor)
	if s.config.LockLifetime > 0 {
		q.lock = newQueueLock(s.member.Transport.Queues().NewLock(name), s.config.LockLifetime)
	}
	q.sink = s.config.NewSink(q)
	return q
}

// Leaving reports whether the queue is being given up.
func (q *Queue) Leaving() bool { return q.owning.Err() != nil }

// own reads the queue, one session after another, until it is given up.
func (q *Queue) own(predecessors []*Queue) {
	defer close(q.ended)
	for _, p := range predecessors {
		p.superseded.Raise()
		_ = syncx.Await(q.owning, p.ended) // The loop below notices an end.
	}
	if q.lock == nil && len(q.Sub.Members()) > 1 {
		q.mu.Lock()
		q.condition.Set(status.TakingOver, nil)
		q.mu.Unlock()
		q.member.AwaitTakeover(q.owning, q.Sub, q.Name)
	}
	var busy <-chan struct{}
	for q.acquire() {
		if busy, q.releaseErr = q.serve(); busy != nil && syncx.Await(q.owning, busy) == nil {
			busy = nil
		}
	}
	q.sink.Release()
	q.releaseErr = errors.Join(q.releaseErr, q.lastCommit())
	unlocked := q.lock == nil
	if !unlocked && busy == nil {
		unlocked = q.lock.release()
	}
	close(q.released)
	if busy != nil {
		// The lock stays while the call runs on, and lapses if that takes too long.
		select {
		case <-busy:
		case <-q.member.Life.Done():
			return
		}
	}
	if !unlocked {
		q.unlockLater()
	}
}

// acquire gets the lock and the position, or reports that the queue was given up first.
func (q *Queue) acquire() bool {
	for backoff := (retry.Backoff{}); !q.Leaving(); q.Sub.Pause(q.owning, backoff.Next()) {
		var err error
		if q.lock != nil {
			err = q.lock.acquire(q.owning)
		}
		if err == nil {
			err = q.findPosition()
		}
		if q.Leaving() {
			break
		}
		if q.setFailure(err); err == nil {
			return true
		}
	}
	return false
}

func (q *Queue) findPosition() error {
	q.mu.Lock()
	moved := q.jump != nil
	q.mu.Unlock()
	if moved && q.commits.stored.Load() != status.NoOffset {
		return nil
	}
	position, err := q.Sub.Starter.Find(q.owning, q.Name)
	if err == nil && !position.Stored {
		// A successor must not start later. No other member depends on a broadcast's store, and the next commit reports its failure.
		err = q.member.Offsets.Save(q.owning, map[rocketmq.Queue]int64{q.Name: position.Offset})
		if position.Stored = err == nil; q.member.Config.Broadcast {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	if position.Stored {
		q.commits.found(position.Offset)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.jump == nil {
		// After a lost lock, this member may know of progress that it could not commit.
		q.window = newWindow(max(position.Offset, q.window.offset()))
	}
	return nil
}

// serve runs one session, and commits as it goes.
func (q *Queue) serve() (busy <-chan struct{}, _ error) {
	session, end := context.WithCancelCause(q.owning)
	q.mu.Lock()
	q.endSession = end
	jumped := q.jump
	q.jump = nil
	q.mu.Unlock()
	_ = q.storeJump(jumped) // An event reports a failure, and the next commit makes it good.
	q.sink.Begin(session)
	q.set.notePositioned(q)

	var keeping sync.WaitGroup
	holding, stopHolding := context.WithCancel(context.Background())
	defer keeping.Wait()
	defer stopHolding()
	if q.lock != nil {
		keeping.Go(func() { q.lock.hold(holding, q.loseLock) })
	}
	stopCommits := q.allowCommits()
	defer stopCommits()
	q.pullLoop(session, jumped != nil && jumped.sought)
	if !q.Leaving() { // Otherwise they go on, since the next owner may not wait for the end of a long drain.
		stopCommits()
	}
	return q.sink.End(context.Cause(session))
}

// restart drops what is buffered and goes on from offset. What the application holds stays unfinished. It needs the lock.
func (q *Queue) restart(offset int64, j *jump) {
	q.endSession(ErrOffsetMoved)
	q.commits.ownStored()
	next := newWindow(offset)
	if q.window != nil {
		next.held = q.window.held
	}
	q.window, q.jump, q.progress.movedAt = next, j, time.Now()
}

// GoTo makes the application's choice the queue's position.
func (q *Queue) GoTo(offset int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.restart(offset, &jump{sought: true, store: status.NoOffset})
}

// move takes a position that the group was given, so whatever precedes it counts as finished.
func (q *Queue) move(offset int64, why status.Move) {
	q.mu.Lock()
	from := q.window.offset()
	q.restart(offset, &jump{store: offset})
	q.window.held = math.MaxInt64
	q.mu.Unlock()
	q.member.Events.Moved(q.Name, from, offset, why)
}

// Offset is the oldest unfinished offset, or status.NoOffset until the position is known.
func (q *Queue) Offset() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.window.offset()
}

// setFailure notes why the queue cannot be read, or with nil that it can. It reports whether that is news.
func (q *Queue) setFailure(err error) (changed bool) {
	state := group.StateOf(err)
	switch {
	case errors.Is(err, errLockedByOther):
		state = status.LockNotHeld
	case errors.Is(err, errUndecodable):
		state = status.Undecodable
	case state == status.BrokerUnreachable:
		q.member.NoteOutage()
	}
	q.mu.Lock()
	changed = q.condition.Set(state, err)
	q.mu.Unlock()
	if changed && err != nil && state != status.LockNotHeld {
		q.member.Events.Warn(rocketmq.Event{Kind: status.EventPullFailed, Queue: q.Name, Err: err, Detail: "cannot read the queue; trying again"})
	}
	return changed
}

// progress notes when the offset was seen to move. Status calls and the
// stall watch take the samples, which spares a clock reading per message.
type progress struct {
	offset    int64
	movedAt   time.Time
	finished  bool // something was, since the last sample
	handledAt time.Time
}

func (q *Queue) status() status.Queue {
	s, starved := q.sample()
	failure := q.commits.failure.Load()
	if s.Err != nil && s.State != status.LockNotHeld {
		s.Failure = s.Err
	} else if failure != nil {
		s.Failure = failure.Err
	}
	q.sink.Describe(&s)
	if q.lock != nil {
		s.Locked, s.LastLock = q.lock.valid(), q.lock.renewed.Load()
	}
	switch {
	case q.Leaving():
		s.State = status.Releasing
	case s.State == status.Paused: // The pause is no wait for a worker.
		q.mu.Lock()
		q.progress.movedAt = time.Now()
		q.mu.Unlock()
	case s.State != status.Running:
	case failure != nil:
		s.Condition = *failure
	case starved:
		s.State = status.FlowControl
	}
	return s
}

func (q *Queue) sample() (s status.Queue, starved bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	w, p, now := q.window, &q.progress, time.Now()
	s = status.Queue{Queue: q.Name, Condition: q.condition, Offset: w.offset(), Committed: q.commits.stored.Load(), Expired: q.pulls.expired}
	if w == nil {
		return s, false
	}
	if s.Offset != p.offset || w.unfinished == 0 {
		p.offset, p.movedAt = s.Offset, now
	}
	if p.finished {
		p.finished, p.handledAt = false, now
	}
	if s.State == status.Running {
		s.Since = p.movedAt
	}
	s.Next, s.MaxOffset, s.Buffered, s.BufferedBytes = w.end, max(q.pulls.maxOffset, w.end), w.unfinished, w.bytes
	s.Lag, s.FromReplica, s.LastPull, s.LastHandled = s.MaxOffset-s.Offset, q.pulls.fromReplica, q.pulls.answeredAt, p.handledAt
	return s, q.pulls.starved
}
