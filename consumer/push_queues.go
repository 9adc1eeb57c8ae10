package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// The life of a push consumer's queue, top down:
//
//	member      works out the share                 member.go, rebalance.go
//	ownedQueues starts and releases queues          this file
//	ownedQueue  locks, positions and commits one    push_queue.go, push_lock.go, push_commit.go
//	session     reads it from one position on       push_session.go, push_pull.go, push_retry.go
//
// Locks are taken in the order ownedQueues, ownedQueue, session, and then
// member, subscription or the pool. None is held during I/O or a callback.

// ownedQueues is the set of queues that a push consumer holds. It is its member's delegate.
type ownedQueues struct {
	*runner
	member   *member
	handlers context.Context // the parent of every handler's context
	count    atomic.Int64    // of queues, which share the buffer

	mu     sync.Mutex
	wanted map[rocketmq.Queue]*ownedQueue
	live   map[*ownedQueue]struct{} // wanted, or still being released
	shares map[*subscription]*topicShare
}

type topicShare struct {
	queues    []rocketmq.Queue
	announced bool
}

func newOwnedQueues(r *runner) *ownedQueues {
	return &ownedQueues{
		runner: r,
		wanted: map[rocketmq.Queue]*ownedQueue{}, live: map[*ownedQueue]struct{}{}, shares: map[*subscription]*topicShare{},
	}
}

func (o *ownedQueues) assign(_ context.Context, sub *subscription, queues []rocketmq.Queue) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if known := o.shares[sub]; sub.removed.Load() || known != nil && slices.Equal(known.queues, queues) {
		return
	}
	o.shares[sub] = &topicShare{queues: queues}
	holders := make(map[rocketmq.Queue][]*ownedQueue, len(queues))
	for _, queue := range queues {
		holders[queue] = nil
	}
	for q := range o.live {
		if others, assigned := holders[q.queue]; assigned {
			holders[q.queue] = append(others, q)
		} else if q.sub == sub && o.wanted[q.queue] == q {
			o.release(q, ErrQueueLost)
		}
	}
	for _, queue := range queues {
		if q := o.wanted[queue]; q == nil || q.sub != sub {
			o.adopt(sub, queue, holders[queue])
		}
	}
	o.announce(sub)
}

func (o *ownedQueues) adopt(sub *subscription, queue rocketmq.Queue, predecessors []*ownedQueue) {
	for _, q := range predecessors {
		o.release(q, rocketmq.ErrClosed)
	}
	q := newOwnedQueue(o, sub, queue)
	o.wanted[queue], o.live[q] = q, struct{}{}
	o.count.Store(int64(len(o.wanted)))
	go o.owner.Do("PullMessageService", func() {
		q.own(predecessors)
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.live, q)
	})
}

// release gives q up in the background. ErrClosed drains it; ErrQueueLost hurries, as another member is waiting.
func (o *ownedQueues) release(q *ownedQueue, why error) {
	if o.wanted[q.queue] == q {
		delete(o.wanted, q.queue)
		o.count.Store(int64(len(o.wanted)))
	}
	q.giveUp(why)
}

// releaseWhere drains the matching queues, all at once, and waits for them.
func (o *ownedQueues) releaseWhere(ctx context.Context, match func(*ownedQueue) bool) error {
	o.mu.Lock()
	var leaving []*ownedQueue
	for q := range o.live {
		if match(q) && !isClosed(q.released) {
			o.release(q, rocketmq.ErrClosed)
			leaving = append(leaving, q)
		}
	}
	o.mu.Unlock()
	slices.SortFunc(leaving, func(a, b *ownedQueue) int { return a.queue.Compare(b.queue) })
	var errs []error
	for _, q := range leaving {
		select {
		case <-q.released:
			errs = append(errs, q.releaseErr)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errors.Join(errs...)
}

func (o *ownedQueues) releaseAll() error {
	return o.releaseWhere(context.Background(), func(*ownedQueue) bool { return true })
}

func (o *ownedQueues) remove(ctx context.Context, sub *subscription) error {
	o.mu.Lock()
	delete(o.shares, sub)
	o.mu.Unlock()
	o.dispatch() // also waits out any worker that is just taking a retried message of sub
	deadline := time.Now().Add(o.drainTimeout)
	err := o.releaseWhere(ctx, func(q *ownedQueue) bool { return q.sub == sub })
	for err == nil && sub.retriesRunning.Load() > 0 {
		if time.Now().After(deadline) {
			return ErrDrainTimeout
		}
		err = syncx.Sleep(ctx, 5*time.Millisecond)
	}
	return err
}

func (o *ownedQueues) all() []*ownedQueue {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.live))
}

// dispatch has every queue look at its waiting messages again.
func (o *ownedQueues) dispatch() {
	for _, q := range o.all() {
		if s := q.currentSession(); s != nil {
			s.dispatch()
		}
	}
}

func (o *ownedQueues) queueStatuses() []QueueStatus {
	busy := map[position]WorkerStatus{}
	for _, w := range o.workerStatuses() {
		if w.Messages > 0 {
			busy[position{w.Queue, w.Offset}] = w
		}
	}
	byQueue := map[rocketmq.Queue]QueueStatus{}
	for _, q := range o.all() {
		if isClosed(q.released) {
			continue
		}
		// While a queue waits for its own release, the release is what explains it.
		if known, ok := byQueue[q.queue]; !ok || known.State != StateReleasing {
			byQueue[q.queue] = q.status(busy)
		}
	}
	return slices.Collect(maps.Values(byQueue))
}

type position struct {
	queue  rocketmq.Queue
	offset int64
}

func (o *ownedQueues) resetOffset(queue rocketmq.Queue, offset int64) {
	o.mu.Lock()
	q := o.wanted[queue]
	o.mu.Unlock()
	if q != nil {
		from := q.status(nil).Offset
		q.moveTo(offset)
		o.reportMove(queue, from, fetch.Result{Status: fetch.Reset, Next: offset})
	}
}

func (o *ownedQueues) notePositioned(q *ownedQueue) {
	o.mu.Lock()
	defer o.mu.Unlock()
	q.positioned = true
	o.announce(q.sub)
}

// announce has the assignment hook called once all queues of the share have their position. It needs the lock.
func (o *ownedQueues) announce(sub *subscription) {
	pending := func(queue rocketmq.Queue) bool { return o.wanted[queue] == nil || !o.wanted[queue].positioned }
	if share := o.shares[sub]; share != nil && !share.announced && !slices.ContainsFunc(share.queues, pending) {
		share.announced = true
		o.member.assignments.post(sub, share.queues)
	}
}

func (o *ownedQueues) ready() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !slices.ContainsFunc(o.member.subscriptions(), func(sub *subscription) bool {
		return !sub.retry && (o.shares[sub] == nil || !o.shares[sub].announced)
	})
}
