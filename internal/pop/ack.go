package pop

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	maxAcksPerRequest = 1024
	// maxWaitingAcks stops pops from a broker that does not keep up with their acks.
	maxWaitingAcks = 4096
)

// An AckListener learns the outcome of an ack. It must not block.
type AckListener interface {
	Acked(l *Lease, err error)
}

type ack struct {
	lease    *Lease
	receipt  protocol.Receipt
	listener AckListener
}

// ackQueue exists while one goroutine sends a broker's acks. Those that arrive
// during a request make up the next, so batches grow with the load and a lone
// ack waits for nothing.
type ackQueue struct{ waiting []ack }

// Ack acknowledges the message, and tries until the lease runs out. It never blocks.
func (l *Lease) Ack(listener AckListener) {
	if l.mu.TryLock() {
		l.ackAndUnlock(listener)
		return
	}
	l.client.Go(func(context.Context) {
		l.mu.Lock()
		l.ackAndUnlock(listener)
	})
}

func (l *Lease) ackAndUnlock(listener AckListener) {
	if l.state == returned {
		l.mu.Unlock()
		listener.Acked(l, ErrSettled)
		return
	}
	l.state = acked
	l.updateHold()
	a := ack{l, l.receipt, listener}
	l.mu.Unlock()

	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.acks[l.master]
	if queue == nil {
		queue = new(ackQueue)
		c.acks[l.master] = queue
		c.goLocked(func(ctx context.Context) { c.sendAcks(ctx, l.master) })
	}
	queue.waiting = append(queue.waiting, a)
}

func (c *Client) acksPileUp(m master) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.acks[m]
	return queue != nil && len(queue.waiting) > maxWaitingAcks
}

func (c *Client) sendAcks(ctx context.Context, m master) {
	var batch []ack
	for {
		runtime.Gosched() // lets the workers that are about to ack join in
		if batch = c.fillAcks(m, batch); len(batch) == 0 {
			return
		}
		sent := time.Now()
		err := c.onMaster(ctx, m, func(ctx context.Context, addr string) error { return c.ackAt(ctx, addr, m, batch) })
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		final := err == nil || refused(err)
		batch = slices.DeleteFunc(batch, func(a ack) bool {
			late := sent.After(a.lease.Deadline())
			switch {
			case late && err == nil:
				a.listener.Acked(a.lease, ErrExpired) // Brokers answer a late ack with success.
			case late || final:
				a.listener.Acked(a.lease, err)
			}
			return late || final
		})
		if len(batch) > 0 {
			_ = syncx.Sleep(ctx, retryPause) // An ended ctx fails the next attempt.
		}
	}
}

// fillAcks tops batch up from the queue, and removes the queue if both are empty.
func (c *Client) fillAcks(m master, batch []ack) []ack {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.acks[m]
	n := min(len(queue.waiting), maxAcksPerRequest-len(batch))
	batch = append(batch, queue.waiting[:n]...)
	queue.waiting = slices.Delete(queue.waiting, 0, n)
	if len(batch) == 0 {
		delete(c.acks, m)
	}
	return batch
}

func (c *Client) ackAt(ctx context.Context, addr string, m master, batch []ack) error {
	sets, singles := c.groupAcks(m, batch)
	if len(sets) > 0 {
		body := protocol.EncodeBody(protocol.BatchAck{BrokerName: m.broker, Acks: sets})
		if _, err := c.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqBatchAck, nil, body)); err != nil {
			return err
		}
	}
	var (
		calls sync.WaitGroup
		once  sync.Once
		first error
	)
	for _, r := range singles {
		calls.Go(func() {
			request := protocol.AckRequest{
				Group: c.group, Topic: r.Source.Topic(c.group, m.wireTopic), QueueID: r.QueueID, Offset: r.Offset,
				Receipt: r.String(), BrokerName: m.broker,
			}
			if _, err := c.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqAck, &request, nil)); err != nil {
				once.Do(func() { first = err })
			}
		})
	}
	calls.Wait()
	return first
}

// groupAcks packs the acks that share a pop into sets, and lists those that must go alone.
func (c *Client) groupAcks(m master, batch []ack) (sets []protocol.AckSet, singles []protocol.Receipt) {
	index := make(map[protocol.Receipt]int)
	for _, a := range batch {
		if span := a.receipt.Offset - a.receipt.StartOffset; !a.lease.batchAck || span < 0 || span >= protocol.MaxAckSpan {
			singles = append(singles, a.receipt)
			continue
		}
		shared := a.receipt
		shared.Offset = 0
		i, found := index[shared]
		if !found {
			i, index[shared] = len(sets), len(sets)
			sets = append(sets, protocol.NewAckSet(c.group, m.wireTopic, a.receipt))
		}
		sets[i].Add(a.receipt.Offset)
	}
	return sets, singles
}
