// Package resetplan sums up a reset, for the person who must agree to it.
package resetplan

import "github.com/rocketmqgo/rocketmq-go/admin"

// Effect is what a reset does to a group.
type Effect struct {
	Repeats int64 `json:"repeats"`
	Skips   int64 `json:"skips"`
	// Unknown counts the queues in which the group has no offset, so that neither figure covers them.
	Unknown int `json:"unknown"`
}

// EffectOf adds up a plan.
func EffectOf(plan []admin.OffsetChange) (e Effect) {
	for _, change := range plan {
		if change.From < 0 {
			e.Unknown++
		} else {
			e.Repeats += max(change.From-change.To, 0)
			e.Skips += max(change.To-change.From, 0)
		}
	}
	return e
}

// Exceeds reports whether e does more than was agreed to. It allows a tenth more, or a running group could never be reset.
func (e Effect) Exceeds(agreed Effect) bool {
	return e.Repeats > agreed.Repeats+agreed.Repeats/10 || e.Skips > agreed.Skips+agreed.Skips/10
}
