package producer

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// maxGathering keeps a request that is stuck from holding up the sends behind it.
const maxGathering = 5 * time.Millisecond

// batcher gathers one topic's plain sends. Each batch takes the next queue in turn, so that
// batches are as large as the load allows, however many queues there are.
//
// A batch leaves when nothing else is in flight, when it is full, or when it has half of the crowd.
// The broker then works on one half while the other gathers.
type batcher struct {
	mu       sync.Mutex
	requests int        // in flight
	open     *gathering // nil unless there are some
	crowd    crowd
	// watched says that a timer will launch whichever batch is open then. One per batch would cost too much.
	watched bool
}

// isDue and depart need b.mu.
func (b *batcher) isDue(messages int) bool { return b.requests == 0 || b.crowd.isHalf(messages) }

func (b *batcher) depart() {
	b.requests++
	b.crowd.noteRequest()
}

type gathering struct {
	batch    *shipment
	size     int
	deadline time.Time // the latest of its sends'

	done   chan struct{}
	stored batchReceipt
	err    error
}

func (p *DefaultProducer) isJoinable(s *shipment) bool {
	return p.autoBatch && p.selector == nil && s.key == "" && !s.pinned && !s.special && !s.oneway && s.system == nil &&
		!p.compresses(s) && s.topic.takesBatches() && 2*s.storedSize() <= p.batchLimit()
}

// deliverJoined sends at once if it may, and otherwise with whatever else arrives until the batch is due.
func (p *DefaultProducer) deliverJoined(ctx context.Context, s *shipment, deadline time.Time) error {
	b := &s.topic.batcher
	b.mu.Lock()
	b.crowd.join()
	if alone := b.open == nil && b.isDue(1); alone || ctx.Err() != nil {
		b.depart()
		b.mu.Unlock()
		defer p.landed(b, 1)
		return p.deliver(ctx, s, deadline)
	}
	if b.open != nil && b.open.size+s.storedSize() > p.batchLimit() {
		p.launch(b)
	}
	if b.open == nil {
		b.open = &gathering{batch: p.newBatch(s), done: make(chan struct{})}
		p.watch(b)
	}
	g, index := b.open, b.open.batch.items
	g.batch.addItem(s)
	g.size += s.storedSize()
	if deadline.After(g.deadline) {
		g.deadline = deadline
	}
	p.launchIfDue(b)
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
	b.crowd.leave(senders)
}

// landed ends a request. senders are those of it that still count as part of the crowd.
func (p *DefaultProducer) landed(b *batcher, senders int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests--
	b.crowd.leave(senders)
	p.launchIfDue(b)
}

// watch needs b.mu.
func (p *DefaultProducer) watch(b *batcher) {
	if b.watched {
		return
	}
	b.watched = true
	time.AfterFunc(maxGathering, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watched = false
		if b.open != nil {
			p.launch(b)
		}
	})
}

// launchIfDue needs b.mu.
func (p *DefaultProducer) launchIfDue(b *batcher) {
	if b.open != nil && b.isDue(b.open.batch.items) {
		p.launch(b)
	}
}

// launch sends the open batch. It needs b.mu.
func (p *DefaultProducer) launch(b *batcher) {
	g := b.open
	b.open = nil
	b.depart()
	p.busy.Inc()
	go func() {
		defer p.leave()
		g.stored, g.err = p.deliverBatch(p.ctx, g.batch, g.deadline)
		b.answered(g.batch.items)
		p.recycle(g.batch)
		close(g.done)
		runtime.Gosched() // lets the callers just answered join the next batch, rather than go alone after it
		p.landed(b, 0)
	}()
}
