package dispatch

import (
	"math"
	"time"
)

// Order says which of a stream's messages may be with handlers at the same time.
type Order int

const (
	Unordered Order = iota
	// ByQueue makes one call at a time in each stream, and a source gives each queue a stream.
	ByQueue
)

// orderedTurn is how long a stream keeps a worker, where its calls cannot run side by side anyway.
const orderedTurn = 2 * time.Millisecond

// concurrency is how many of a stream's calls may be unsettled at once.
func (o Order) concurrency() int {
	if o == ByQueue {
		return 1
	}
	return math.MaxInt
}

// retriesInPlace reports whether later messages would overtake one that the broker retries.
func (o Order) retriesInPlace() bool { return o != Unordered }

// waitsForOverdueCalls reports whether a call that has timed out still holds up the next.
func (o Order) waitsForOverdueCalls() bool { return o != Unordered }
