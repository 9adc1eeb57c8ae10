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
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	maxBatchSize = 1 << 20
	// recordAllowance is what a broker adds to each item, apart from the topic. Its size limit applies to the sum.
	recordAllowance = 256
	// parallelRuns bounds how many queues one SendBatch sends to at once.
	parallelRuns = 16
)

// errBatchRefused says that a batch was not stored, and that its messages may pass in smaller ones. No caller sees it.
var errBatchRefused = errors.New("rocketmq: the broker refused the batch")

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
// to 1 MiB, or smaller ones if a broker refuses those. Each request gets the
// producer's timeout.
//
// It is not atomic. If a message is invalid, which here includes a delay or a
// priority, nothing is sent and the error gives its index. Any later failure is
// a [*BatchError]. After a failure, later messages with the same key or chosen
// queue fail with [rocketmq.ErrEarlierSendFailed], so that no key gets a gap.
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
	var failed failedKeys
	for i := range entries {
		e := &entries[i]
		e.err = p.observe(ctx, e.outgoing)
		observed := e.err == nil
		if failed.follow(e); observed {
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

// failedKeys holds, for each sharding key with a failed entry, the error for its later ones.
type failedKeys map[topicKey]error

// follow notes an entry's failure, or fails it after an earlier one of its key.
func (f *failedKeys) follow(e *batchEntry) {
	switch {
	case e.key == "":
	case e.err == nil:
		e.err = (*f)[e.topicKey()]
	case *f == nil:
		*f = failedKeys{e.topicKey(): earlierFailed(e.outgoing, e.err)}
	default:
		(*f)[e.topicKey()] = earlierFailed(e.outgoing, e.err)
	}
}

// sendEntries sets the receipt and the error of each entry that has not failed yet.
func (p *DefaultProducer) sendEntries(ctx context.Context, entries []*batchEntry) {
	deadline := p.deadline(ctx, time.Now())
	release, err := p.acquireKeys(ctx, entries, deadline)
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
	var failed failedKeys
	for _, e := range entries {
		if e.err != nil {
			continue
		}
		known, ok := plans[e.topic]
		if !ok {
			known.plan, known.err = p.plan(ctx, e.topic, deadline)
			plans[e.topic] = known
		}
		if e.err = known.err; e.err == nil {
			e.err = p.place(e.outgoing, known.plan)
		}
		if failed.follow(e); e.err == nil {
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
func (p *DefaultProducer) acquireKeys(ctx context.Context, entries []*batchEntry, deadline time.Time) (release func(), err error) {
	byKey := func(a, b *batchEntry) int {
		return cmp.Or(cmp.Compare(a.topic.name, b.topic.name), cmp.Compare(a.key, b.key))
	}
	keyed := slices.DeleteFunc(slices.Clone(entries), func(e *batchEntry) bool { return e.key == "" })
	slices.SortFunc(keyed, byKey)
	keyed = slices.CompactFunc(keyed, func(a, b *batchEntry) bool { return byKey(a, b) == 0 })
	for i, e := range keyed {
		if err = p.keys.acquire(ctx, e.topicKey(), deadline); err != nil {
			keyed = keyed[:i]
			break
		}
	}
	return func() {
		for _, e := range keyed {
			p.keys.release(e.topicKey())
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
		count, size, limit := 1, run[0].storedSize(), p.batchLimit(run[0].topic)
		for ; count < len(run) && run[0].topic.takesBatches(); count++ {
			if size += run[count].storedSize(); size > limit {
				break
			}
		}
		err := p.sendTogether(ctx, run[:count])
		if errors.Is(err, errBatchRefused) {
			continue // with the lower limit
		}
		if rest := run[count:]; !isStored(err) && len(rest) > 0 && rest[0].pinned {
			failAll(rest, earlierFailed(run[0].outgoing, err))
			return
		}
		run = run[count:]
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

// batchLimit is the largest sum of storedSize for a batch. Brokers do not tell producers their maxMessageSize,
// so after a refusal it is half of the batch that was refused.
func (p *DefaultProducer) batchLimit(t *topic) int {
	if refused := t.refusedBatch.Load(); refused > 0 {
		return int(refused / 2)
	}
	return min(p.maxBodySize, maxBatchSize)
}

func (t *topic) noteRefusedBatch(size int64) {
	for {
		smallest := t.refusedBatch.Load()
		if smallest > 0 && smallest <= size || t.refusedBatch.CompareAndSwap(smallest, size) {
			return
		}
	}
}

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
	s.itemsSize += item.storedSize()
}

type batchReceipt struct {
	receipt
	offsetIDs [][]byte
}

func (p *DefaultProducer) deliverBatch(ctx context.Context, batch *outgoing, deadline time.Time) (batchReceipt, error) {
	err := p.deliver(ctx, batch, deadline)
	if err != nil && isIllegal(err) && !errors.Is(err, rocketmq.ErrOutcomeUnknown) {
		batch.topic.noteRefusedBatch(int64(batch.itemsSize))
		err = errBatchRefused
	}
	return batchReceipt{batch.receipt, bytes.Split(batch.receipt.OffsetIDs, []byte{','})}, err
}

func (b *batchReceipt) item(index int) receipt {
	r := b.receipt
	r.QueueOffset += int64(index)
	// A topic that keeps a batch as one record gives it one id.
	r.OffsetIDs = b.offsetIDs[min(index, len(b.offsetIDs)-1)]
	return r
}
