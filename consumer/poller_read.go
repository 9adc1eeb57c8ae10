package consumer

import (
	"context"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// lagRefresh is how often a queue that is not being pulled asks where its end is.
const lagRefresh = 5 * time.Second

// read is the queue's goroutine.
func (q *polledQueue) read() {
	p := q.poller
	if p.mode == subscribing && len(q.sub.members()) > 1 {
		_ = syncx.Sleep(q.ctx, takeoverDelay) // The loop below sees an ended context.
	}
	for q.ctx.Err() == nil {
		p.mu.Lock()
		ctx, cancel := context.WithCancel(q.ctx)
		q.interrupt = cancel
		idle, req := q.paused || q.full(), q.request()
		p.mu.Unlock()

		began, progressed := time.Now(), true
		switch {
		case req.Offset == noOffset:
			progressed = q.findStart(ctx)
		case idle:
			q.rest(ctx)
		default:
			progressed = q.pull(ctx, req)
		}
		if !progressed {
			_ = syncx.Sleep(ctx, fruitlessPause-time.Since(began)) // An interrupt ends the pause too.
		}
		cancel()
	}
}

func (q *polledQueue) request() fetch.Request {
	c, room := q.poller.core, min(q.byteShare()-q.bytes, maxPullBytes)
	req := fetch.Request{Queue: q.name, Filter: q.sub.filter, SubVersion: q.sub.version, Offset: q.next, Max: 1, MaxBytes: room}
	if q.meanSize > 0 {
		// Apache ignores a limit in bytes, and no broker knows a body's inflated size.
		req.Max = max(min(c.pullBatch, c.bufferMessages-len(q.buffer), room/q.meanSize), 1)
	}
	if q.err == nil { // Without a hold, the pull that finds the broker back says so at once.
		req.Hold, req.BrokerID = pullHold, q.suggestedID
	}
	return req
}

func (q *polledQueue) findStart(ctx context.Context) bool {
	p := q.poller
	defer p.handOver.Raise()
	start, err := p.core.findStart(ctx, q.sub, q.name)
	return q.conclude(ctx, err, func() {
		if q.next, q.maxOffset = start.Offset, start.Offset; start.Stored {
			q.committed = start.Offset
		}
		q.peak = max(q.peak, start.Offset)
	})
}

func (q *polledQueue) rest(ctx context.Context) {
	select {
	case <-q.wake:
	case <-ctx.Done():
	case <-time.After(lagRefresh):
		// The reader may fall back on a pull here, which would swallow an operator's reset.
		c := q.poller.core
		if end, err := c.in.MaxOffset(ctx, c.wireQueue(q.name)); err == nil {
			q.conclude(ctx, nil, func() { q.maxOffset = end })
		}
	}
}

func (q *polledQueue) pull(ctx context.Context, req fetch.Request) (progressed bool) {
	p, began := q.poller, time.Now()
	result, err := p.core.follow(ctx, q.sub, &q.trail, req)
	if err == nil && q.sub.inherited {
		result.Deliveries, err = p.returnOrphans(ctx, result.Deliveries)
	}
	for _, bad := range result.Undecodable {
		q.setAside(ctx, bad) // before anything can commit past it
	}
	if !q.conclude(ctx, err, func() { q.accept(&result) }) {
		return false
	}
	p.core.reportMove(q.name, req.Offset, result)
	switch result.Status {
	case fetch.Found:
		q.sub.stats.addPull(began, len(result.Deliveries))
		p.pollable.Raise()
	case fetch.Reset:
		q.commitReset(result.Next)
	}
	return result.Status != fetch.NoNew
}

// returnOrphans hands back the retries of topics that the poller does not subscribe to, and returns the others.
func (p *Poller) returnOrphans(ctx context.Context, retries []rocketmq.Delivery) (wanted []rocketmq.Delivery, _ error) {
	for _, d := range retries {
		if sub := p.member.subscription(d.Topic); sub != nil && !sub.retry {
			wanted = append(wanted, d)
		} else if err := p.core.sendBack(ctx, &d, p.core.judge(ctx, errOrphan(&d), &d)); err != nil {
			return nil, err
		}
	}
	return wanted, nil
}

// setAside reports a record that cannot be decoded. A member of a group also has the broker keep it as a dead letter.
func (q *polledQueue) setAside(ctx context.Context, bad *convert.RecordError) {
	c := q.poller.core
	c.reportUndecodable(q.name, bad.Offset, bad.Err)
	if q.poller.mode != subscribing || c.broadcast || bad.CommitLogOffset < 0 {
		return
	}
	d := standInFor(q.name, bad)
	if err := c.sendBack(ctx, d, verdict{dead: true, cause: bad}); err != nil {
		c.emit(messageEvent(EventHandBackFailed, d, err, "the undecodable record stays only in its topic"))
	}
}

// conclude applies a request's outcome under the lock, unless it failed or was interrupted.
func (q *polledQueue) conclude(ctx context.Context, err error, apply func()) (applied bool) {
	p := q.poller
	p.mu.Lock()
	if ctx.Err() != nil {
		p.mu.Unlock()
		return false
	}
	turned := (err == nil) != (q.err == nil)
	if q.err = err; turned {
		q.since = time.Now()
	}
	if err == nil {
		apply()
	} else {
		q.committed = noOffset // A broker that restarts can forget its latest commits.
		q.absent = true
	}
	p.mu.Unlock()

	if err != nil && stateOf(err) == StateBrokerUnreachable {
		p.member.noteOutage()
	}
	if err != nil && turned {
		p.core.emit(rocketmq.Event{Kind: EventPullFailed, Queue: q.name, Err: err, Detail: "cannot read the queue; trying again"})
	}
	return err == nil
}

func (q *polledQueue) accept(result *fetch.Result) {
	if q.address != "" && q.address != result.Address {
		q.committed = noOffset // This server may not have seen the latest commit.
	}
	q.address, q.fromReplica, q.maxOffset, q.lastPull = result.Address, result.FromReplica, result.Max, time.Now()
	switch result.Status {
	case fetch.Found:
		if len(q.buffer) == 0 {
			q.since = q.lastPull
		}
		arrived := pointersTo(result.Deliveries)
		q.buffer = append(q.buffer, arrived...)
		if n, bytes := len(arrived), bodyBytes(arrived); n > 0 {
			q.bytes, q.meanSize = q.bytes+bytes, max(bytes/n, q.meanSize/2, 1)
		}
	case fetch.Expired:
		q.expired += result.Next - q.next
	case fetch.PastEnd:
		if q.next == q.sought {
			result.Next = result.Max // The application asked for too much; nothing was lost.
		}
		// Other messages will get these offsets, and no commit may pass them unread.
		q.buffer = slices.DeleteFunc(q.buffer, func(d *rocketmq.Delivery) bool { return d.Offset >= result.Next })
		q.bytes = bodyBytes(q.buffer)
	case fetch.Reset:
		q.buffer, q.bytes, q.heldFrom, q.committed = nil, 0, noOffset, noOffset
	}
	q.next, q.suggestedID, q.sought = result.Next, result.SuggestedID, noOffset
}
