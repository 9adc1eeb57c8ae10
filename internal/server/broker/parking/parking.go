// Package parking holds long polls until their queue has news or their time is up. A parked request costs a timer
// and no goroutine.
package parking

import (
	"sync"
	"time"

	"go.uber.org/atomic"
)

// AnyQueue in a Key waits for every queue of the topic.
const AnyQueue = -1

// Key is what a request waits for.
type Key struct {
	Topic string
	Queue int32
}

// Ticket is one parked request.
type Ticket[Owner comparable] struct {
	owner  Owner
	keys   []Key
	timer  *time.Timer
	resume func()
}

type tickets[Owner comparable] map[*Ticket[Owner]]struct{}

// Lot holds parked requests. Owner identifies a connection. The zero value is ready to use.
type Lot[Owner comparable] struct {
	count atomic.Int64

	mu      sync.Mutex
	byTopic map[string]map[int32]tickets[Owner]
	byOwner map[Owner]tickets[Owner]
	closed  bool
}

// Park holds a request until one of keys is woken, deadline comes or its owner is abandoned, then
// calls resume exactly once. Resume runs on the waker's goroutine and must not block.
// Park returns nil, and never calls resume, if limit requests are parked already or the lot is closed.
//
// News that came before Park is not remembered: look once more afterwards, and call Resume if there is some.
func (l *Lot[Owner]) Park(owner Owner, deadline time.Time, limit int, resume func(), keys ...Key) *Ticket[Owner] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.Len() >= limit {
		return nil
	}
	if l.byTopic == nil {
		l.byTopic = make(map[string]map[int32]tickets[Owner])
		l.byOwner = make(map[Owner]tickets[Owner])
	}
	t := &Ticket[Owner]{owner: owner, keys: keys, resume: resume}
	for _, key := range keys {
		if l.byTopic[key.Topic] == nil {
			l.byTopic[key.Topic] = make(map[int32]tickets[Owner])
		}
		add(l.byTopic[key.Topic], key.Queue, t)
	}
	add(l.byOwner, owner, t)
	l.count.Inc()
	t.timer = time.AfterFunc(time.Until(deadline), func() { l.Resume(t) })
	return t
}

// Len returns the number of parked requests.
func (l *Lot[Owner]) Len() int { return int(l.count.Load()) }

// Resume releases one request, unless it has left already.
func (l *Lot[Owner]) Resume(t *Ticket[Owner]) {
	l.release(func(take func(tickets[Owner])) {
		if _, parked := l.byOwner[t.owner][t]; parked {
			take(tickets[Owner]{t: {}})
		}
	})
}

// Wake releases the requests that wait for a queue. With AnyQueue it releases all that wait on the topic.
func (l *Lot[Owner]) Wake(topic string, queue int32) {
	if l.Len() == 0 {
		return
	}
	l.release(func(take func(tickets[Owner])) {
		queues := l.byTopic[topic]
		if queue != AnyQueue {
			take(queues[queue])
			take(queues[AnyQueue])
			return
		}
		for _, waiting := range queues {
			take(waiting)
		}
	})
}

// Abandon releases the requests of a connection that has closed.
func (l *Lot[Owner]) Abandon(owner Owner) {
	l.release(func(take func(tickets[Owner])) { take(l.byOwner[owner]) })
}

// Close releases every request and refuses new ones.
func (l *Lot[Owner]) Close() {
	l.release(func(take func(tickets[Owner])) {
		l.closed = true
		for _, waiting := range l.byOwner {
			take(waiting)
		}
	})
}

// release removes the tickets that choose takes, under the lock, and resumes them outside it.
func (l *Lot[Owner]) release(choose func(take func(tickets[Owner]))) {
	var leaving []*Ticket[Owner]
	l.mu.Lock()
	choose(func(waiting tickets[Owner]) {
		for t := range waiting {
			l.remove(t)
			leaving = append(leaving, t)
		}
	})
	l.mu.Unlock()
	for _, t := range leaving {
		t.resume()
	}
}

func (l *Lot[Owner]) remove(t *Ticket[Owner]) {
	t.timer.Stop()
	for _, key := range t.keys {
		if remove(l.byTopic[key.Topic], key.Queue, t); len(l.byTopic[key.Topic]) == 0 {
			delete(l.byTopic, key.Topic)
		}
	}
	remove(l.byOwner, t.owner, t)
	l.count.Dec()
}

func add[K, Owner comparable](index map[K]tickets[Owner], key K, t *Ticket[Owner]) {
	if index[key] == nil {
		index[key] = make(tickets[Owner])
	}
	index[key][t] = struct{}{}
}

func remove[K, Owner comparable](index map[K]tickets[Owner], key K, t *Ticket[Owner]) {
	if delete(index[key], t); len(index[key]) == 0 {
		delete(index, key)
	}
}
