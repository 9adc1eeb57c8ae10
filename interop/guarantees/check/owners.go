package check

import (
	"slices"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// checkOwners demands that calls on an ordered queue do not overlap, unless a member was not
// running, or the broker had just forgotten who owns the queue.
func (c *checker) checkOwners() {
	for q, deliveries := range c.byQueue {
		if !q.Stream.IsOrdered() {
			continue
		}
		var longest *history.Delivery // of the calls so far, the one that ends last
		var longestSince history.Time
		lastEnded := map[history.Member]history.Time{}
		for _, d := range deliveries {
			// A member looks at its lock before a call, at some time after its previous one.
			since := max(lastEnded[d.Member], d.Began-4*c.Rules.Lease)
			if longest != nil && d.Began < longest.Ended {
				excused := d.Member != longest.Member &&
					(c.forgot(q.Broker, d.Began) || c.wasPaused(d, since) || c.wasPaused(longest, longestSince))
				if !excused {
					c.found(TwoOwners, "%v: member %d had offset %d at %v, and member %d offset %d at %v",
						q, longest.Member, longest.Offset, longest.Span, d.Member, d.Offset, d.Span)
				}
			}
			if lastEnded[d.Member] = d.Ended; longest == nil || d.Ended > longest.Ended {
				longest, longestSince = d, since
			}
		}
	}
}

// forgot reports whether, at t, a member may still trust a lock that the broker no longer knows.
func (c *checker) forgot(broker byte, t history.Time) bool {
	return slices.ContainsFunc(c.Faults, func(f history.Fault) bool {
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
