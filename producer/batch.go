package producer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
)

const (
	maxBatchSize = 1 << 20
	// recordAllowance is what a broker adds to each item, apart from the topic. Its size limit applies to the sum.
	recordAllowance = 256
	// parallelRuns bounds how many queues one SendBatch sends to at once.
	parallelRuns = 16
)

// BatchError is the error of a [DefaultProducer.SendBatch] in which some
// messages failed. [errors.Is] matches the error of any of them.
type BatchError struct {
	// Errors has one entry per message: what Send would have returned for it.
	Errors []error
}

// Error counts the failures and gives the first.
func (e *BatchError) Error() string {
	failures := e.Unwrap()
	return fmt.Sprintf("rocketmq: %d of %d messages of a batch failed; the first: %v", len(failures), len(e.Errors), cmp.Or(failures...))
}

// Unwrap returns the errors that are not nil.
func (e *BatchError) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e.Errors), func(err error) bool { return err == nil })
}

// SendBatch sends many messages in few requests, and returns a result for each.
// They may differ in topic and sharding key, and are split into requests of up
// to 1 MiB. Each request gets the producer's timeout.
//
// It is not atomic. If a message is invalid, which here includes a delay or a
// priority, nothing is sent and the error gives its index. Any later failure is
// a [*BatchError]. After a failed request, later messages for the same chosen
// queue are not sent, so that no key gets a gap.
func (p *DefaultProducer) SendBatch(ctx context.Context, messages []*rocketmq.Message, options ...SendOption) ([]Result, error) {
	if !p.enter() {
		return nil, rocketmq.ErrClosed
	}
	defer p.leave()
	entries := make([]batchEntry, len(messages))
	for i, message := range messages {
		s := p.newOutgoing(options, purpose{inBatch: true})
		defer p.recycle(s)
		if err := p.encode(s, message); err != nil {
			return nil, fmt.Errorf("message %d of the batch: %w", i, err)
		}
		entries[i].outgoing = s
	}
	var ready []*batchEntry
	for i := range entries {
		e := &entries[i]
		if e.err = p.observe(ctx, e.outgoing); e.err == nil {
			ready = append(ready, e)
		}
	}
	p.sendEntries(ctx, ready)
	for _, e := range ready {
		e.result, e.err = p.finish(e.outgoing, e.err)
	}

	results, failures := make([]Result, len(entries)), make([]error, len(entries))
	for i := range entries {
		results[i], failures[i] = entries[i].result, entries[i].err
	}
	if cmp.Or(failures...) != nil {
		return results, &BatchError{Errors: failures}
	}
	return results, nil
}

type batchEntry struct {
	*outgoing
	result Result
	err    error
}

// sendEntries sets each entry's receipt and error.
func (p *DefaultProducer) sendEntries(ctx context.Context, entries []*batchEntry) {
	deadline := p.deadline(ctx, time.Now())
	release, err := acquireKeys(ctx, entries, deadline)
	defer release()
	if err != nil {
		failAll(entries, err)
		return
	}
	type planned struct {
		plan *plan
		err  error
	}
	plans := make(map[*topic]planned)
	runs := make(map[rocketmq.Queue][]*batchEntry) // A queue with only a topic stands for any.
	for _, e := range entries {
		known, ok := plans[e.topic]
		if !ok {
			known.plan, known.err = p.plan(ctx, e.topic, deadline)
			plans[e.topic] = known
		}
		if e.err = known.err; e.err == nil {
			e.err = p.place(e.outgoing, known.plan)
		}
		if e.err == nil {
			e.queue.Topic = e.topic.name
			runs[e.queue] = append(runs[e.queue], e)
		}
	}
	var senders errgroup.Group
	senders.SetLimit(parallelRuns)
	for _, run := range runs {
		senders.Go(func() error { p.sendRun(ctx, run); return nil })
	}
	_ = senders.Wait() // The entries have the errors.
}

// acquireKeys takes the entries' sharding keys in sorted order, so that two batches cannot deadlock.
func acquireKeys(ctx context.Context, entries []*batchEntry, deadline time.Time) (release func(), err error) {
	byKey := func(a, b *batchEntry) int {
		return cmp.Or(cmp.Compare(a.topic.name, b.topic.name), cmp.Compare(a.key, b.key))
	}
	keyed := slices.DeleteFunc(slices.Clone(entries), func(e *batchEntry) bool { return e.key == "" })
	slices.SortFunc(keyed, byKey)
	keyed = slices.CompactFunc(keyed, func(a, b *batchEntry) bool { return byKey(a, b) == 0 })
	for i, e := range keyed {
		if err = e.topic.keys.acquire(ctx, e.key, deadline); err != nil {
			keyed = keyed[:i]
			break
		}
	}
	return func() {
		for _, e := range keyed {
			e.topic.keys.release(e.key)
		}
	}, err
}

func failAll(entries []*batchEntry, err error) {
	for _, e := range entries {
		e.err = err
	}
}

// sendRun sends entries that share a destination, in order.
func (p *DefaultProducer) sendRun(ctx context.Context, run []*batchEntry) {
	for len(run) > 0 {
		count, size := 1, run[0].storedSize()
		for ; count < len(run) && run[0].topic.takesBatches(); count++ {
			if size += run[count].storedSize(); size > p.batchLimit() {
				break
			}
		}
		err := p.sendTogether(ctx, run[:count])
		if run = run[count:]; !isStored(err) && len(run) > 0 && run[0].pinned {
			failAll(run, errors.New("rocketmq: not sent, because an earlier part of the batch failed on "+run[0].queue.String()))
			return
		}
	}
}

func (p *DefaultProducer) sendTogether(ctx context.Context, entries []*batchEntry) error {
	first, deadline := entries[0], p.deadline(ctx, time.Now())
	if len(entries) == 1 {
		first.err = p.deliver(ctx, first.outgoing, deadline)
		return first.err
	}
	batch := p.newBatch(first.outgoing)
	defer p.recycle(batch)
	for _, e := range entries {
		batch.addItem(e.outgoing)
	}
	stored, err := p.deliverBatch(ctx, batch, deadline)
	for i, e := range entries {
		e.receipt, e.err = stored.item(i), err
	}
	return err
}

func (p *DefaultProducer) batchLimit() int { return min(p.maxBodySize, maxBatchSize) }

func (t *topic) takesBatches() bool { return !protocol.IsRetryTopic(t.wire) }

func (s *outgoing) storedSize() int {
	return len(s.body) + len(s.properties) + len(s.topic.wire) + recordAllowance
}

// newBatch returns an empty batch that goes where first would. Its header has no
// properties, because a 4.9 broker would put them over those of every item.
func (p *DefaultProducer) newBatch(first *outgoing) *outgoing {
	batch := p.batches.Get().(*outgoing)
	batch.sendSettings, batch.topic, batch.born = first.sendSettings, first.topic, first.born
	return batch
}

func (s *outgoing) addItem(item *outgoing) {
	s.ownBody = (&protocol.BatchItem{Body: item.body, Properties: item.properties}).Append(s.ownBody)
	s.body = s.ownBody
	s.items++
}

type batchReceipt struct {
	receipt
	offsetIDs [][]byte
}

func (p *DefaultProducer) deliverBatch(ctx context.Context, batch *outgoing, deadline time.Time) (batchReceipt, error) {
	err := p.deliver(ctx, batch, deadline)
	return batchReceipt{batch.receipt, bytes.Split(batch.receipt.OffsetIDs, []byte{','})}, err
}

func (b *batchReceipt) item(index int) receipt {
	r := b.receipt
	r.QueueOffset += int64(index)
	// A topic that keeps a batch as one record gives it one id.
	r.OffsetIDs = b.offsetIDs[min(index, len(b.offsetIDs)-1)]
	return r
}
