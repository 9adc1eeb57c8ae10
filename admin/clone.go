package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// PlanClone returns the changes that put the group to where the group from is, in each of its topics, and changes nothing.
// Pass the plan, or some of it, to [Admin.SetOffsets], after [Admin.EnsureGroup] if that group is new.
//
// Retries, dead letters and messages that from has popped but not acknowledged are not part of it.
// If a broker fails it returns no plan, since a group that has only some of its offsets starts the other queues afresh.
func (a *Admin) PlanClone(ctx context.Context, from, to string, options ...Option) ([]OffsetChange, error) {
	if a.ns.Wrap(from) == a.ns.Wrap(to) {
		return nil, errors.New("rocketmq: a group cannot be cloned to itself")
	}
	source, err := a.Backlog(ctx, from, options...)
	if err != nil {
		return nil, err
	}
	queues := slices.DeleteFunc(source.Queues, func(q QueueLag) bool { return protocol.IsRetryTopic(q.Queue.Topic) })
	if len(queues) == 0 {
		return nil, fmt.Errorf("%w: the brokers have no offsets of group %q", ErrNotFound, from)
	}
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	plan, err := gather(brokers.masters(), func(b Broker) ([]OffsetChange, error) {
		groups, err := a.groupConfigs(ctx, b)
		if err != nil {
			return nil, err
		}
		_, exists := groups[a.ns.Wrap(to)]
		held := slices.DeleteFunc(slices.Clone(queues), func(q QueueLag) bool { return q.Queue.Broker != b.Name })
		changes, errs := syncx.Map(maxParallel, held, func(q QueueLag) (change OffsetChange, err error) {
			change = OffsetChange{Queue: q.Queue, From: noOffset, To: q.Offset}
			if exists {
				change.From, err = a.committed(ctx, b, a.ns.Wrap(to), convert.WireQueue(a.ns, q.Queue))
			}
			return change, err
		})
		return changes, cmp.Or(errs...)
	})
	if err != nil {
		return nil, err
	}
	return plan, nil
}
