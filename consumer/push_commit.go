package consumer

import (
	"context"
	"fmt"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// committer stores one queue's offset. A single goroutine calls its methods,
// so an older commit never overtakes a newer one.
type committer struct {
	*core
	queue  rocketmq.Queue
	stored atomic.Int64 // as far as is known; others may read it
	peak   int64        // the most that this owner has found there or written
	unsure bool         // the store may not hold stored
	failed bool         // the last attempt did, and was reported
}

func newCommitter(c *core, queue rocketmq.Queue) *committer {
	committer := &committer{core: c, queue: queue, peak: noOffset}
	committer.stored.Store(noOffset)
	return committer
}

func (c *committer) found(offset int64) {
	c.stored.Store(offset)
	c.peak = max(c.peak, offset)
}

// advance stores offset unless another member has committed more, which it
// then returns. Brokers take any offset from anyone, so without looking first
// a member that was cut off, or is late to give a queue up, would rewind the group.
func (c *committer) advance(offset int64) (ahead int64, err error) {
	if !c.unsure && offset == c.stored.Load() {
		return noOffset, nil
	}
	if !c.broadcast {
		ctx, cancel := context.WithTimeout(context.Background(), c.in.RequestTimeout())
		defer cancel()
		stored, found, err := c.offsetStore.Load(ctx, c.group, c.queue)
		if err != nil {
			return noOffset, c.fail(offset, err)
		}
		// Up to peak it may be this owner's own commit, from before the queue was moved back.
		if found && stored > max(offset, c.peak) {
			c.stored.Store(stored)
			c.failed = false
			return stored, nil
		}
	}
	return noOffset, c.set(offset)
}

// set stores offset whatever the store holds.
func (c *committer) set(offset int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.in.RequestTimeout())
	defer cancel()
	c.peak = max(c.peak, offset)
	if err := c.offsetStore.Save(ctx, c.group, map[rocketmq.Queue]int64{c.queue: offset}); err != nil {
		return c.fail(offset, err)
	}
	c.stored.Store(offset)
	c.unsure, c.failed = false, false
	return nil
}

func (c *committer) fail(offset int64, err error) error {
	if !c.failed {
		c.emit(rocketmq.Event{Kind: EventCommitFailed, Queue: c.queue, Offset: offset, Err: err, Detail: "cannot store the offset; a successor would repeat messages"})
	}
	c.unsure, c.failed = true, true
	return fmt.Errorf("consumer: a successor will repeat messages of %v: %w", c.queue, err)
}
