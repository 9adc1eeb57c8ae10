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
	busy     atomic.Int64 // nanoseconds in handlers
	started  sync.Once
	complete chan struct{}
}

// NewTally returns a tally of the numbers from 0 to r.Messages-1.
func (r *Round) NewTally() *Tally {
	return &Tally{round: r, seen: make([]atomic.Bool, r.Messages), complete: make(chan struct{})}
}

// Count is the handler's whole work. A repeated message does not count.
func (t *Tally) Count(body []byte) {
	t.started.Do(t.begin)
	if t.round.Handler > 0 {
		t.work(binary.BigEndian.Uint64(body))
		return
	}
	if t.seen[binary.BigEndian.Uint64(body)].Swap(true) {
		return
	}
	if t.count.Add(1) == int64(len(t.seen)) {
		t.round.finish(len(t.seen) - 1)
		close(t.complete)
	}
}

func (t *Tally) begin() {
	r := t.round
	if r.start(); r.Handler > 0 {
		time.AfterFunc(r.Duration+lastCalls, func() {
			r.finish(int(t.count.Load()))
			r.result.Elapsed, r.result.InHandlers = r.Duration, time.Duration(t.busy.Load())
			close(t.complete)
		})
	}
}

// lastCalls is the time for calls that the end of a round cuts short to return.
const lastCalls = 20 * time.Millisecond

// work waits for the handler's time, but counts none beyond the round's end.
func (t *Tally) work(number uint64) {
	r, wait := t.round, t.round.Handler
	if r.Outliers && number%100 == 99 {
		wait *= 100
	}
	began := time.Since(r.began)
	if began >= r.Duration {
		time.Sleep(lastCalls)
		return
	}
	time.Sleep(min(wait, r.Duration-began))
	t.busy.Add(int64(min(time.Since(r.began), r.Duration) - began))
	t.count.Add(1)
}

// Wait returns nil once every message has arrived, or a round with a handler has had its time.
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
