package producer

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// maxBatchWait keeps a request that is stuck from holding up the sends behind it.
const maxBatchWait = 5 * time.Millisecond

// batcher joins one topic's synchronous sends into batches. Each batch takes the next queue in turn, so that
// batches are as large as the load allows, however many queues there are.
//
// The open batch is sent when no request of the topic is in flight, when it is full, or when it holds half as many
// messages as there have lately been concurrent senders. By the last rule 100 busy senders form two batches of 50,
// and one fills while the broker stores the other.
type batcher struct {
	mu          sync.Mutex
	requests    int          // in flight
	open        *joinedBatch // nil while no send waits
	concurrency concurrency
	// timerSet says that a timer will send whichever batch is open when it fires. One per batch would cost too much.
	timerSet bool
}

// isDue reports whether a batch of so many messages should be sent now. It needs b.mu.
func (b *batcher) isDue(messages int) bool { return b.requests == 0 || b.concurrency.isHalf(messages) }

// beginRequest needs b.mu.
func (b *batcher) beginRequest() {
	b.requests++
	b.concurrency.noteRequest()
}

// joinedBatch is a batch of messages from many callers, who all wait for done.
type joinedBatch struct {
	batch    *outgoing
	deadline time.Time // the latest of its sends'

	done   chan struct{}
	stored receipt
	err    error
}

func (p *DefaultProducer) isJoinable(s *outgoing) bool {
	return p.autoBatch && p.goesAnywhere(s) && p.mayBatchUnasked(s) && 2*s.Size <= int(s.topic.batchLimit.Load())
}

func (p *DefaultProducer) goesAnywhere(s *outgoing) bool {
	return p.selector == nil && s.Message.ShardingKey == "" && s.placement == anyQueue
}

// mayBatchUnasked reports whether a message is the same to its consumers in a batch as alone.
func (p *DefaultProducer) mayBatchUnasked(s *outgoing) bool {
	return s.Batchable && s.Purpose.Kind == transport.SendPlain && !p.compresses(s)
}

// deliverJoined sends at once if it may, and otherwise with whatever else arrives until the batch is due.
func (p *DefaultProducer) deliverJoined(ctx context.Context, s *outgoing, deadline time.Time) error {
	b := &s.topic.batcher
	b.mu.Lock()
	b.concurrency.join()
	if alone := b.open == nil && b.isDue(1); alone || ctx.Err() != nil {
		b.beginRequest()
		b.mu.Unlock()
		defer p.endRequest(b, 1)
		return p.deliver(ctx, s, deadline)
	}
	if b.open != nil && b.open.batch.Size+s.Size > int(s.topic.batchLimit.Load()) {
		p.sendOpenBatch(b)
	}
	if b.open == nil {
		b.open = &joinedBatch{batch: p.newBatch(s), done: make(chan struct{})}
		p.setTimer(b)
	}
	g, index := b.open, b.open.batch.Items
	g.batch.addItem(s)
	if deadline.After(g.deadline) {
		g.deadline = deadline
	}
	p.sendIfDue(b)
	b.mu.Unlock()

	if ended := ctx.Done(); ended != nil { // A select costs far more than a receive.
		select {
		case <-g.done:
		case <-ended:
			return fmt.Errorf("%w: send to %s, as part of a batch: %w", rocketmq.ErrOutcomeUnknown, s.topic.name, context.Cause(ctx))
		}
	}
	<-g.done
	s.receipt = g.stored.item(index)
	return g.err
}

func (b *batcher) answered(senders int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.concurrency.leave(senders)
}

// endRequest notes that a request has ended, and with it so many sends that answered has not counted.
func (p *DefaultProducer) endRequest(b *batcher, senders int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests--
	b.concurrency.leave(senders)
	p.sendIfDue(b)
}

// setTimer makes sure that the open batch is sent within maxBatchWait. It needs b.mu.
func (p *DefaultProducer) setTimer(b *batcher) {
	if b.timerSet {
		return
	}
	b.timerSet = true
	time.AfterFunc(maxBatchWait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.timerSet = false
		if b.open != nil {
			p.sendOpenBatch(b)
		}
	})
}

// sendIfDue needs b.mu.
func (p *DefaultProducer) sendIfDue(b *batcher) {
	if b.open != nil && b.isDue(b.open.batch.Items) {
		p.sendOpenBatch(b)
	}
}

// sendOpenBatch sends the open batch. It needs b.mu.
func (p *DefaultProducer) sendOpenBatch(b *batcher) {
	g := b.open
	b.open = nil
	b.beginRequest()
	p.busy.Inc()
	go func() {
		defer p.leave()
		g.stored, g.err = p.deliverBatch(p.ctx, g.batch, g.deadline)
		b.answered(g.batch.Items)
		p.recycle(g.batch)
		close(g.done)
		runtime.Gosched() // lets the callers just answered join the next batch, rather than go alone after it
		p.endRequest(b, 0)
	}()
}
