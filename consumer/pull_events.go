package consumer

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
)

// findStart returns where the group goes on in q, and reports a start that was in doubt.
func (c *core) findStart(ctx context.Context, q rocketmq.Queue, appearedLater bool) (startPosition, error) {
	found, err := starter{c.reader, c.offsetStore, c.group, c.start}.resolve(ctx, q, appearedLater)
	if found.unsaved && c.broadcast {
		err = nil // No other member depends on the store, and the next commit reports its failure.
	}
	if err == nil && found.doubt != "" {
		c.emit(rocketmq.Event{Kind: EventStartUncertain, Queue: q, Offset: found.offset, Detail: found.doubt})
	}
	return found, err
}

// reportMove raises the event, if any, that a pull from the given offset calls for.
func (c *core) reportMove(q rocketmq.Queue, from int64, result fetch.Result) {
	e := rocketmq.Event{Kind: EventOffsetMoved, Queue: q, Offset: result.Next, Address: result.Address}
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
		Kind: EventOffsetMoved, Queue: q, Offset: to,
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
