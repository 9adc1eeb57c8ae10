// Package locks leases queues to ordered consumers. A lease belongs to a client id, not to a connection: it outlives
// a disconnection, because the holder's handler may still be running.
package locks

import (
	"maps"
	"sync"
	"time"
)

// MaxLeases bounds the leases of one broker. Beyond it, new ones are refused until others lapse.
const MaxLeases = 1 << 20

// Queue names a queue of this broker.
type Queue struct {
	Topic string
	ID    int32
}

type lease struct {
	client string
	until  time.Time
}

// Table holds the leases of every group. The zero value is ready to use.
type Table struct {
	mu     sync.Mutex
	groups map[string]map[Queue]lease
	count  int
}

// Lock grants or renews a lease, unless another client of the group holds a live one.
func (t *Table) Lock(group, client string, q Queue, now time.Time, lifetime time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	held, exists := t.groups[group][q]
	switch {
	case exists && held.client != client && now.Before(held.until):
		return false
	case !exists && t.count >= MaxLeases:
		return false
	case !exists:
		t.count++
	}
	if t.groups == nil {
		t.groups = make(map[string]map[Queue]lease)
	}
	if t.groups[group] == nil {
		t.groups[group] = make(map[Queue]lease)
	}
	t.groups[group][q] = lease{client, now.Add(lifetime)}
	return true
}

// Unlock ends a lease if client holds it.
func (t *Table) Unlock(group, client string, q Queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held, exists := t.groups[group][q]; exists && held.client == client {
		delete(t.groups[group], q)
		t.count--
	}
}

// Clear ends every lease.
func (t *Table) Clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups, t.count = nil, 0
}

// Expire frees the memory of lapsed leases.
func (t *Table) Expire(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count = 0
	for group, leases := range t.groups {
		maps.DeleteFunc(leases, func(_ Queue, l lease) bool { return !now.Before(l.until) })
		if t.count += len(leases); len(leases) == 0 {
			delete(t.groups, group)
		}
	}
}
