package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

const (
	maxBatchSize = 1 << 20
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
	entries := make([]*outgoing, len(messages))
	for i, message := range messages {
		entries[i] = p.newOutgoing(options, transport.SendPurpose{Kind: transport.SendInBatch})
		defer p.recycle(entries[i])
		if err := p.encode(entries[i], message); err != nil {
			return nil, fmt.Errorf("message %d of the batch: %w", i, err)
		}
	}
	results, failures := make([]Result, len(entries)), make([]error, len(entries))
	failed := make(failedKeys)
	for i, e := range entries {
		failures[i] = p.observe(ctx, e)
		e.err = failures[i]
		failed.follow(e)
	}
	p.sendEntries(ctx, entries)
	for i, e := range entries {
		if failures[i] == nil { // Otherwise observe has finished it.
			results[i], failures[i] = p.finish(e, e.err)
		}
	}
	if cmp.Or(failures...) != nil {
		return results, &BatchError{Errors: failures}
	}
	return results, nil
}

// failedKeys holds, for each sharding key with a failed entry, the error for its later ones.
type failedKeys map[topicKey]error

// follow notes an entry's failure, or fails it after an earlier one of its key.
func (f failedKeys) follow(e *outgoing) {
	switch {
	case e.Message.ShardingKey == "":
	case e.err == nil:
		e.err = f[e.topicKey()]
	default:
		f[e.topicKey()] = earlierFailed(e, e.err)
	}
}

// sendEntries sets the receipt and the error of each entry that has not failed yet.
func (p *DefaultProducer) sendEntries(ctx context.Context, entries []*outgoing) {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *outgoing) bool { return e.err != nil })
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
	runs := make(map[rocketmq.Queue][]*outgoing) // A queue with only a topic stands for any.
	failed := make(failedKeys)
	for _, e := range entries {
		known, ok := plans[e.topic]
		if !ok {
			known.plan, known.err = p.plan(ctx, e.topic, deadline)
			plans[e.topic] = known
		}
		if e.err = known.err; e.err == nil {
			e.err = p.place(e, known.plan)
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
func (p *DefaultProducer) acquireKeys(ctx context.Context, entries []*outgoing, deadline time.Time) (release func(), err error) {
	byKey := func(a, b *outgoing) int {
		return cmp.Or(cmp.Compare(a.topic.name, b.topic.name), cmp.Compare(a.Message.ShardingKey, b.Message.ShardingKey))
	}
	keyed := slices.DeleteFunc(slices.Clone(entries), func(e *outgoing) bool { return e.Message.ShardingKey == "" })
	slices.SortFunc(keyed, byKey)
	keyed = slices.CompactFunc(keyed, func(a, b *outgoing) bool { return byKey(a, b) == 0 })
	for i, e := range keyed {
		if err = p.keys.acquire(ctx, e.topicKey(), deadline); err != nil {
			keyed = keyed[:i]
			break
		}
	}
	return func() {
		for _, e := range keyed {
			p.keys.release(e.topicKey(), nil)
		}
	}, err
}

func failAll(entries []*outgoing, err error) {
	for _, e := range entries {
		e.err = err
	}
}

// sendRun sends entries that share a destination, in order.
func (p *DefaultProducer) sendRun(ctx context.Context, run []*outgoing) {
	for len(run) > 0 {
		count, size, limit := 1, run[0].Size, p.batchLimit(run[0].topic)
		for ; count < len(run) && run[0].Batchable; count++ {
			if size += run[count].Size; size > limit {
				break
			}
		}
		err := p.sendTogether(ctx, run[:count])
		if errors.Is(err, errBatchRefused) {
			continue // with the lower limit
		}
		if rest := run[count:]; !isStored(err) && len(rest) > 0 && rest[0].placement != anyQueue {
			failAll(rest, earlierFailed(run[0], err))
			return
		}
		run = run[count:]
	}
}

func (p *DefaultProducer) sendTogether(ctx context.Context, entries []*outgoing) error {
	first, deadline := entries[0], p.deadline(ctx, time.Now())
	if len(entries) == 1 {
		first.err = p.deliver(ctx, first, deadline)
		return first.err
	}
	batch := p.newBatch(first)
	defer p.recycle(batch)
	for _, e := range entries {
		batch.addItem(e)
	}
	stored, err := p.deliverBatch(ctx, batch, deadline)
	for i, e := range entries {
		e.receipt, e.err = stored.item(i), err
	}
	return err
}

// batchLimit is the largest sum of sizes for a batch. Brokers do not tell producers their maxMessageSize,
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

// newBatch returns an empty batch that goes where first would.
func (p *DefaultProducer) newBatch(first *outgoing) *outgoing {
	batch := p.batches.Get().(*outgoing)
	batch.topic, batch.BornAt, batch.ID = first.topic, first.BornAt, first.ID
	if first.placement != anyQueue {
		batch.queue, batch.placement = first.queue, fixedQueue
	}
	return batch
}

func (s *outgoing) addItem(item *outgoing) {
	s.ownBody = s.topic.sender.AppendItem(s.ownBody, &item.Outgoing)
	s.Message.Body = s.ownBody
	s.Items++
	s.Size += item.Size
}

func (p *DefaultProducer) deliverBatch(ctx context.Context, batch *outgoing, deadline time.Time) (receipt, error) {
	err := p.deliver(ctx, batch, deadline)
	if transport.FailureOf(err) == transport.Illegal && !errors.Is(err, rocketmq.ErrOutcomeUnknown) {
		batch.topic.noteRefusedBatch(int64(batch.Size))
		err = errBatchRefused
	}
	return batch.receipt, err
}

// item returns one message's part of a batch's receipt.
func (r receipt) item(index int) receipt {
	if ids := r.stored.ItemOffsetIDs; len(ids) > 0 {
		r.stored.OffsetID = ids[min(index, len(ids)-1)]
		r.stored.Offset += int64(index)
	}
	return r
}
