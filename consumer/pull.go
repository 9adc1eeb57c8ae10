package consumer

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// pullHold is how long a broker may keep one request of a blocking pull.
const pullHold = 5 * time.Second

// Puller reads a queue at an offset. [PullConsumer] implements it.
type Puller interface {
	// Pull is [PullConsumer.Pull].
	Pull(ctx context.Context, q rocketmq.Queue, filter rocketmq.Filter, offset int64, limit int, options ...ReadOption) (PullResult, error)
}

// PullStatus is the outcome of a pull.
type PullStatus int

// Whatever the status, the next pull starts at [PullResult.NextOffset].
const (
	// PullFound means that the result has messages, or lists undecodable records.
	PullFound PullStatus = iota + 1
	// PullNoMatchedMessage means that the filter passed none of the messages scanned.
	PullNoMatchedMessage
	// PullNoNewMessage means that there is nothing at the offset yet.
	PullNoNewMessage
	// PullIllegalOffset means that the offset lies outside the queue, or that an
	// operator has reset the group's offset. After an offset outside the queue,
	// the next is that of the oldest message.
	PullIllegalOffset
)

// String returns the status in words.
func (s PullStatus) String() string {
	switch s {
	case PullFound:
		return "found"
	case PullNoMatchedMessage:
		return "no matched message"
	case PullNoNewMessage:
		return "no new message"
	case PullIllegalOffset:
		return "illegal offset"
	}
	return "PullStatus(" + strconv.Itoa(int(s)) + ")"
}

// PullResult is the answer to a pull.
type PullResult struct {
	// Status says whether anything was found, and if not, why.
	Status PullStatus
	// Messages is in offset order. It can be shorter than asked for while the queue has more.
	Messages []*rocketmq.Delivery
	// Undecodable lists the offsets of records that NextOffset passes but that
	// could not be decoded. Each also raises [EventUndecodable].
	Undecodable []int64
	// NextOffset is where the next pull starts.
	NextOffset int64
	// MinOffset is that of the queue's oldest message, and MaxOffset the one that its next will get.
	MinOffset, MaxOffset int64
}

// PullConsumer reads queues by hand: the application picks the queue and the
// offset, and says what to commit. It never joins its group, so it takes no
// share of the queues from the members. It is safe for concurrent use.
type PullConsumer struct {
	core       *core
	offsets    OffsetTable
	unsaved    OffsetTable
	committing syncx.Lock
	mu         sync.Mutex // keeps the two tables alike
}

var _ Puller = (*PullConsumer)(nil)

// NewPull returns a consumer that reads and commits in the name of group. It does no I/O.
func NewPull(client *rocketmq.Client, group string, options ...PullOption) (*PullConsumer, error) {
	c, err := newCore(client, group, options, PullOption.applyPull)
	if err == nil {
		err = c.needsOffsets("NewPull")
	}
	if err != nil {
		return nil, err
	}
	p := &PullConsumer{core: c, committing: syncx.NewLock()}
	if err := c.begin(p.commit); err != nil {
		return nil, err
	}
	return p, nil
}

// Queues lists the topic's readable queues, by broker and id.
func (p *PullConsumer) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	if p.core.group.Life.Err() != nil {
		return nil, rocketmq.ErrClosed
	}
	return p.core.readableQueues(ctx, topic)
}

// Pull reads up to limit messages from offset on, and does not wait for new ones.
// One pull brings at most 1024, and Apache's brokers send 32 by default.
// While the master is away it reads from a replica.
func (p *PullConsumer) Pull(ctx context.Context, q rocketmq.Queue, filter rocketmq.Filter, offset int64, limit int, options ...ReadOption) (PullResult, error) {
	return p.pull(ctx, q, filter, transport.PullRange{Offset: offset, Max: limit}, false, options)
}

// PullBlocking is Pull, except that at the end of the queue it waits for a
// message: until ctx ends, which is an error, or for [WaitAtMost].
func (p *PullConsumer) PullBlocking(ctx context.Context, q rocketmq.Queue, filter rocketmq.Filter, offset int64, limit int, options ...ReadOption) (PullResult, error) {
	return p.pull(ctx, q, filter, transport.PullRange{Offset: offset, Max: limit}, true, options)
}

func (p *PullConsumer) pull(ctx context.Context, q rocketmq.Queue, filter rocketmq.Filter, wanted transport.PullRange, blocking bool, options []ReadOption) (PullResult, error) {
	req := transport.PullRequest{Queue: q, Filter: filter, PullRange: wanted}
	read, err := newRead(req.Max, options)
	if err = cmp.Or(err, checkOffset(req.Queue, req.Offset), p.usable(req.Queue)); err != nil {
		return PullResult{}, err
	}
	req.Max = min(req.Max, maxPullBatch)
	watch := p.core.beginReceive(ctx)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.core.group.Life.Context(), cancel)()

	result, err := p.core.group.Transport.Queues().Pull(ctx, req)
	if err == nil && result.Status == transport.NoNew && (blocking || read.limited) {
		result, err = p.awaitMessage(ctx, req, read, result)
	}
	switch {
	case err != nil && p.core.group.Life.Err() != nil:
		return PullResult{}, rocketmq.ErrClosed
	case err != nil:
		return PullResult{}, err
	}
	public := p.publicResult(req, result)
	watch.end(public.Messages)
	return public, nil
}

// awaitMessage keeps the time itself, since Apache ends a long poll up to 5 s late.
func (p *PullConsumer) awaitMessage(ctx context.Context, req transport.PullRequest, read readSettings, last transport.Pulled) (transport.Pulled, error) {
	ctx, cancel := read.bound(ctx)
	defer cancel()
	if req.Hold = pullHold; read.limited {
		req.Hold = min(read.wait, pullHold)
	}
	for {
		began := time.Now()
		result, err := p.core.group.Transport.Queues().Pull(ctx, req)
		if err == nil && result.Status == transport.NoNew {
			last, err = result, syncx.Sleep(ctx, retry.Pause-time.Since(began))
			if err == nil {
				continue
			}
		}
		if err != nil && waitOver(ctx) {
			return last, nil
		}
		return result, err
	}
}

func (p *PullConsumer) publicResult(req transport.PullRequest, r transport.Pulled) PullResult {
	result := PullResult{Status: PullIllegalOffset, NextOffset: r.Next, MinOffset: r.Min, MaxOffset: r.Max}
	switch r.Status {
	case transport.Found:
		result.Status, result.Messages = PullFound, make([]*rocketmq.Delivery, len(r.Deliveries))
		for i := range r.Deliveries {
			result.Messages[i] = &r.Deliveries[i]
		}
	case transport.NoMatch:
		result.Status = PullNoMatchedMessage
	case transport.NoNew:
		result.Status = PullNoNewMessage
	}
	for _, bad := range r.Undecodable {
		result.Undecodable = append(result.Undecodable, bad.Offset)
		p.core.group.Events.Undecodable(req.Queue, bad.Offset, bad.Err, "is skipped")
	}
	return result
}

func (p *PullConsumer) usable(q rocketmq.Queue) error {
	if p.core.group.Life.Err() != nil {
		return rocketmq.ErrClosed
	}
	return checkQueue(q)
}

// Close commits the offsets that were updated and not yet committed, and ends
// blocking pulls. Closing the client does the same.
func (p *PullConsumer) Close(ctx context.Context) error { return p.core.group.Life.Close(ctx) }
