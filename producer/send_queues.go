package producer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

// The limits of a topic's asynchronous sends without a key.
const (
	// promptRequests may be in flight before a message waits for others to share its request.
	promptRequests = 64
	// keylessBatch is small, since a batch goes to one queue and a burst must still spread over the consumers.
	keylessBatch = 32
	// leastRoom is how many bytes may be in flight, however slow the link seems.
	leastRoom = 256 << 10
)

// topicKey is a sharding key within its topic. The empty key stands for the asynchronous sends that can go anywhere.
type topicKey struct{ topic, key string }

func (s *outgoing) topicKey() topicKey { return topicKey{s.topic.name, s.Message.ShardingKey} }

// sendQueues decides when a send has its turn, and which asynchronous ones share it.
// A sharding key has one request in flight: brokers work on a connection's requests in parallel, so two could swap.
type sendQueues struct {
	// send is called on a goroutine of its own. It makes the request, and then calls end.
	send func(sendTurn)

	mu     sync.Mutex
	queues map[topicKey]sendQueue // those with a request in flight
}

type sendQueue struct {
	waiting         []waiter
	requests, bytes int // in flight
	room            int // how many bytes may be
}

// waiter has one of its fields set.
type waiter struct {
	async *outgoing
	ready chan struct{} // closed when a synchronous send has the key
}

// sendTurn is one request in flight. That of a synchronous send has only its key.
type sendTurn struct {
	key      topicKey
	messages []*outgoing
	bytes    int
	ahead    int // the bytes that were in flight before it
}

// turnOutcome is what a turn leaves to its queue.
type turnOutcome struct {
	unsent []*outgoing // they are next again
	failed bool        // the key's asynchronous sends must not go on
	room   int
}

// add queues an asynchronous send.
func (s *sendQueues) add(message *outgoing) {
	key := message.topicKey()
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[key]
	q.waiting = append(q.waiting, waiter{async: message})
	s.advance(key, q)
}

// advance starts the turns that are due, and stores q. It needs the lock.
func (s *sendQueues) advance(key topicKey, q sendQueue) {
	for len(q.waiting) > 0 && (key.key == "" || q.requests == 0) {
		n := 1
		if ready := q.waiting[0].ready; ready != nil {
			close(ready)
		} else if n = q.due(key); n > 0 {
			turn := sendTurn{key: key, messages: make([]*outgoing, n), ahead: q.bytes}
			for i, w := range q.waiting[:n] {
				turn.messages[i], turn.bytes = w.async, turn.bytes+w.async.Size
			}
			q.bytes += turn.bytes
			go s.send(turn)
		} else {
			break
		}
		clear(q.waiting[:n])
		q.waiting, q.requests = q.waiting[n:], q.requests+1
	}
	if q.requests == 0 {
		delete(s.queues, key)
	} else {
		s.queues[key] = q
	}
}

// due returns how many of the next messages should go now, in one request.
func (q *sendQueue) due(key topicKey) int {
	next, room := q.waiting, q.room
	if key.key == "" {
		next, room = next[:min(len(next), keylessBatch)], max(room, leastRoom)-q.bytes
	}
	first := next[0].async
	n, size, limit := 1, first.Size, int(first.topic.batchLimit.Load())
	for ; n < len(next) && first.batchable && next[n].async != nil && next[n].async.batchable; n++ {
		if size += next[n].async.Size; size > min(room, limit) {
			break
		}
	}
	if full := n == keylessBatch || size > limit; q.requests < promptRequests || full && size <= room {
		return n
	}
	return 0
}

// acquire waits for a synchronous send's key. After a nil return the caller must release it. The empty key is always free.
func (s *sendQueues) acquire(ctx context.Context, key topicKey, deadline time.Time) error {
	ready := s.join(key)
	if ready == nil {
		return nil
	}
	err := instance.ErrTimeout
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(time.Until(deadline)):
	}
	if !s.giveUp(key, ready) {
		s.release(key)
	}
	return fmt.Errorf("rocketmq: wait for earlier sends with the sharding key %.60q: %w", key.key, err)
}

// join returns nil if the key is now the caller's, or else a channel that is closed when it is.
func (s *sendQueues) join(key topicKey) (ready chan struct{}) {
	if key.key == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q, taken := s.queues[key]
	if taken {
		ready = make(chan struct{})
		q.waiting = append(q.waiting, waiter{ready: ready})
	}
	q.requests = 1
	s.queues[key] = q
	return ready
}

// giveUp leaves the key's queue. It returns false if the key has become the waiter's meanwhile.
func (s *sendQueues) giveUp(key topicKey, ready chan struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[key]
	at := slices.Index(q.waiting, waiter{ready: ready})
	if at >= 0 {
		q.waiting = slices.Delete(q.waiting, at, at+1)
		s.queues[key] = q
	}
	return at >= 0
}

// release ends a synchronous send's turn.
func (s *sendQueues) release(key topicKey) {
	if key.key != "" {
		s.end(sendTurn{key: key}, turnOutcome{})
	}
}

// end passes a turn on. After a failure it returns the asynchronous sends that it has taken out of the queue.
func (s *sendQueues) end(turn sendTurn, outcome turnOutcome) (stopped []*outgoing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[turn.key]
	q.requests, q.bytes, q.room = q.requests-1, q.bytes-turn.bytes, outcome.room
	again := make([]waiter, len(outcome.unsent))
	for i, message := range outcome.unsent {
		again[i].async = message
	}
	q.waiting = slices.Insert(q.waiting, 0, again...)
	if outcome.failed {
		q.waiting = slices.DeleteFunc(q.waiting, func(w waiter) bool {
			if w.async != nil {
				stopped = append(stopped, w.async)
			}
			return w.async != nil
		})
	}
	s.advance(turn.key, q)
	return stopped
}
