package check

import (
	"slices"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// checkOwners demands that calls on an ordered queue overlap only for different keys of one member,
// unless a member was not running, or the broker had just forgotten who owns the queue.
func (c *checker) checkOwners() {
	type call struct {
		*history.Delivery
		since history.Time // A member looks at its lock before a call, at some time after its key's previous one.
	}
	type line struct {
		member history.Member
		key    uint8
	}
	for q, deliveries := range c.byQueue {
		if !q.Stream.IsOrdered() {
			continue
		}
		var running []call
		lastEnded := map[line]history.Time{}
		for _, d := range deliveries {
			running = slices.DeleteFunc(running, func(other call) bool { return other.Ended <= d.Began })
			since := max(lastEnded[line{d.Member, d.Key}], d.Began-4*c.Rules.Lease)
			lastEnded[line{d.Member, d.Key}] = d.Ended
			i := slices.IndexFunc(running, func(other call) bool {
				if other.Member == d.Member {
					return other.Key == d.Key
				}
				return !c.forgot(q.Broker, d.Began) && !c.wasPaused(d, since) && !c.wasPaused(other.Delivery, other.since)
			})
			if i >= 0 {
				c.found(TwoOwners, "%v: member %d had offset %d at %v, and member %d offset %d at %v",
					q, running[i].Member, running[i].Offset, running[i].Span, d.Member, d.Offset, d.Span)
			}
			running = append(running, call{d, since})
		}
	}
}

// mixesOwners reports whether owners cannot be compared during an action, or across it.
func (c *checker) mixesOwners(action history.FaultKind) bool {
	return action.BreaksOffsets() && (action != history.Reset || !c.Rules.KeepsOwners)
}

// forgot reports whether, at t, a member may still trust a lock that the broker no longer knows.
func (c *checker) forgot(broker byte, t history.Time) bool {
	return !c.Rules.KeepsOwners && slices.ContainsFunc(c.Faults, func(f history.Fault) bool {
		return f.Kind.Forgets() && f.Broker == broker && f.Began <= t && t <= f.Ended+c.Rules.Lease
	})
}

// wasPaused reports whether the member was frozen between since and the call's end, or starved for a good part of its lease.
func (c *checker) wasPaused(d *history.Delivery, since history.Time) bool {
	frozen := slices.ContainsFunc(c.Faults, func(f history.Fault) bool {
		return f.Kind == history.FreezeMember && f.Member == d.Member && f.Overlaps(history.Span{Began: since, Ended: d.Ended})
	})
	return frozen || c.starvedIn(history.Span{Began: d.Began - c.Rules.Lease/2, Ended: d.Ended}) > c.Rules.Lease/2
}
