package producer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

// topicKey is a sharding key within its topic.
type topicKey struct{ topic, key string }

func (s *outgoing) topicKey() topicKey { return topicKey{s.topic.name, s.Message.ShardingKey} }

// keyQueues lets one send per sharding key be in flight, first come first served.
// Brokers work on a connection's requests in parallel, so two in flight could swap. An empty key is always free.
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
	if key.key == "" {
		return nil
	}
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
	err := instance.ErrTimeout
	select {
	case <-waiter.ready:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(time.Until(deadline)):
	}
	if !q.giveUp(key, waiter) {
		q.release(key, nil)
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

// release passes the key to the next waiter. If failure is not nil, it first fails the key's asynchronous waiters with it.
func (q *keyQueues) release(key topicKey, failure error) {
	if key.key == "" {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	waiters := q.waiting[key]
	if failure != nil {
		waiters = slices.DeleteFunc(waiters, func(waiter *keyWaiter) bool {
			if waiter.async {
				waiter.err = failure
				close(waiter.ready)
			}
			return waiter.async
		})
	}
	if len(waiters) == 0 {
		delete(q.waiting, key)
		return
	}
	close(waiters[0].ready)
	q.waiting[key] = waiters[1:]
}
