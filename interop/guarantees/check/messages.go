package check

import (
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// checkMessages compares what became of each message with what its sender was told.
func (c *checker) checkMessages() {
	for v, s := range c.Sends {
		f := c.fates[v]
		c.report.Outcomes[s.Outcome]++
		if s.Outcome == history.Acknowledged {
			c.report.Kinds[s.Kind]++
		}
		arrived := f.delivered != never || f.dead && s.Queue.Stream.IsPopped()
		switch {
		case s.Outcome == history.Refused || s.Outcome == history.RolledBack:
			if arrived || f.dead {
				c.found(Unwanted, "%d, sent at %v to %v", v, s.Span, s.Queue.Stream)
			} else if s.Outcome == history.RolledBack && s.Kind == history.OpenTransaction && !s.Checked {
				c.found(Unsettled, "%d, left open at %v on %v, was never checked", v, s.Span, s.Queue)
			}
		case !arrived && s.Outcome == history.Unknown:
		case f.handled == never && !f.dead && c.discarded(s):
			c.report.Discarded++
		case !arrived && (s.Kind == history.Transaction || s.Kind == history.OpenTransaction):
			c.found(Unsettled, "%d, committed at %v on %v, was never delivered (checked: %t)", v, s.Span, s.Queue, s.Checked)
		case !arrived && s.Kind == history.Timer && c.inReleaseGap(s.Due),
			arrived && f.handled == never && !f.dead && s.Queue.Stream == history.Push && c.inReleaseGap(f.lastFailed+history.RetryDelay):
			c.report.LostInReleaseGap++
		case !arrived:
			c.found(Lost, "%d, sent at %v to %v offset %d (timer: %t)", v, s.Span, s.Queue, s.Offset, s.Kind == history.Timer)
		case f.handled == never && !f.dead:
			c.found(DroppedRetry, "%d of %v, first delivered at %v", v, s.Queue, f.delivered)
		case s.Kind == history.Timer && f.delivered < s.Due:
			c.found(EarlyTimer, "%d of %v, due at %v, came %v early", v, s.Queue, s.Due, s.Due-f.delivered)
		case c.overRetried(s, f):
			c.found(ExtraRetry, "%d of %v, sent at %v, failed its attempt %d", v, s.Queue, s.Span, f.lastAttempt)
		}
	}
}

func (c *checker) inReleaseGap(due history.Time) bool {
	return slices.ContainsFunc(c.Faults, func(f history.Fault) bool {
		return f.Kind.FailsOver() && due <= f.Began && f.Began-due < c.Rules.ReleaseGap
	})
}

func (c *checker) discarded(s history.Send) bool {
	return slices.ContainsFunc(c.Faults, func(f history.Fault) bool { return f.Discards(s) })
}

// overRetried reports whether a message failed more often than any limit allows. Where a fault keeps
// it from the dead-letter queue or an operator brings it back, it rightly gets further attempts.
func (c *checker) overRetried(s history.Send, f fate) bool {
	addsAttempts := func(k history.FaultKind) bool { return !k.IsAction() || k == history.Redrive || k == history.Redeploy }
	return int(f.lastAttempt) > 1+c.Rules.MaxRetries && !c.during(history.Span{Began: s.Began, Ended: f.lastFailed}, addsAttempts)
}

func (c *checker) checkReplays() {
	c.report.Replays = len(c.Replays)
	for _, r := range c.Replays {
		if c.fates[r.Value].lastDelivered < r.Asked {
			c.found(NotReplayed, "%d of %v, asked for at %v (dead letter: %t)", r.Value, c.Sends[r.Value].Queue, r.Asked, c.fates[r.Value].dead)
		}
	}
}

// checkKeys demands that a key stays in its queue, and that no acknowledged message is begun before its key's
// previous one is finished. Repeats may come later, and a send with an unknown outcome may land anywhere.
func (c *checker) checkKeys() {
	type key struct {
		stream history.Stream
		id     uint8
	}
	previous := map[key]history.Value{}
	for v, s := range c.Sends {
		if s.Key == 0 || s.Outcome != history.Acknowledged || c.fates[v].delivered == never {
			continue
		}
		k := key{s.Queue.Stream, s.Key}
		if p, ok := previous[k]; ok {
			c.checkSuccessor(p, history.Value(v))
		}
		previous[k] = history.Value(v)
	}
}

// checkSuccessor compares v with p, its key's previous message.
func (c *checker) checkSuccessor(p, v history.Value) {
	before, s := c.Sends[p], c.Sends[v]
	begun, finished := c.fates[v].delivered, c.finished(p)
	switch {
	case before.Queue != s.Queue:
		if !c.during(history.Span{Began: before.Began, Ended: s.Ended}, history.FaultKind.MovesKeys) && !c.proxyMayMove(before, s) {
			c.found(KeyMoved, "key %d: %d went to %v at %v, and %d to %v at %v", s.Key, p, before.Queue, before.Span, v, s.Queue, s.Span)
		}
	case begun < finished && finished != never:
		if !c.during(history.Span{Began: before.Began, Ended: finished}, func(k history.FaultKind) bool { return k == history.Redeploy }) {
			c.found(OutOfOrder, "key %d: %d (%v offset %d) was begun at %v, but %d (offset %d) was not finished until %v",
				s.Key, v, s.Queue, s.Offset, begun, p, before.Offset, finished)
		}
	}
}

// proxyMayMove reports whether a proxy's route may have lacked a broker between two sends.
func (c *checker) proxyMayMove(before, after history.Send) bool {
	return c.Rules.ProxyPicksQueues && slices.ContainsFunc(c.Faults, func(f history.Fault) bool {
		return f.Kind.ChangesRoutes() && f.Began < after.Ended && before.Began < c.repaired(f)
	})
}

// checkDuplicates covers the time before the first fault.
func (c *checker) checkDuplicates() {
	steadyUntil := never
	if len(c.Faults) > 0 {
		steadyUntil = c.Faults[0].Began
	}
	first := map[history.Value]*history.Delivery{}
	for i := range c.Deliveries {
		d := &c.Deliveries[i]
		if d.Result != history.Handled || d.Ended >= steadyUntil || !c.wasSent(d.Value) {
			continue
		}
		if other := first[d.Value]; other == nil {
			first[d.Value] = d
		} else if !c.mayRepeat(d, other) {
			c.found(Duplicate, "%d, sent at %v, was handled %s and %s", d.Value, c.Sends[d.Value].Span, describeCall(other), describeCall(d))
		}
	}
}

func describeCall(d *history.Delivery) string {
	from := fmt.Sprintf("%v offset %d", d.Queue, d.Offset)
	if d.Retry {
		from = "a retry topic"
	}
	return fmt.Sprintf("at %v by member %d from %s", d.Span, d.Member, from)
}

// mayRepeat allows for the timeouts that an overloaded machine causes, which are faults too.
func (c *checker) mayRepeat(a, b *history.Delivery) bool {
	s := c.Sends[a.Value]
	storedTwice := a.Queue != b.Queue || a.Offset != b.Offset
	if storedTwice && (s.Length() >= c.Rules.AttemptTimeout || c.Rules.RepeatsCommits && s.Checked) {
		return true
	}
	earlier := min(a.Began, b.Began)
	lease := history.Span{Began: earlier - c.Rules.Lease, Ended: earlier + c.Rules.Lease}
	return (s.Queue.Stream.IsPopped() || s.Queue.Stream.IsOrdered()) && c.starvedIn(lease) > c.Rules.Lease/2
}
