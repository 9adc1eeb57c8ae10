package consumer

import (
	"context"
	"fmt"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
)

// follow is the pull of a consumer that goes through a queue of a subscription.
func (c *core) follow(ctx context.Context, sub *subscription, trail *fetch.Trail, req fetch.Request) (fetch.Result, error) {
	// Apache's brokers do not check this for a pull that carries its filter.
	if c.broadcast && !c.settingsOn(ctx, req.Queue, broadcastChecks*c.rebalanceInterval).BroadcastEnabled &&
		!c.settingsOn(ctx, req.Queue, settingsAge).BroadcastEnabled {
		return fetch.Result{}, fmt.Errorf("%w: the settings of group %s on %s deny broadcasting", rocketmq.ErrPermissionDenied, c.group, req.Queue.Broker)
	}
	result, err := c.reader.Follow(ctx, trail, req)
	if sub.retry {
		result.Deliveries = slices.DeleteFunc(result.Deliveries, func(d rocketmq.Delivery) bool { return !sub.retries.Owns(&d) })
		for i := range result.Deliveries {
			c.nameOrigin(sub.retries, &result.Deliveries[i])
		}
	}
	return result, err
}

// nameOrigin gives a pop's retry the topic that it came from, which its record lacks.
func (c *core) nameOrigin(retries group.RetryTopic, d *rocketmq.Delivery) {
	if retries.WireOrigin != "" {
		d.Topic = c.in.Namespace().Unwrap(retries.WireOrigin)
	}
}

// reportMove raises the event, if any, that a pull from the given offset calls for.
func (c *core) reportMove(q rocketmq.Queue, from int64, result fetch.Result) {
	e := rocketmq.Event{Kind: EventOffsetMoved, Queue: q, Offset: result.Next, Count: max(result.Next-from, 0), Address: result.Address}
	switch result.Status {
	case fetch.Expired:
		e.Kind, e.Offset, e.Count = EventExpired, from, result.Next-from
		e.Detail = fmt.Sprintf("%d messages were deleted before they were read; going on from offset %d", e.Count, result.Next)
	case fetch.PastEnd:
		e.Detail = fmt.Sprintf("the broker's queue does not hold what precedes offset %d; going on from offset %d", from, result.Next)
	case fetch.Reset:
		e.Detail = fmt.Sprintf("an operator reset the offset from %d to %d", from, result.Next)
	default:
		return
	}
	c.emit(e)
}

// overtaken is the event for a stored offset that was found ahead of its reader.
func overtaken(q rocketmq.Queue, from, to int64) rocketmq.Event {
	return rocketmq.Event{
		Kind: EventOffsetMoved, Queue: q, Offset: to, Count: to - from,
		Detail: fmt.Sprintf("the group's offset was moved on from %d to %d by another member or an operator", from, to),
	}
}

func (c *core) reportUndecodable(q rocketmq.Queue, offset int64, err error) {
	c.emit(rocketmq.Event{
		Kind: EventUndecodable, Queue: q, Offset: offset, Count: 1, Err: err,
		Detail: "the record cannot be decoded, so the application does not get it",
	})
}

// pointersTo lists the elements of a slab.
func pointersTo(slab []rocketmq.Delivery) []*rocketmq.Delivery {
	deliveries := make([]*rocketmq.Delivery, len(slab))
	for i := range slab {
		deliveries[i] = &slab[i]
	}
	return deliveries
}
