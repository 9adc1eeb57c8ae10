package remoting

import (
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// pauseAfter is how many calls in a row must have had the connection to themselves.
	pauseAfter = 16
	// pauseTick is how often a paused read loop looks for progress. Two of them bound how late the end of a context,
	// a hang-up or the peer's first request can be noticed.
	pauseTick = 2 * time.Millisecond
)

// readTurn lets a caller that has the connection to itself read its own responses while the read loop pauses.
// That spares each call a hand-over between threads, which is a fifth of a round trip on loopback.
// Anything but a prompt, small response to that caller brings the loop back.
type readTurn struct {
	borrowed sync.Mutex    // held by the caller that reads
	response Command       // that caller's scratch
	recall   chan struct{} // gets one value when a caller ends a pause

	// Conn.mu guards these.
	paused    bool
	loneCalls int
	peerAsks  bool // The peer makes requests, which must not wait for a tick.
}

// borrow counts a lone call, and reports whether its caller has the socket until it has called readOwn. It needs Conn.mu.
func (t *readTurn) borrow() bool {
	t.loneCalls++
	if t.paused && !t.borrowed.TryLock() {
		t.endPause()
	}
	return t.paused
}

// endPause needs Conn.mu.
func (t *readTurn) endPause() {
	if t.paused {
		t.recall <- struct{}{}
	}
	t.paused, t.loneCalls = false, 0
}

func (c *Conn) notePeerRequest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn.peerAsks = true
}

// takeAnswered is take for the read loop. If pauses is set, the loop must leave the socket and call pauseReading.
func (c *Conn) takeAnswered(opaque int32) (k *call, pauses bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k = c.pending.take(opaque)
	t := &c.turn
	t.paused = t.loneCalls >= pauseAfter && !t.peerAsks && c.pending.count == 0 && c.in.Buffered() == 0
	return k, t.paused
}

// pauseReading returns when the read loop is needed and has the socket back.
func (c *Conn) pauseReading() {
	t := &c.turn
	ticker := time.NewTicker(pauseTick)
	defer ticker.Stop()
	for seen := -1; ; {
		select {
		case <-ticker.C:
			c.mu.Lock()
			if t.loneCalls == seen {
				t.endPause()
			}
			seen = t.loneCalls
			c.mu.Unlock()
		case <-t.recall:
			c.reclaimSocket()
			return
		}
	}
}

func (c *Conn) reclaimSocket() {
	if !c.turn.borrowed.TryLock() {
		// These fail only on a closed socket, which ends the caller's read too.
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		c.turn.borrowed.Lock()
		_ = c.socket.SetReadDeadline(time.Time{})
	}
	c.turn.borrowed.Unlock()
}

// readOwn completes the call if its response comes next, and otherwise leaves all that it has read to the read loop.
func (c *Conn) readOwn(opaque int32) {
	response := &c.turn.response
	size, err := peekSize(c.in)
	fits := err == nil && size <= maxPeekedFrame
	if fits {
		err = peekCommand(c.in, size, response)
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.fail(explainHangUp(err))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.turn.borrowed.Unlock()
	if own := fits && err == nil && response.IsResponse() && response.Opaque == opaque; own {
		if k := c.pending.take(opaque); k != nil {
			_, _ = c.in.Discard(size) // It is in the buffer.
			k.complete(response)
			return
		}
	}
	c.turn.endPause()
}
