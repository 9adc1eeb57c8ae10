package producer

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// batchesInFlight is how many requests a topic may have out before sends start to gather. With two,
// the broker works on one while the answer to the other travels. A full batch goes regardless.
const batchesInFlight = 2

// batcher gathers one topic's plain sends. Each batch takes the next queue in turn, so that
// batches are as large as the load allows, however many queues there are.
type batcher struct {
	mu       sync.Mutex
	inFlight int
	open     *gathering // nil unless inFlight is at its limit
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

// deliverJoined sends at once if it may, and otherwise with whatever else arrives before a request ends.
func (p *DefaultProducer) deliverJoined(ctx context.Context, s *shipment, deadline time.Time) (receipt, error) {
	b := &s.topic.batcher
	b.mu.Lock()
	if b.inFlight < batchesInFlight || ctx.Err() != nil {
		b.inFlight++
		b.mu.Unlock()
		defer p.landed(b)
		return p.deliver(ctx, s, deadline)
	}
	if b.open != nil && b.open.size+s.storedSize() > p.batchLimit() {
		p.launch(b)
	}
	if b.open == nil {
		b.open = &gathering{batch: p.newBatch(s), done: make(chan struct{})}
	}
	g, index := b.open, b.open.batch.items
	g.batch.addItem(s)
	g.size += s.storedSize()
	if deadline.After(g.deadline) {
		g.deadline = deadline
	}
	b.mu.Unlock()

	select {
	case <-g.done:
		return g.stored.item(index), g.err
	case <-ctx.Done():
		return receipt{}, fmt.Errorf("%w: send to %s, as part of a batch: %w", rocketmq.ErrOutcomeUnknown, s.topic.name, context.Cause(ctx))
	}
}

func (p *DefaultProducer) landed(b *batcher) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inFlight--; b.open != nil && b.inFlight < batchesInFlight {
		p.launch(b)
	}
}

// launch sends the open batch. It needs b.mu.
func (p *DefaultProducer) launch(b *batcher) {
	g := b.open
	b.open = nil
	b.inFlight++
	p.busy.Inc()
	go func() {
		defer p.leave()
		g.stored, g.err = p.deliverBatch(p.ctx, g.batch, g.deadline)
		p.recycle(g.batch)
		close(g.done)
		runtime.Gosched() // lets the callers just answered join the next batch, rather than go alone after it
		p.landed(b)
	}()
}
