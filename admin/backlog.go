package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// parallelBacklogs bounds the groups that are examined at once, each of which makes several calls at a time.
const parallelBacklogs = 8

// GroupState says what a group's lag is worth. Later releases may add more.
type GroupState string

// The states of a group.
const (
	// GroupRunning has members, and GroupStopped has none but has offsets.
	GroupRunning GroupState = "running"
	GroupStopped GroupState = "stopped"
	// GroupNeverRan has neither members nor offsets, so its lag is not 0 but unknown.
	// Brokers cannot tell it from a stopped group that keeps its offsets elsewhere.
	GroupNeverRan GroupState = "never-ran"
	// GroupBroadcasting has members that keep their own offsets, so its lag is unknown.
	GroupBroadcasting GroupState = "broadcasting"
	// GroupUnknown has no trace on the brokers that answered.
	GroupUnknown GroupState = "unknown"
)

// Backlog is a group's lag, with what it takes to judge it.
type Backlog struct {
	// Group has no namespace.
	Group string `json:"group"`
	// State says whether the lag means anything. Without Queues it does not.
	State GroupState `json:"state"`
	Lag
	// Members counts those that are connected.
	Members int `json:"members"`
	// WaitingSince is when the oldest message from the group's offsets on was stored, or zero if there is none.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
}

// Backlog is [Admin.Lag] with the group's state, and the age of the oldest message that waits for it.
func (a *Admin) Backlog(ctx context.Context, group string, options ...Option) (Backlog, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return Backlog{}, err
	}
	return a.backlog(ctx, brokers.readers(), group, nil)
}

// Backlogs returns that of every group but the system's, by name. It is partial as a whole: if a broker fails, any may be too low.
func (a *Admin) Backlogs(ctx context.Context, options ...Option) ([]Backlog, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	groups, listErr := a.Groups(ctx, options...)
	groups = slices.DeleteFunc(groups, func(g Group) bool { return g.System })
	backlogs, errs := syncx.Map(parallelBacklogs, groups, func(g Group) (Backlog, error) { return a.backlog(ctx, brokers.readers(), g.Name, listErr) })
	return backlogs, merge(append(errs, listErr)...)
}

// backlog leaves alone the brokers that have failed earlier, so that one which hangs is waited for only once.
func (a *Admin) backlog(ctx context.Context, brokers []Broker, group string, failed error) (Backlog, error) {
	b := Backlog{Group: group, State: GroupUnknown}
	members, err := a.members(ctx, without(brokers, failed), group)
	failed = merge(failed, err)
	if names := answered(brokers, failed); len(names) > 0 {
		b.Lag, err = a.Lag(ctx, group, OnBrokers(names...))
		failed = merge(failed, err)
	}
	oldest, err := gather(without(brokers, failed), func(on Broker) ([]time.Time, error) { return a.oldestWaiting(ctx, on, b.Queues) })
	if failed = merge(failed, err); len(oldest) > 0 {
		b.WaitingSince = slices.MinFunc(oldest, time.Time.Compare)
	}
	switch b.Members = len(members.Connections); {
	case members.Broadcasting:
		b.State, b.Lag, b.WaitingSince = GroupBroadcasting, Lag{}, time.Time{} // Apache reports offsets of 0 for it.
	case b.Members > 0:
		b.State = GroupRunning
	case len(b.Queues) > 0:
		b.State = GroupStopped
	case failed == nil:
		b.State = GroupNeverRan
	}
	return b, failed
}

// oldestWaiting returns the store time of the next message in each of a broker's queues that has one.
func (a *Admin) oldestWaiting(ctx context.Context, b Broker, queues []QueueLag) ([]time.Time, error) {
	behind := slices.DeleteFunc(slices.Clone(queues), func(q QueueLag) bool { return q.Queue.Broker != b.Name || q.Offset >= q.MaxOffset })
	times, errs := syncx.Map(parallelBacklogs, behind, func(q QueueLag) (time.Time, error) {
		records, _, err := a.pull(ctx, &cursor{broker: b, queue: convert.WireQueue(a.ns, q.Queue), next: q.Offset, end: q.Offset + 1})
		if hasCode(err, protocol.NoPermission) { // The topic denies reads, which is no reason to withhold the lag.
			return time.Time{}, nil
		}
		var record protocol.Record
		_, _ = record.Decode(records) // One that has just expired has no time.
		return timeOf(record.StoreTime), err
	})
	return slices.DeleteFunc(times, time.Time.IsZero), cmp.Or(errs...)
}

// without returns the brokers that are not among the failures of a gather.
func without(brokers []Broker, err error) []Broker {
	partial := new(PartialError)
	errors.As(err, &partial)
	return slices.DeleteFunc(slices.Clone(brokers), func(b Broker) bool {
		return slices.ContainsFunc(partial.Failures, func(f Failure) bool { return f.Broker == b.Name })
	})
}

// answered is without, by name.
func answered(brokers []Broker, err error) (names []string) {
	for _, b := range without(brokers, err) {
		names = append(names, b.Name)
	}
	return names
}
