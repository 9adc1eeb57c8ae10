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
	for _, e := range entries {
		e.err = p.observe(ctx, e)
	}
	p.sendEntries(ctx, entries)
	results, failures := make([]Result, len(entries)), make([]error, len(entries))
	for i, e := range entries {
		results[i], failures[i] = p.finish(e, e.err)
	}
	if cmp.Or(failures...) != nil {
		return results, &BatchError{Errors: failures}
	}
	return results, nil
}

// sendEntries sets the receipt and the error of each entry that has not failed yet.
func (p *DefaultProducer) sendEntries(ctx context.Context, entries []*outgoing) {
	deadline := p.deadline(ctx, time.Now())
	for _, key := range sortedKeys(entries) { // In one order, two batches cannot deadlock.
		if err := p.queues.acquire(ctx, key, deadline); err != nil {
			failAll(entries, err)
			return
		}
		defer p.queues.release(key)
	}
	var senders errgroup.Group
	senders.SetLimit(parallelRuns)
	for _, run := range p.placeEntries(ctx, entries, deadline) {
		senders.Go(func() error { p.sendRun(ctx, run); return nil })
	}
	_ = senders.Wait() // The entries have the errors.
}

func sortedKeys(entries []*outgoing) []topicKey {
	keys := make([]topicKey, 0, len(entries))
	for _, e := range entries {
		if e.Message.ShardingKey != "" {
			keys = append(keys, e.topicKey())
		}
	}
	slices.SortFunc(keys, func(a, b topicKey) int { return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.key, b.key)) })
	return slices.Compact(keys)
}

// placeEntries groups the entries that can be sent by queue. A queue with only a topic stands for any.
func (p *DefaultProducer) placeEntries(ctx context.Context, entries []*outgoing, deadline time.Time) map[rocketmq.Queue][]*outgoing {
	runs := make(map[rocketmq.Queue][]*outgoing)
	plans, unrouted := make(map[*topic]*plan), make(map[*topic]error)
	stopped := make(map[topicKey]error) // for the later entries of a key that has failed
	for _, e := range entries {
		if plans[e.topic] == nil && unrouted[e.topic] == nil && e.err == nil {
			plans[e.topic], unrouted[e.topic] = p.plan(ctx, e.topic, deadline)
		}
		e.err = cmp.Or(e.err, unrouted[e.topic], stopped[e.topicKey()])
		if e.err == nil {
			e.err = p.place(e, plans[e.topic])
		}
		if e.err == nil {
			e.queue.Topic = e.topic.name
			runs[e.queue] = append(runs[e.queue], e)
		} else if key := e.topicKey(); key.key != "" && stopped[key] == nil {
			stopped[key] = earlierFailed(e, e.err)
		}
	}
	return runs
}

// failAll fails the entries that have not failed yet.
func failAll(entries []*outgoing, err error) {
	for _, e := range entries {
		e.err = cmp.Or(e.err, err)
	}
}

// sendRun sends entries that share a destination, in order.
func (p *DefaultProducer) sendRun(ctx context.Context, run []*outgoing) {
	for len(run) > 0 {
		count, size, limit := 1, run[0].Size, int(run[0].topic.batchLimit.Load())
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
	if errors.Is(err, errBatchRefused) {
		return err
	}
	for i, e := range entries {
		e.receipt, e.err = stored.item(i), err
	}
	return err
}

// newBatch returns an empty batch that goes where first would.
func (p *DefaultProducer) newBatch(first *outgoing) *outgoing {
	batch := p.batches.Get().(*outgoing)
	batch.topic, batch.BornAt, batch.ID, batch.Token = first.topic, first.BornAt, first.ID, first.Token
	batch.Message.ShardingKey = first.Message.ShardingKey
	if first.placement != anyQueue {
		batch.queue, batch.placement = first.queue, fixedQueue
	}
	return batch
}

func (s *outgoing) addItem(item *outgoing) {
	s.ownBody = s.topic.sender.AppendItem(s.ownBody, &item.Outgoing)
	s.Message.Body = s.ownBody
	if s.Message.ShardingKey != item.Message.ShardingKey {
		s.Message.ShardingKey = ""
	}
	s.Items++
	s.Size += item.Size
}

func (p *DefaultProducer) deliverBatch(ctx context.Context, batch *outgoing, deadline time.Time) (receipt, error) {
	err := p.deliver(ctx, batch, deadline)
	if mayPassInParts(err) {
		limit := &batch.topic.batchLimit
		limit.Store(min(limit.Load(), int64(batch.Size/2))) // A race with another refusal costs one more at worst.
		err = errBatchRefused
	}
	return batch.receipt, err
}

// mayPassInParts reports whether a broker surely refused a batch, perhaps for its size or just for being a batch.
func mayPassInParts(err error) bool {
	if err == nil || errors.Is(err, rocketmq.ErrOutcomeUnknown) {
		return false
	}
	failure := transport.FailureOf(err)
	answered := errors.As(err, new(*rocketmq.ResponseError)) && !errors.Is(err, rocketmq.ErrTopicNotFound)
	return failure == transport.Illegal || failure == transport.Refused && answered && !isStored(err)
}

// item returns one message's part of a batch's receipt.
func (r receipt) item(index int) receipt {
	if ids := r.stored.ItemOffsetIDs; len(ids) > 0 {
		r.stored.OffsetID = ids[min(index, len(ids)-1)]
		if r.stored.Offset >= 0 { // A static topic has none during a remapping.
			r.stored.Offset += int64(index)
		}
	}
	return r
}
