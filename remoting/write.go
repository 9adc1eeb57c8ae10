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
	// eagerFrames are enough to share a write. Held back for more, they would leave the peer idle meanwhile.
	eagerFrames = 20
	// maxEagerBytes bounds such a write, which is made under the lock.
	maxEagerBytes = 128 << 10
)

// enqueue encodes cmd into the write queue and, if k is set, registers k for the response.
// If that sets k.readsOwn, the caller must call readOwn next.
func (c *Conn) enqueue(ctx context.Context, cmd *Command, flag int32, k *call) (opaque int32, err error) {
	if err := ctx.Err(); err != nil {
		return 0, notSent(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && len(c.out) >= maxQueuedBytes {
		deadline := never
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
		stamped.Opaque = c.pending.next()
	}
	wasEmpty := len(c.out) == 0
	if c.out, err = stamped.AppendFrame(c.out); err != nil {
		return 0, notSent(err)
	}
	if k != nil {
		k.opaque, k.end = stamped.Opaque, c.accepted()
		c.pending.add(k)
		c.expireBy(k.deadline)
	}
	c.queued++
	written := (alone || c.shouldWriteNow()) && c.writeNow()
	if alone && written {
		k.readsOwn = c.turn.borrow()
	} else {
		c.turn.endPause()
	}
	if !written && wasEmpty {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	return stamped.Opaque, nil
}

// accepted counts the bytes of every frame so far. It needs c.mu.
func (c *Conn) accepted() int64 { return c.taken + int64(len(c.out)) }

// isQuiet reports that a new request is unlikely to find others to share a write with: the writer is idle,
// the last write held one frame, and the latest request has its answer. It needs c.mu.
func (c *Conn) isQuiet() bool {
	return c.written == c.accepted() && !c.crowded && c.pending.find(c.pending.last) == nil
}

// shouldWriteNow reports that the queue should not wait for the writer's turn, which comes after every runnable caller's. It needs c.mu.
func (c *Conn) shouldWriteNow() bool {
	return c.queued%eagerFrames == 0 && len(c.out) <= maxEagerBytes && c.written == c.taken
}

// writeNow spares the queue the hand-over to the writer, which must be idle, and reports whether the socket took all of it.
// It never waits. What is left, or a failure, is for the writer. It needs c.mu.
func (c *Conn) writeNow() bool {
	n, _ := c.direct.write(c.out)
	if n == 0 {
		return false
	}
	c.crowded, c.queued = c.queued > 1, 0
	c.taken += int64(n)
	c.written = c.taken
	c.announceProgress()
	if c.out = c.out[:copy(c.out, c.out[n:])]; len(c.out) > 0 {
		return false
	}
	c.out = c.reusable(c.out[:n])
	return true
}

// Flush waits until every request accepted so far has been handed to the socket.
func (c *Conn) Flush(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	target := c.accepted()
	for c.err == nil && c.written < target {
		if err := c.awaitProgress(ctx, never); err != nil {
			return fmt.Errorf("%s is not reading: %w", c.addr, err)
		}
	}
	return c.err
}

// awaitProgress releases c.mu until the writer moves or the connection ends.
func (c *Conn) awaitProgress(ctx context.Context, deadline instant) error {
	if c.progress == nil {
		c.progress = make(chan struct{})
	}
	progress := c.progress
	c.mu.Unlock()
	defer c.mu.Lock()
	var expired <-chan time.Time
	if deadline != never {
		expired = time.After(c.until(deadline))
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
			if err := c.writeAll(buf); err != nil {
				c.fail(err)
				return
			}
		}
	}
}

// writeAll waits for the socket only if it must. Callers leave c.direct alone meanwhile, since the writer is not idle.
func (c *Conn) writeAll(buf []byte) error {
	n, err := c.direct.write(buf)
	if err == nil && n < len(buf) {
		_, err = c.socket.Write(buf[n:])
	}
	return err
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

// swapQueue records that all that was taken is written, and trades the spent buffer for the queued frames, if any.
func (c *Conn) swapQueue(spent []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written = c.taken
	c.announceProgress()
	if len(spent) > 0 {
		spent = c.reusable(spent)
	}
	if c.err != nil || len(c.out) == 0 {
		return spent
	}
	queued := c.out
	c.out = spent
	c.taken += int64(len(queued))
	c.crowded, c.queued = c.queued > 1, 0
	return queued
}
