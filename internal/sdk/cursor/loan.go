package cursor

import (
	"context"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// With many queues, one message can be larger than a queue's share of the buffer. Such a queue borrows room for one
// reply from what all of them have together, so that they take turns and memory does not grow with their number.

// share is the queue's part of the buffer, in bytes.
func (q *Queue) share() int { return q.set.config.BufferBytes / int(max(q.set.count.Load(), 1)) }

// loanSize is what to borrow for so many bytes. A message that is larger than the whole buffer takes all of it.
func (q *Queue) loanSize(bytes int) int64 { return int64(min(bytes, q.set.config.BufferBytes)) }

// hasRoomFor borrows for a reply that is larger than was expected, if it can without waiting.
func (q *Queue) hasRoomFor(got transport.Pulled) bool {
	bytes := 0
	for i := range got.Deliveries {
		bytes += len(got.Deliveries[i].Body)
	}
	if bytes <= q.share() {
		return true
	}
	paused := q.isPaused()
	q.mu.Lock()
	defer q.mu.Unlock()
	p := &q.pulls
	switch {
	case p.repay != nil:
	case !paused && q.set.loans.TryAcquire(q.loanSize(bytes)):
		q.noteLoan(bytes)
	default:
		p.meanSize, p.refused, p.maxOffset = bytes/len(got.Deliveries), bytes, max(got.Max, got.Next)
	}
	return p.repay != nil
}

// awaitLoan waits for room for the next message, if that is known to be there and likely to need it.
// The queues of a broker that does not answer borrow nothing, since each would hold the others up until its pull timed out.
func (q *Queue) awaitLoan(session context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := &q.pulls
	bytes := max(p.meanSize, p.refused)
	if bytes <= q.share() || p.repay != nil || p.maxOffset <= q.window.end || q.condition.State == status.BrokerUnreachable {
		return nil
	}
	p.starved = true
	q.mu.Unlock()
	err := q.borrow(session, q.loanSize(bytes))
	q.mu.Lock()
	if p.starved, p.refused = false, 0; err == nil {
		q.noteLoan(bytes)
	}
	return err
}

// borrow takes nothing while the queue is paused. Each paused queue would hold the others up until its loan lapsed.
func (q *Queue) borrow(session context.Context, size int64) error {
	for {
		for q.isPaused() {
			if err := syncx.Sleep(session, retry.Pause); err != nil {
				return err
			}
		}
		if err := q.set.loans.Acquire(session, size); err != nil || !q.isPaused() {
			return err
		}
		q.set.loans.Release(size)
	}
}

// isPaused must be called without the lock.
func (q *Queue) isPaused() bool {
	s := status.Queue{Queue: q.Name, Condition: status.Condition{State: status.Running}}
	q.sink.Describe(&s)
	return s.State == status.Paused
}

// noteLoan needs the lock. A loan lapses, or queues that are stuck, or were paused since, could stop all others.
func (q *Queue) noteLoan(bytes int) {
	release := sync.OnceFunc(func() { q.set.loans.Release(q.loanSize(bytes)) })
	lapse := time.AfterFunc(q.member.Config.StallThreshold/2, release)
	q.pulls.repay = func() {
		lapse.Stop()
		release()
	}
}

// endSpareLoan needs the lock.
func (q *Queue) endSpareLoan() {
	if q.pulls.repay != nil && q.window.bytes <= q.share() {
		q.endLoan()
	}
}

// endLoan needs the lock.
func (q *Queue) endLoan() {
	if q.pulls.repay != nil {
		q.pulls.repay()
		q.pulls.repay = nil
	}
}
