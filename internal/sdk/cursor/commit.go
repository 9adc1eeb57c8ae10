package cursor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// commitTimeout bounds a commit that no caller is waiting for.
const commitTimeout = 10 * time.Second

// committer is what a queue knows of its stored offset.
type committer struct {
	turn       syncx.Lock   // so that an older commit never overtakes a newer one
	stored     atomic.Int64 // as far as is known
	highestOwn atomic.Int64 // a stored offset above this is another member's
	unsure     atomic.Bool  // the store may not hold stored
	due        syncx.Signal // commit without waiting for the interval
	failure    atomic.Pointer[status.Condition]

	// A goroutine makes the automatic commits, and only while the store is behind. The queue's lock guards these.
	allowed context.Context // nil between sessions
	running bool
	loop    sync.WaitGroup
}

func (c *committer) init() {
	c.turn, c.due = syncx.NewLock(), syncx.NewSignal()
	c.stored.Store(status.NoOffset)
	c.highestOwn.Store(status.NoOffset)
}

func (c *committer) found(offset int64) {
	c.stored.Store(offset)
	c.ownStored()
}

// ownStored counts what the store was last seen to hold as this member's, so that a commit may go back from it.
func (c *committer) ownStored() { c.highestOwn.Store(max(c.highestOwn.Load(), c.stored.Load())) }

// doubtCommit notes that the broker may have forgotten the offset, or have a newer one. It needs the lock.
func (q *Queue) doubtCommit() {
	q.commits.unsure.Store(true)
	q.commits.due.Raise()
	q.commitSoon()
}

// allowCommits lets automatic commits be made until stop, which waits for the one under way.
func (q *Queue) allowCommits() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	q.mu.Lock()
	defer q.mu.Unlock()
	q.commits.allowed = ctx
	q.commitSoon()
	return func() {
		cancel()
		q.mu.Lock()
		q.commits.allowed = nil
		q.mu.Unlock()
		q.commits.loop.Wait()
	}
}

// needsCommits needs the lock.
func (q *Queue) needsCommits() bool {
	c := &q.commits
	return c.allowed != nil && q.set.config.CommitInterval > 0 && (c.stored.Load() != q.window.end || c.unsure.Load())
}

// commitSoon must follow whatever may make needsCommits true. It needs the lock.
func (q *Queue) commitSoon() {
	c, allowed := &q.commits, q.commits.allowed
	if c.running || !q.needsCommits() {
		return
	}
	c.running = true
	c.loop.Go(func() {
		for running := true; running; {
			if c.due.Wait(allowed, q.set.config.CommitInterval); allowed.Err() == nil {
				_ = q.commitInBackground(q.Offset) // An event reports a failure.
			}
			q.mu.Lock()
			running = allowed.Err() == nil && q.needsCommits()
			c.running = running
			q.mu.Unlock()
		}
	})
}

func (q *Queue) storeJump(j *jump) error {
	if j == nil || j.store == status.NoOffset {
		return nil
	}
	q.commits.unsure.Store(true)
	return q.commitInBackground(func() int64 { return min(j.store, q.Offset()) })
}

func (q *Queue) lastCommit() error {
	if q.set.config.CommitInterval > 0 {
		return q.commitInBackground(q.Offset)
	}
	q.mu.Lock()
	pending := q.jump
	q.mu.Unlock()
	return q.storeJump(pending)
}

func (q *Queue) commitInBackground(choose func() int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	return q.Commit(ctx, choose)
}

// Commit stores the offset that choose returns when its turn has come, unless another member has got further.
func (q *Queue) Commit(ctx context.Context, choose func() int64) error {
	c := &q.commits
	if err := c.turn.Lock(ctx); err != nil {
		return err
	}
	offset := choose()
	ahead, err := q.store(ctx, offset)
	var failure *status.Condition
	if err != nil {
		c.unsure.Store(true)
		failure = &status.Condition{State: group.StateOf(err), Err: err, Since: time.Now()}
	}
	before := c.failure.Load()
	if before == nil || failure == nil {
		c.failure.Store(failure)
	}
	c.turn.Unlock()
	q.mu.Lock()
	overtaken := ahead != status.NoOffset && !q.Leaving() && q.window != nil && ahead > q.begunUpTo()
	q.commitSoon()
	q.mu.Unlock()

	if err != nil {
		if before == nil {
			q.member.Events.Warn(rocketmq.Event{Kind: status.EventCommitFailed, Queue: q.Name, Offset: offset, Err: err, Detail: "cannot store the offset"})
		}
		return fmt.Errorf("consumer: a successor will repeat messages of %v: %w", q.Name, err)
	}
	if overtaken {
		q.move(ahead, status.MovedByOthers)
	}
	return nil
}

// begunUpTo is the offset from which nothing has been begun. Moving to an earlier one would repeat work. It needs the lock.
func (q *Queue) begunUpTo() int64 {
	if q.set.config.HandsOut {
		return q.window.oldestBuffered()
	}
	return q.window.end
}

// store returns the stored offset if it leaves that in place. Brokers take any offset from anyone, so without
// looking first a member that was cut off, or is late to give a queue up, would rewind the group.
func (q *Queue) store(ctx context.Context, offset int64) (ahead int64, err error) {
	c, offsets := &q.commits, q.member.Offsets
	if offset == status.NoOffset || offset == c.stored.Load() && !c.unsure.Load() {
		return status.NoOffset, nil
	}
	if q.lock != nil && !q.lock.valid() {
		return status.NoOffset, fmt.Errorf("offset %d was not committed: %w", offset, ErrLockLost)
	}
	q.mu.Lock()
	absent := c.unsure.Swap(false) || q.condition.Err != nil
	q.mu.Unlock()
	// An application that moves its own position is overruled only if another member may really have had the queue.
	if q.member.SharesQueues() && (!q.set.config.HandsOut || absent || q.Leaving()) {
		stored, _, err := offsets.Load(ctx, q.Name)
		if err != nil {
			return status.NoOffset, err
		}
		// Up to highestOwn it may be this owner's own commit, from before the queue was moved back.
		if stored > max(offset, c.highestOwn.Load()) {
			c.stored.Store(stored)
			return stored, nil
		}
	}
	c.highestOwn.Store(max(c.highestOwn.Load(), offset))
	if err := offsets.Save(ctx, map[rocketmq.Queue]int64{q.Name: offset}); err != nil {
		return status.NoOffset, err
	}
	c.stored.Store(offset)
	return status.NoOffset, nil
}
