package remoting

import (
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// restAfter is how many calls in a row must have had the connection to themselves.
	restAfter = 16
	// restTick is how often a resting read loop looks for progress. Two of them bound how late the end of a context,
	// a hang-up or the peer's first request can be noticed.
	restTick = 2 * time.Millisecond
)

// readTurn lets a caller that has the connection to itself read its own responses while the read loop rests.
// That spares each call a hand-over between threads, which is a fifth of a round trip on loopback.
// Anything but a prompt, small response to that caller brings the loop back.
type readTurn struct {
	borrowed sync.Mutex    // held by the caller that reads
	response Command       // that caller's scratch
	recall   chan struct{} // gets one value when a caller ends a rest

	// Conn.mu guards these.
	resting   bool
	loneCalls int
	peerAsks  bool // The peer makes requests, which must not wait for a tick.
}

// borrow counts a lone call, and reports whether its caller has the socket until it has called readOwn. It needs Conn.mu.
func (t *readTurn) borrow() bool {
	t.loneCalls++
	if t.resting && !t.borrowed.TryLock() {
		t.endRest()
	}
	return t.resting
}

// endRest needs Conn.mu.
func (t *readTurn) endRest() {
	if t.resting {
		t.recall <- struct{}{}
	}
	t.resting, t.loneCalls = false, 0
}

func (c *Conn) notePeerRequest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn.peerAsks = true
}

// takeAnswered is take for the read loop. If rests is set, the loop must leave the socket and call rest.
func (c *Conn) takeAnswered(opaque int32) (k *call, rests bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k = c.pending.take(opaque)
	t := &c.turn
	t.resting = t.loneCalls >= restAfter && !t.peerAsks && c.pending.count == 0 && c.in.Buffered() == 0
	return k, t.resting
}

// rest returns when the read loop is needed and has the socket back.
func (c *Conn) rest() {
	t := &c.turn
	ticker := time.NewTicker(restTick)
	defer ticker.Stop()
	for seen := -1; ; {
		select {
		case <-ticker.C:
			c.mu.Lock()
			if t.loneCalls == seen {
				t.endRest()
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
	c.turn.endRest()
}
