package guarantees

import (
	"context"
	"errors"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

// grow gives every topic a queue that no group has seen.
func (in *injection) grow(ctx context.Context) error {
	return in.apply(ctx, func() error { return in.resizeAll(ctx, in.widest+1) })
}

// shrink takes write queues away while they hold unread messages.
func (in *injection) shrink(ctx context.Context) error {
	return in.apply(ctx, func() error {
		if err := in.fillEveryQueue(ctx, 1); err != nil {
			return err
		}
		return in.resizeAll(ctx, 1+in.detail%2)
	})
}

// fillEveryQueue opens all queues that the topics have ever had, and sends n messages to each.
func (r *run) fillEveryQueue(ctx context.Context, n int) error {
	err := r.resizeAll(ctx, r.widest)
	for ; n > 0 && err == nil; n-- {
		err = r.sendToEachQueue(ctx, r.producers.Probe)
	}
	return err
}

func (r *run) resizeAll(ctx context.Context, queues int) error {
	r.queues, r.widest = queues, max(r.widest, queues)
	return r.eachStream(func(stream history.Stream) error {
		_, err := r.admin.ResizeTopic(ctx, workload.Topic(stream), queues)
		return err
	})
}

// recreate deletes every topic with a backlog, and creates it again. A consumer can tell the new topic from the old only
// by an offset beyond a queue's end, so each queue gets several messages before, and one after until the groups have read it.
func (in *injection) recreate(ctx context.Context) error {
	defer in.pauseSending(ctx)()
	if err := in.fillEveryQueue(ctx, 4); err != nil {
		return err
	}
	if err := in.settle(ctx); err != nil {
		return err
	}
	in.fault.Discarded.Began = in.env.Clock.Now()
	if err := in.apply(ctx, func() error { return in.deleteAndCreate(ctx) }); err != nil {
		return err
	}
	if in.fault.Stopped && in.env.Version5 {
		// The offsets went with the topic, so the groups are new to it and begin at its end.
		if err := in.awaitReady(ctx); err != nil {
			return err
		}
		in.fault.Discarded.Ended = in.env.Clock.Now()
	}
	return in.eachStream(func(stream history.Stream) error {
		return await(ctx, "the group of "+stream.String()+" to be at the new topic's end", func() error { return in.caughtUp(ctx, stream) })
	})
}

func (in *injection) deleteAndCreate(ctx context.Context) error {
	if err := in.sendToEachQueue(ctx, in.producers.Probe); err != nil {
		return err
	}
	in.fault.Discarded.Ended = in.env.Clock.Now()
	if err := in.eachStream(func(stream history.Stream) error { return in.admin.DeleteTopic(ctx, workload.Topic(stream)) }); err != nil {
		return err
	}
	return errors.Join(in.wait(ctx), in.createStreams(ctx))
}

// caughtUp returns nil if a stream's group has committed the end of every queue.
func (r *run) caughtUp(ctx context.Context, stream history.Stream) error {
	plan, err := r.admin.PlanReset(ctx, workload.Group(stream), workload.Topic(stream), admin.AtEnd())
	for _, q := range plan {
		if q.From != q.To {
			return fmt.Errorf("%v is at %d, and ends at %d", q.Queue, q.From, q.To)
		}
	}
	return err
}
