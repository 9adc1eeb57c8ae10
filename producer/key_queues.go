package producer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// topicKey is a sharding key within its topic.
type topicKey struct{ topic, key string }

func (s *outgoing) topicKey() topicKey { return topicKey{s.topic.name, s.key} }

// keyQueues lets one send per sharding key be in flight, first come first served.
// Brokers work on a connection's requests in parallel, so two in flight could swap.
type keyQueues struct {
	mu sync.Mutex
	// waiting has an entry for each key that is in flight, with the sends that are next.
	waiting map[topicKey][]*keyWaiter
}

// keyWaiter is a send that waits for its key.
type keyWaiter struct {
	async bool
	// ready is closed when the key is the waiter's or, with err set, when it must not be sent.
	ready chan struct{}
	err   error
}

// join returns nil if the key is now the caller's, or else its place in the key's queue.
func (q *keyQueues) join(key topicKey, async bool) *keyWaiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.waiting = make(map[topicKey][]*keyWaiter)
	}
	waiters, taken := q.waiting[key]
	if !taken {
		q.waiting[key] = nil
		return nil
	}
	waiter := &keyWaiter{async: async, ready: make(chan struct{})}
	q.waiting[key] = append(waiters, waiter)
	return waiter
}

// acquire waits for the key. After a nil return the caller must release it.
func (q *keyQueues) acquire(ctx context.Context, key topicKey, deadline time.Time) error {
	waiter := q.join(key, false)
	if waiter == nil {
		return nil
	}
	err := remoting.ErrTimeout
	select {
	case <-waiter.ready:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(time.Until(deadline)):
	}
	if !q.giveUp(key, waiter) {
		q.release(key)
	}
	return fmt.Errorf("rocketmq: wait for earlier sends with the sharding key %.60q: %w", key.key, err)
}

// giveUp leaves the key's queue. It returns false if the key has become the waiter's meanwhile.
func (q *keyQueues) giveUp(key topicKey, waiter *keyWaiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.Index(q.waiting[key], waiter)
	if at >= 0 {
		q.waiting[key] = slices.Delete(q.waiting[key], at, at+1)
	}
	return at >= 0
}

// release passes the key to the next waiter.
func (q *keyQueues) release(key topicKey) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.passOn(key, q.waiting[key])
}

// releaseFailing is release, but first it fails the key's asynchronous waiters with err.
func (q *keyQueues) releaseFailing(key topicKey, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var left []*keyWaiter
	for _, waiter := range q.waiting[key] {
		if waiter.async {
			waiter.err = err
			close(waiter.ready)
		} else {
			left = append(left, waiter)
		}
	}
	q.passOn(key, left)
}

// passOn needs q.mu.
func (q *keyQueues) passOn(key topicKey, waiters []*keyWaiter) {
	if len(waiters) == 0 {
		delete(q.waiting, key)
		return
	}
	close(waiters[0].ready)
	q.waiting[key] = waiters[1:]
}
