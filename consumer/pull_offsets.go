package consumer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// OffsetSource says where [PullConsumer.FetchOffset] looks.
type OffsetSource int

const (
	// MemoryThenStore asks the store only if UpdateOffset has not set the queue's offset.
	MemoryThenStore OffsetSource = iota
	// MemoryOnly gives what UpdateOffset last set, committed or not.
	MemoryOnly
	// StoreOnly asks the [OffsetStore], which by default is the broker.
	StoreOnly
)

// FetchOffset returns the group's next offset to read in q, and whether there is one.
// Where a broker cannot tell, it gives the oldest message's: see [BrokerOffsetStore].
func (p *PullConsumer) FetchOffset(ctx context.Context, q rocketmq.Queue, source OffsetSource) (offset int64, found bool, err error) {
	if err := p.usable(q); err != nil {
		return 0, false, err
	}
	switch source {
	case MemoryThenStore, MemoryOnly:
		if offset, found = p.offsets.Get(q); found || source == MemoryOnly {
			return offset, found, nil
		}
	case StoreOnly:
	default:
		return 0, false, fmt.Errorf("consumer: unknown offset source %d", source)
	}
	return loadOffset(ctx, p.core.group.Offsets, p.core.group.Transport.Queues(), q)
}

// UpdateOffset notes in memory the next offset to read in q, for Commit to
// store. It may move the offset back.
func (p *PullConsumer) UpdateOffset(q rocketmq.Queue, offset int64) error {
	if err := cmp.Or(p.usable(q), checkOffset(q, offset)); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offsets.Set(q, offset)
	p.unsaved.Set(q, offset)
	return nil
}

// Commit stores the offsets updated since the last commit, and waits for the
// store's answer. After an error, the next Commit tries them again.
func (p *PullConsumer) Commit(ctx context.Context) error {
	if p.core.group.Life.Err() != nil {
		return rocketmq.ErrClosed
	}
	return p.commit(ctx)
}

func (p *PullConsumer) commit(ctx context.Context) error {
	if err := p.committing.Lock(ctx); err != nil {
		return err
	}
	defer p.committing.Unlock()
	offsets := p.unsaved.Snapshot()
	if len(offsets) == 0 {
		return nil
	}
	if err := p.core.group.Offsets.Save(ctx, offsets); err != nil {
		return err
	}
	p.unsaved.deleteUnchanged(offsets)
	return nil
}

// MinOffset returns the offset of the oldest message that q still has.
func (p *PullConsumer) MinOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	return p.lookUp(ctx, q, FromFirst())
}

// MaxOffset returns the offset that the next message of q will get.
func (p *PullConsumer) MaxOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	return p.lookUp(ctx, q, FromLast())
}

// OffsetAt returns the offset of the first message of q that was stored at or
// after t, or MaxOffset if there is none.
func (p *PullConsumer) OffsetAt(ctx context.Context, q rocketmq.Queue, t time.Time) (int64, error) {
	return p.lookUp(ctx, q, FromTime(t))
}

func (p *PullConsumer) lookUp(ctx context.Context, q rocketmq.Queue, where Start) (int64, error) {
	if err := p.usable(q); err != nil {
		return 0, err
	}
	return p.core.offsetOf(ctx, q, where)
}
