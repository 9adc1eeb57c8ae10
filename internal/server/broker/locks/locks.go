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

type key struct {
	group string
	queue Queue
}

// Table holds the leases of every group. The zero value is ready to use.
type Table struct {
	mu     sync.Mutex
	leases map[key]lease
}

// Lock grants or renews a lease, unless another client of the group holds a live one.
func (t *Table) Lock(group, client string, q Queue, now time.Time, lifetime time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	held, exists := t.leases[key{group, q}]
	switch {
	case exists && held.client != client && now.Before(held.until):
		return false
	case !exists && len(t.leases) >= MaxLeases:
		return false
	case t.leases == nil:
		t.leases = make(map[key]lease)
	}
	t.leases[key{group, q}] = lease{client, now.Add(lifetime)}
	return true
}

// Unlock ends a lease if client holds it.
func (t *Table) Unlock(group, client string, q Queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held, exists := t.leases[key{group, q}]; exists && held.client == client {
		delete(t.leases, key{group, q})
	}
}

// Clear ends every lease.
func (t *Table) Clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leases = nil
}

// Expire frees the memory of lapsed leases.
func (t *Table) Expire(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.leases, func(_ key, l lease) bool { return !now.Before(l.until) })
}
