// Package locks leases queues to ordered consumers. A lease belongs to a client id, not to a connection: it outlives
// a disconnection, because the holder's handler may still be running.
//
// It outlives the broker too. No lease is confirmed beyond the end of a Record that is in the log, and a broker that
// takes over honours the records. Each runs half a lifetime past its lease, so that most renewals write nothing.
package locks

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// MaxLeases bounds the leases of one broker. Beyond it, new ones are refused until others lapse.
const MaxLeases = 1 << 20

// Key names a group's lock on a queue of this broker.
type Key struct {
	Group string `json:"g"`
	Topic string `json:"t"`
	Queue int32  `json:"q"`
}

// Record is the stored form of a lease.
type Record struct {
	Key
	Client string `json:"c"`
	// Until is in Unix milliseconds. Zero ends the client's lease.
	Until int64 `json:"u,omitempty"`
}

type lease struct {
	client string
	until  time.Time
	// recorded is the end of its last record that is known to be in the log.
	recorded int64
}

// Table holds the leases of every group. The zero value is ready to use.
type Table struct {
	mu      sync.Mutex
	records map[Key]Record // as applied from the log
	leases  map[Key]*lease // as this process has given them
}

// Grant is a lease that nobody else can get any more.
type Grant struct {
	// Record, unless nil, must be in the log before the client is told. Table.Recorded then follows.
	Record *Record
	lease  *lease
}

func recordLifetime(lifetime time.Duration) time.Duration { return lifetime + lifetime/2 }

// Lock grants or renews a lease, unless another client of the group holds a live one.
func (t *Table) Lock(key Key, client string, now time.Time, lifetime time.Duration) (_ Grant, granted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.leases[key]
	switch {
	case l != nil && l.client == client:
	case l != nil && now.Before(l.until), l == nil && len(t.leases) >= MaxLeases:
		return Grant{}, false
	default:
		if t.leases == nil {
			t.leases = make(map[Key]*lease)
		}
		l = &lease{client: client}
		t.leases[key] = l
	}
	if l.until = now.Add(lifetime); l.until.UnixMilli() < l.recorded {
		return Grant{}, true
	}
	return Grant{&Record{key, client, now.Add(recordLifetime(lifetime)).UnixMilli()}, l}, true
}

// Recorded notes that the records of grants are in the log.
func (t *Table) Recorded(grants []Grant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, g := range grants {
		g.lease.recorded = g.Record.Until
	}
}

// Unlock ends a lease if client holds it, and returns the record that says so.
func (t *Table) Unlock(key Key, client string) (_ Record, held bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.leases[key]; l == nil || l.client != client {
		return Record{}, false
	}
	delete(t.leases, key)
	return Record{Key: key, Client: client}, true
}

// TakeOver replaces the leases with those that the log records. A clock that has been set back prolongs none.
func (t *Table) TakeOver(now time.Time, lifetime time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leases = make(map[Key]*lease)
	for key, r := range t.records {
		t.leases[key] = &lease{r.Client, now.Add(min(time.UnixMilli(r.Until).Sub(now), recordLifetime(lifetime))), r.Until}
	}
}

// Expire frees the memory of lapsed leases and records.
func (t *Table) Expire(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.leases, func(_ Key, l *lease) bool { return !now.Before(l.until) })
	maps.DeleteFunc(t.records, func(_ Key, r Record) bool { return r.Until <= now.UnixMilli() })
}

// Apply takes records from the log.
func (t *Table) Apply(records []Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.records == nil {
		t.records = make(map[Key]Record)
	}
	for _, r := range records {
		if r.Until != 0 {
			t.records[r.Key] = r
		} else if t.records[r.Key].Client == r.Client {
			delete(t.records, r.Key)
		}
	}
}

// Records returns what Restore needs.
func (t *Table) Records() []Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.records))
}

// Restore replaces the records.
func (t *Table) Restore(records []Record) {
	t.mu.Lock()
	clear(t.records)
	t.mu.Unlock()
	t.Apply(records)
}
