package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// A reset through the clients is repeated when their commits overtake it, after a pause that grows by resetPause.
const (
	resetAttempts = 10
	resetPause    = 70 * time.Millisecond // no divisor of the usual commit intervals
)

// Position is a place in every queue of a topic. The zero value is invalid, so that a reset is never an accident.
type Position struct {
	set    bool
	time   time.Time
	offset int64 // used if time is zero
}

// AtStart is the oldest message that a queue holds.
func AtStart() Position { return AtOffset(0) }

// AtEnd is just past the newest message.
func AtEnd() Position { return AtOffset(math.MaxInt64) }

// AtTime is the first message stored at or after t, or else the end.
func AtTime(t time.Time) Position { return Position{set: true, time: t} }

// AtOffset is that offset, or the nearest that the queue holds.
func AtOffset(offset int64) Position { return Position{set: true, offset: offset} }

// OffsetChange moves a group in one queue.
type OffsetChange struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// Queue is where the group moves.
	Queue rocketmq.Queue `json:"queue"`
	// From is the committed offset, or -1 if there is none. To is the next offset that the group will read.
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// PlanReset returns what [Admin.ResetOffsets] would do, and changes nothing.
// Pass the plan, or some of it, to [Admin.SetOffsets].
func (a *Admin) PlanReset(ctx context.Context, group, topic string, to Position, options ...Option) ([]OffsetChange, error) {
	if !to.set {
		return nil, errors.New("rocketmq: no position to reset to")
	}
	wireTopic := a.ns.Wrap(topic)
	brokers, queues, err := a.route(ctx, wireTopic, options)
	if err != nil {
		return nil, err
	}
	return gather(brokers.masters(), func(b Broker) ([]OffsetChange, error) {
		ranges, err := a.queueRanges(ctx, b, wireTopic, queuesOn(queues, b).ReadQueues)
		if err != nil {
			return nil, err
		}
		plan, errs := syncx.Map(maxParallel, ranges, func(r QueueRange) (change OffsetChange, err error) {
			change.Queue = r.Queue
			if change.From, err = a.committed(ctx, b, a.ns.Wrap(group), convert.WireQueue(a.ns, r.Queue)); err == nil {
				change.To, err = a.locate(ctx, b, r, to)
			}
			return change, err
		})
		if err := cmp.Or(errs...); err != nil {
			return nil, err
		}
		return plan, nil
	})
}

func (a *Admin) locate(ctx context.Context, b Broker, r QueueRange, to Position) (int64, error) {
	if to.time.IsZero() {
		return min(max(to.offset, r.MinOffset), r.MaxOffset), nil
	}
	// 4.9 answers with any message of the nearest millisecond, on either side. So aim early and read forward.
	q, millis := convert.WireQueue(a.ns, r.Queue), to.time.UnixMilli()
	near, err := a.offset(ctx, b, protocol.ReqOffsetAtTime, &protocol.OffsetAtTimeRequest{Topic: q.Topic, QueueID: q.ID, Time: millis - 1})
	if err != nil {
		return 0, err
	}
	for d, err := range a.read(ctx, b, q, max(near, r.MinOffset), r.MaxOffset) {
		if err != nil {
			return 0, err
		}
		if d.StoredAt.UnixMilli() >= millis {
			return d.Offset, nil
		}
	}
	return r.MaxOffset, nil
}

// ResetOffsets moves a group to a position in every queue of a topic, forwards or backwards, whether it is running or not.
// It returns the changes that it made. While a broker fails or is missing it changes nothing; use [OnBrokers] to reset the others.
func (a *Admin) ResetOffsets(ctx context.Context, group, topic string, to Position, options ...Option) ([]OffsetChange, error) {
	plan, err := a.PlanReset(ctx, group, topic, to, options...)
	if err != nil {
		return nil, err
	}
	return a.SetOffsets(ctx, group, plan)
}

// SetOffsets moves a group to the To of each change, and returns those that it made. The group must exist.
//
// Running members follow: on 5.x with their next pull, which a long poll can hold back for 15 s; on 4.9 when the broker
// tells them, which also restarts the topic's other queues on that broker from their committed offsets.
func (a *Admin) SetOffsets(ctx context.Context, group string, changes []OffsetChange, options ...Option) ([]OffsetChange, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	byBroker := make(map[string][]OffsetChange)
	for _, change := range changes {
		if change.To < 0 {
			return nil, fmt.Errorf("rocketmq: the offset for %s is negative", change.Queue)
		}
		byBroker[change.Queue.Broker] = append(byBroker[change.Queue.Broker], change)
	}
	brokers, err := a.named(ctx, options, slices.Collect(maps.Keys(byBroker))...)
	if err != nil {
		return nil, err
	}
	return gather(brokers.masters(), func(b Broker) ([]OffsetChange, error) {
		return a.setOffsetsOn(ctx, b, a.ns.Wrap(group), byBroker[b.Name])
	})
}

func (a *Admin) setOffsetsOn(ctx context.Context, b Broker, wireGroup string, changes []OffsetChange) ([]OffsetChange, error) {
	known, err := a.groupConfigs(ctx, b)
	if _, exists := known[wireGroup]; !exists {
		return nil, cmp.Or(err, noSuchGroup(a.ns.Unwrap(wireGroup)))
	}
	settings, err := a.settings(ctx, b)
	if err != nil {
		return nil, err
	}
	// Without this setting a broker ignores the queue and offset of a request, and would reset the whole topic by time.
	if settings["useServerSideResetOffset"] != "true" {
		if err := a.resetThroughClients(ctx, b, wireGroup, changes); err != nil {
			return nil, err
		}
		return changes, nil
	}
	for i, change := range changes {
		q := convert.WireQueue(a.ns, change.Queue)
		header := &protocol.ResetOffsetsRequest{Topic: q.Topic, Group: wireGroup, Time: -1, Force: true, QueueID: q.ID, Offset: change.To}
		if err := a.command(ctx, b.Address, protocol.ReqResetOffsets, header, nil); err != nil {
			return changes[:i], err
		}
	}
	return changes, nil
}

// resetThroughClients works round a protocol that can name only a time. It commits the offsets, and then asks for a
// reset to the end that may not move forward, for which the broker sends the members exactly what is committed.
func (a *Admin) resetThroughClients(ctx context.Context, b Broker, wireGroup string, changes []OffsetChange) error {
	byTopic := make(map[string]protocol.QueueMap[int64])
	for _, change := range changes {
		q := convert.WireQueue(a.ns, change.Queue)
		if byTopic[q.Topic] == nil {
			byTopic[q.Topic] = protocol.QueueMap[int64]{}
		}
		byTopic[q.Topic][q] = change.To
	}
	for topic, targets := range byTopic {
		taken := false
		for attempt := 0; !taken; attempt++ {
			if attempt == resetAttempts {
				return errors.New("the group's commits keep overtaking the reset; stop its members and try again")
			}
			// Members commit whatever was announced last. That must arrive first, or it overtakes this attempt too.
			err := syncx.Sleep(ctx, time.Duration(attempt)*resetPause)
			if err == nil {
				taken, err = a.commitAndAnnounce(ctx, b, wireGroup, topic, targets)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Admin) commitAndAnnounce(ctx context.Context, b Broker, wireGroup, wireTopic string, targets protocol.QueueMap[int64]) (taken bool, _ error) {
	_, errs := syncx.Map(maxParallel, slices.Collect(maps.Keys(targets)), func(q protocol.Queue) (none struct{}, _ error) {
		return none, a.command(ctx, b.Address, protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: wireGroup, Topic: q.Topic, QueueID: q.ID, Offset: targets[q]}, nil)
	})
	if err := cmp.Or(errs...); err != nil {
		return false, err
	}
	online, err := a.consumerConnections(ctx, b, wireGroup)
	if err != nil || len(online.Connections) == 0 {
		return true, err
	}
	header := &protocol.ResetOffsetsRequest{Topic: wireTopic, Group: wireGroup, Time: -1, QueueID: protocol.Absent, Offset: protocol.Absent}
	announced, err := query[protocol.OffsetTable](ctx, a, b.Address, protocol.ReqResetOffsets, header)
	if err != nil {
		return false, err
	}
	for q, offset := range announced.Offsets {
		if want, ours := targets[q]; ours && offset != want {
			return false, nil
		}
	}
	return true, nil
}
