package cursor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// maxRenewalInterval is far below any lock's lifetime, because a broker that
// restarts forgets its locks and a renewal is what takes them back.
const maxRenewalInterval = 3 * time.Second

var errLockedByOther = errors.New("another member holds the queue's lock; that of a member that died lapses within the lock lifetime")

// queueLock is the master's lock on an ordered queue. It is trusted for half
// its lifetime, counted from before the request that last got it.
type queueLock struct {
	remote   transport.Lock
	lifetime time.Duration
	renewed  atomic.Time
	held     atomic.Bool // as far as the last answer said
	renewNow syncx.Signal
}

func newQueueLock(remote transport.Lock, lifetime time.Duration) *queueLock {
	return &queueLock{remote: remote, lifetime: lifetime, renewNow: syncx.NewSignal()}
}

func (l *queueLock) remaining() time.Duration {
	if !l.held.Load() {
		return 0
	}
	return l.lifetime/2 - time.Since(l.renewed.Load())
}

func (l *queueLock) valid() bool { return l.remaining() > 0 }

// acquire takes or renews the lock.
func (l *queueLock) acquire(ctx context.Context) error {
	asked := time.Now()
	granted, err := l.remote.Acquire(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("lock the queue: %w", err)
	case !granted:
		l.held.Store(false)
		return errLockedByOther
	}
	l.renewed.Store(asked)
	l.held.Store(true)
	return nil
}

// hold renews the lock until ctx ends, or calls lost as soon as it cannot be trusted.
func (l *queueLock) hold(ctx context.Context, lost func(error)) {
	interval := min(l.lifetime/8, maxRenewalInterval)
	for wait := interval; ; {
		l.renewNow.Wait(ctx, wait)
		var failure error
		// A lock that lapsed may have had another owner since, even if it can be had again.
		if remaining := l.remaining(); remaining > 0 && ctx.Err() == nil {
			attempt, cancel := context.WithTimeout(ctx, remaining)
			failure = l.acquire(attempt)
			cancel()
		}
		switch wait = interval; {
		case ctx.Err() != nil:
			return
		case !l.valid():
			lost(failure)
			return
		case failure != nil:
			wait = min(interval, retry.Pause, l.remaining())
		}
	}
}

// release reports whether the broker is known not to hold the lock for this member.
func (l *queueLock) release() bool {
	l.held.Store(false)
	return l.remote.Release(context.Background()) == nil
}

// MayStart reports whether the queue's lock, if it needs one, can be trusted.
// The lock's own timer may not have fired yet in a process that was suspended.
func (q *Queue) MayStart() bool {
	if q.lock == nil || q.lock.valid() {
		return true
	}
	q.loseLock(nil)
	return false
}

func (q *Queue) loseLock(why error) {
	q.mu.Lock()
	q.endSession(ErrLockLost)
	news := q.condition.Set(status.LockNotHeld, ErrLockLost)
	q.mu.Unlock()
	if !news {
		return
	}
	q.sink.Abort(ErrLockLost)
	q.member.NoteOutage()
	q.member.Events.Warn(rocketmq.Event{Kind: status.EventLockLost, Queue: q.Name, Err: why, Detail: "the queue's lock was not renewed in time; its handler is cancelled"})
}

// unlockLater spares the next owner the wait for the lock to lapse.
func (q *Queue) unlockLater() {
	for lapse := time.Now().Add(q.lock.lifetime); time.Now().Before(lapse); {
		select {
		case <-time.After(retry.LastPause):
		case <-q.superseded:
			return
		case <-q.member.Life.Done():
			return
		}
		if q.lock.release() {
			return
		}
	}
}
