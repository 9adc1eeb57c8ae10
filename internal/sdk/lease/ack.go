package lease

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	maxAcksPerRequest = 1024
	// maxWaitingAcks stops pops from a broker that does not keep up with their acks.
	maxWaitingAcks = 4096
)

type ack struct {
	lease *Lease
	done  func(*Lease, error)
}

// ackQueue exists while goroutines send a target's acks. Those that arrive during a request make up the
// next, so batches grow with the load and a lone ack waits for nothing. A distant broker gets several senders.
type ackQueue struct {
	waiting    []ack
	senders    int
	collecting bool // a new sender is about to take what waits
}

// Ack acknowledges the message, and tries until the lease runs out. Neither it nor done may block.
// With a nil done, a failure raises an event.
func (l *Lease) Ack(done func(*Lease, error)) {
	if done == nil {
		done = reportAck
	}
	if l.mu.Lock(); l.changing == nil {
		l.ackAndUnlock(done)
		return
	}
	l.mu.Unlock()
	l.client.spawn(func(context.Context) {
		l.lock()
		l.ackAndUnlock(done)
	})
}

func reportAck(l *Lease, err error) {
	if err == nil || errors.Is(err, ErrSettled) {
		return
	}
	c := l.client
	if c.member.Life.Err() != nil {
		c.unacked.Inc()
	}
	c.member.Events.Warn(status.About(l.Delivery, status.EventAckFailed, err, "the message will be delivered again"))
}

func (l *Lease) ackAndUnlock(done func(*Lease, error)) {
	if l.state == returned {
		l.mu.Unlock()
		done(l, ErrSettled)
		return
	}
	l.setState(acked)
	l.mu.Unlock()

	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.acks[l.from]
	if queue == nil {
		queue = &ackQueue{senders: 1}
		c.acks[l.from] = queue
		c.spawnLocked(func(ctx context.Context) { c.sendAcks(ctx, l.from) })
	} else if !queue.collecting && queue.senders <= c.extraDepth() {
		queue.senders, queue.collecting = queue.senders+1, true
		c.spawnLocked(func(ctx context.Context) {
			time.Sleep(requestGap)
			c.mu.Lock()
			queue.collecting = false
			c.mu.Unlock()
			c.sendAcks(ctx, l.from)
		})
	}
	queue.waiting = append(queue.waiting, ack{l, done})
}

func (c *Client) acksPileUp(t *target) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.acks[t]
	return queue != nil && len(queue.waiting) > maxWaitingAcks
}

func (c *Client) sendAcks(ctx context.Context, t *target) {
	var batch []ack
	var receipts []transport.Receipt
	for {
		runtime.Gosched() // lets the workers that are about to ack join in
		if batch = c.fillAcks(t, batch); len(batch) == 0 {
			return
		}
		receipts = receipts[:0]
		for _, a := range batch {
			receipts = append(receipts, a.lease.receipt) // That of an acknowledged lease no longer changes.
		}
		sent := time.Now()
		c.ackedAt.Store(sent)
		err := c.member.Transport.Ack(ctx, receipts)
		if err == nil {
			c.noteRoundTrip(time.Since(sent))
		} else if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		var each transport.AckErrors
		errors.As(err, &each)
		open := batch[:0]
		for i, a := range batch {
			if each != nil {
				err = each[i]
			}
			if !a.conclude(sent, err) {
				open = append(open, a)
			}
		}
		batch = slices.Delete(batch, len(open), len(batch))
		if len(batch) > 0 {
			_ = syncx.Sleep(ctx, retry.Pause) // An ended ctx fails the next attempt.
		}
	}
}

// conclude reports the outcome of an attempt, unless another can help.
func (a ack) conclude(sent time.Time, err error) (final bool) {
	switch late := sent.After(a.lease.Deadline()); {
	case late && err == nil: // Brokers answer a late ack with success.
		a.done(a.lease, ErrExpired)
	case errors.Is(err, transport.ErrLeaseEnded):
		a.done(a.lease, errors.Join(ErrExpired, err))
	case late, err == nil, refused(err):
		a.done(a.lease, err)
	default:
		return false
	}
	return true
}

// fillAcks tops batch up from the queue, and counts the sender out if both are empty.
func (c *Client) fillAcks(t *target, batch []ack) []ack {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.acks[t]
	n := min(len(queue.waiting), maxAcksPerRequest-len(batch))
	batch = append(batch, queue.waiting[:n]...)
	queue.waiting = slices.Delete(queue.waiting, 0, n)
	if len(batch) == 0 {
		if queue.senders--; queue.senders == 0 {
			delete(c.acks, t)
		}
	}
	return batch
}
