package remoting

import (
	"context"
	"fmt"
	"runtime"
	"time"
)

const (
	// maxQueuedBytes is where callers start to wait. The queue can exceed it by one frame.
	maxQueuedBytes = 4 << 20
	// maxIdleBuffer is the largest write buffer that is kept once traffic no longer needs it.
	maxIdleBuffer = 256 << 10
	// idleWrites is how many small writes in a row show that. Heavy traffic has short runs of them too.
	idleWrites = 64
)

// enqueue encodes cmd into the write queue and, if k is set, registers k for the response.
func (c *Conn) enqueue(ctx context.Context, cmd *Command, flag int32, k *call) (opaque int32, err error) {
	if err := ctx.Err(); err != nil {
		return 0, notSent(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && len(c.out) >= maxQueuedBytes {
		var deadline time.Time
		if k != nil {
			deadline = k.deadline
		}
		if err := c.awaitProgress(ctx, deadline); err != nil {
			return 0, notSent(fmt.Errorf("%s is not reading: %w", c.addr, err))
		}
	}
	if c.err != nil {
		return 0, notSent(c.err)
	}
	alone := k != nil && k.callback == nil && c.isQuiet()
	stamped := *cmd
	stamped.Flag = flag
	if flag != FlagResponse {
		stamped.Opaque = c.nextOpaque()
	}
	wasEmpty := len(c.out) == 0
	if c.out, err = stamped.AppendFrame(c.out); err != nil {
		return 0, notSent(err)
	}
	if k != nil {
		k.batch = c.batch
		c.pending[stamped.Opaque] = k
		c.expireBy(k.deadline)
	}
	if alone && c.writeNow() {
		return stamped.Opaque, nil
	}
	if c.queued++; wasEmpty {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	return stamped.Opaque, nil
}

// isQuiet reports that a new request is unlikely to find others to share a write with: the writer is idle,
// its last write held one frame, and the latest request has its answer. It needs c.mu.
func (c *Conn) isQuiet() bool {
	return len(c.out) == 0 && c.written == c.batch && !c.crowded && c.pending[c.lastOpaque] == nil
}

// writeNow spares a lone caller the hand-over to the writer, and reports whether the socket took the whole queue.
// It never waits. What is left, or a failure, is for the writer. It needs c.mu.
func (c *Conn) writeNow() bool {
	n := c.direct.write(c.out)
	if n == 0 {
		return false
	}
	// A request of which only a part leaves still counts as not sent, because no peer acts on it.
	if c.out = c.out[:copy(c.out, c.out[n:])]; len(c.out) > 0 {
		return false
	}
	c.out = c.reusable(c.out[:n])
	c.batch++
	c.written++
	return true
}

// Flush waits until every request accepted so far has been handed to the socket.
func (c *Conn) Flush(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	target := c.batch
	if len(c.out) > 0 {
		target++
	}
	for c.err == nil && c.written < target {
		if err := c.awaitProgress(ctx, time.Time{}); err != nil {
			return fmt.Errorf("%s is not reading: %w", c.addr, err)
		}
	}
	return c.err
}

// awaitProgress releases c.mu until the writer moves or the connection ends.
func (c *Conn) awaitProgress(ctx context.Context, deadline time.Time) error {
	if c.progress == nil {
		c.progress = make(chan struct{})
	}
	progress := c.progress
	c.mu.Unlock()
	defer c.mu.Lock()
	var expired <-chan time.Time
	if !deadline.IsZero() {
		expired = time.After(time.Until(deadline))
	}
	select {
	case <-progress:
	case <-c.ctx.Done():
	case <-ctx.Done():
		return ctx.Err()
	case <-expired:
		return ErrTimeout
	}
	return nil
}

// announceProgress needs c.mu.
func (c *Conn) announceProgress() {
	if c.progress != nil {
		close(c.progress)
		c.progress = nil
	}
}

func (c *Conn) writeLoop() {
	var buf []byte
	for {
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			return
		}
		// Yielding once lets the other runnable callers add their frames, so that one write carries them all.
		runtime.Gosched()
		for buf = c.swapQueue(buf); len(buf) > 0; buf = c.swapQueue(buf) {
			if _, err := c.socket.Write(buf); err != nil {
				c.fail(err)
				return
			}
		}
	}
}

// reusable empties a buffer that has been written, or drops it if it is far larger than the recent writes. It needs c.mu.
func (c *Conn) reusable(spent []byte) []byte {
	if len(spent) >= maxIdleBuffer/4 {
		c.smallWrites = 0
	} else if c.smallWrites++; c.smallWrites >= idleWrites && cap(spent) > maxIdleBuffer {
		return nil
	}
	return spent[:0]
}

// swapQueue records that all earlier batches are written, and trades the spent buffer for the queued frames, if any.
func (c *Conn) swapQueue(spent []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written = c.batch
	c.announceProgress()
	if len(spent) > 0 {
		spent = c.reusable(spent)
	}
	if c.err != nil || len(c.out) == 0 {
		return spent
	}
	queued := c.out
	c.out = spent
	c.batch++
	c.crowded, c.queued = c.queued > 1, 0
	return queued
}
