package load

import (
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// stallLimit is how long a consumer may get nothing new before the rest counts as missing.
const stallLimit = 20 * time.Second

// Tally ticks off the messages of a consuming round by their numbers.
type Tally struct {
	round    *Round
	seen     []atomic.Bool
	count    atomic.Int64
	started  sync.Once
	complete chan struct{}
}

// NewTally returns a tally of the numbers from 0 to r.Messages-1.
func (r *Round) NewTally() *Tally {
	return &Tally{round: r, seen: make([]atomic.Bool, r.Messages), complete: make(chan struct{})}
}

// Count is the handler's whole work. A repeated message does not count.
func (t *Tally) Count(body []byte) {
	t.started.Do(t.round.start)
	if t.seen[binary.BigEndian.Uint64(body)].Swap(true) {
		return
	}
	if t.count.Add(1) == int64(len(t.seen)) {
		t.round.finish(len(t.seen) - 1)
		close(t.complete)
	}
}

// Wait returns nil once every message has arrived.
func (t *Tally) Wait() error {
	for {
		before := t.count.Load()
		select {
		case <-t.complete:
			return nil
		case <-time.After(stallLimit):
			if t.count.Load() == before {
				return fmt.Errorf("only %d of %d messages arrived", before, len(t.seen))
			}
		}
	}
}
