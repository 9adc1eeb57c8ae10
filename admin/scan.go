package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// A scan holds up to so many messages per queue, and so many bytes of decompressed bodies.
const (
	scanBatch = 32
	scanBytes = 4 << 20
)

// FindByTime yields the messages of a topic that were stored from one time up to, not including, another, oldest first.
// A zero time leaves that end open. It stops at the messages that were there when it began, and moves no group's offsets.
//
// A broker or a record that fails is yielded as an error with a nil message, and the rest follows if the loop goes on.
func (a *Admin) FindByTime(ctx context.Context, topic string, from, to time.Time, options ...Option) iter.Seq2[*rocketmq.Delivery, error] {
	return func(yield func(*rocketmq.Delivery, error) bool) {
		cursors, err := a.openCursors(ctx, a.ns.Wrap(topic), from, options)
		if err != nil && !yield(nil, err) {
			return
		}
		var ready []*cursor // sorted by next message
		refill := func(c *cursor) bool {
			if err := a.fill(ctx, c); err != nil && !yield(nil, c.broker.failed(err)) {
				return false
			}
			if len(c.buffered) > 0 && (to.IsZero() || c.buffered[0].StoredAt.Before(to)) {
				at, _ := slices.BinarySearchFunc(ready, c, func(a, b *cursor) int { return compareStored(&a.buffered[0], &b.buffered[0]) })
				ready = slices.Insert(ready, at, c)
			}
			return true
		}
		for _, c := range cursors {
			if !refill(c) {
				return
			}
		}
		for len(ready) > 0 {
			c := ready[0]
			ready = slices.Delete(ready, 0, 1)
			if !yield(c.take(), nil) || !refill(c) {
				return
			}
		}
	}
}

func (a *Admin) openCursors(ctx context.Context, wireTopic string, from time.Time, options []Option) ([]*cursor, error) {
	brokers, queues, err := a.route(ctx, wireTopic, options)
	if err != nil {
		return nil, err
	}
	return gather(brokers.readers(), func(b Broker) (cursors []*cursor, _ error) {
		ranges, err := a.queueRanges(ctx, b, wireTopic, queuesOn(queues, b).ReadQueues)
		if err != nil {
			return nil, err
		}
		for _, r := range ranges {
			start, err := a.locate(ctx, b, r, AtTime(from))
			if err != nil {
				return cursors, err
			}
			cursors = append(cursors, &cursor{broker: b, queue: convert.WireQueue(a.ns, r.Queue), next: start, end: r.MaxOffset})
		}
		return cursors, nil
	})
}

// read yields one queue's messages from an offset up to end, and stops at the first error.
func (a *Admin) read(ctx context.Context, b Broker, q protocol.Queue, from, end int64) iter.Seq2[*rocketmq.Delivery, error] {
	return func(yield func(*rocketmq.Delivery, error) bool) {
		c := cursor{broker: b, queue: q, next: from, end: end}
		for {
			if err := a.fill(ctx, &c); err != nil {
				yield(nil, err)
				return
			}
			if len(c.buffered) == 0 || !yield(c.take(), nil) {
				return
			}
		}
	}
}

// cursor reads the offsets from next up to end.
type cursor struct {
	broker    Broker
	queue     protocol.Queue
	next, end int64
	buffered  []rocketmq.Delivery
}

func (c *cursor) take() *rocketmq.Delivery {
	d := &c.buffered[0]
	c.buffered = c.buffered[1:]
	return d
}

// fill pulls until the cursor holds a message or is at its end. It passes damaged records and reports them;
// any other failure ends the cursor.
func (a *Admin) fill(ctx context.Context, c *cursor) (damage error) {
	for len(c.buffered) == 0 && c.next < c.end {
		records, next, err := a.pull(ctx, c)
		if err != nil {
			c.end = c.next
			return errors.Join(damage, err)
		}
		reached := c.next
		for budget := convert.NewBudget(scanBytes); len(records) > 0; {
			deliveries, err := budget.AppendDeliveries(nil, a.ns, c.broker.Name, records)
			c.buffered, records = append(c.buffered, deliveries...), nil
			if n := len(deliveries); n > 0 {
				reached = max(reached, deliveries[n-1].Offset+1)
			}
			if bad := (*convert.RecordError)(nil); errors.As(err, &bad) {
				damage, records = errors.Join(damage, fmt.Errorf("queue %s: %w", c.queue, err)), bad.Rest
				reached++
			}
			if err != nil && records == nil { // What was left undecoded is pulled again.
				next = min(next, max(reached, c.next+1))
			}
		}
		c.buffered = slices.DeleteFunc(c.buffered, func(d rocketmq.Delivery) bool { return d.Offset < c.next || d.Offset >= c.end })
		c.next = next
	}
	return damage
}

func (a *Admin) pull(ctx context.Context, c *cursor) (records []byte, next int64, _ error) {
	response, err := a.in.Call(ctx, c.broker.Address, protocol.NewRequest(protocol.ReqPull, &protocol.PullRequest{
		Group: protocol.ToolsConsumerGroup, Topic: c.queue.Topic, QueueID: c.queue.ID, Offset: c.next,
		MaxMessages: int32(min(c.end-c.next, scanBatch)), SysFlag: protocol.PullFlagExpression,
		Expression: protocol.AllTags, ExpressionType: protocol.ExpressionTag,
	}, nil))
	if err != nil {
		return nil, 0, err
	}
	switch response.Code {
	case protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved:
	default:
		return nil, 0, a.in.Refusal(c.broker.Address, response)
	}
	var header protocol.PullResponse
	if err := protocol.DecodeHeader(response, &header); err != nil {
		return nil, 0, err
	}
	switch {
	case header.NextOffset > c.next:
		return response.Body, header.NextOffset, nil
	case response.Code == protocol.PullRetryImmediately:
		return nil, 0, fmt.Errorf("%w: %s does not serve reads; a replica needs slaveReadEnable=true", rocketmq.ErrQueueUnavailable, c.broker.Address)
	}
	return response.Body, c.end, nil
}
