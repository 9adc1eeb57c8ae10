package producer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

// topicKey is a sharding key within its topic. An asynchronous send without one gets a slot's number
// instead, so that it too can share a request with those that wait beside it.
type topicKey struct {
	topic, key string
	slot       uint32
}

func (k topicKey) isEmpty() bool { return k.key == "" && k.slot == 0 }

func (s *outgoing) topicKey() topicKey { return topicKey{s.topic.name, s.Message.ShardingKey, s.slot} }

// keyQueues lets one request per sharding key be in flight, first come first served.
// Brokers work on a connection's requests in parallel, so two in flight could swap. An empty key is always free.
type keyQueues struct {
	mu sync.Mutex
	// waiting has an entry for each key that is in flight, with the sends that are next.
	waiting map[topicKey][]*keyWaiter
}

// keyWaiter is a send that waits for its key.
type keyWaiter struct {
	async *outgoing // nil for a synchronous send
	// ready is closed when the key is the waiter's or, with ended set, when the send is over and err is its outcome.
	ready chan struct{}
	ended bool
	err   error
	room  int // for the batch that it may lead
}

func (w *keyWaiter) end(err error) {
	w.ended, w.err = true, err
	close(w.ready)
}

// keyTurn is what an asynchronous send did while it held its key.
type keyTurn struct {
	// carried is how many of the next waiters went in its batch, and have their outcomes.
	carried int
	// failure, if set, ends the other asynchronous waiters.
	failure error
	// room is how large the key's next batch may be.
	room int
}

// join returns nil if the key is now the caller's, or else its place in the key's queue.
func (q *keyQueues) join(key topicKey, async *outgoing) *keyWaiter {
	if key.isEmpty() {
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
	waiter := q.join(key, nil)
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
		q.release(key, keyTurn{})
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

// nextAsync returns the asynchronous sends that are next, as far as their sizes fit in room.
// They never give up, so they stay next until the caller, who holds the key, releases it.
func (q *keyQueues) nextAsync(key topicKey, room int) (next []*outgoing) {
	if room <= 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, waiter := range q.waiting[key] {
		if waiter.async == nil || waiter.async.Size > room {
			break
		}
		next, room = append(next, waiter.async), room-waiter.async.Size
	}
	return next
}

// release ends the waiters that the turn has settled, and passes the key to the next.
func (q *keyQueues) release(key topicKey, turn keyTurn) {
	if key.isEmpty() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	waiters := q.waiting[key]
	for _, waiter := range waiters[:turn.carried] {
		waiter.end(waiter.async.err)
	}
	waiters = waiters[turn.carried:]
	if turn.failure != nil {
		waiters = slices.DeleteFunc(waiters, func(waiter *keyWaiter) bool {
			if waiter.async != nil {
				waiter.end(turn.failure)
			}
			return waiter.ended
		})
	}
	if len(waiters) == 0 {
		delete(q.waiting, key)
		return
	}
	waiters[0].room = turn.room
	close(waiters[0].ready)
	q.waiting[key] = waiters[1:]
}
