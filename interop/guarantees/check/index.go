package check

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

const never = history.Time(math.MaxInt64)

// fate sums up the deliveries of one message.
type fate struct {
	delivered     history.Time // when the first call began
	lastDelivered history.Time
	handled       history.Time // when the first success ended
	failed        history.Time // when the first failure ended
	lastFailed    history.Time
	lastAttempt   uint8 // the highest that failed
	dead          bool
}

// checker is a history with the indexes that the checks share.
type checker struct {
	*history.History
	report  *Report
	period  history.Span                          // of the sends, deliveries and commits whose offsets are compared
	fates   []fate                                // by value
	byQueue map[history.Queue][]*history.Delivery // without retries, by their beginning
	commits map[history.Queue][]history.Commit    // by their end
	starved []history.Span                        // disjoint and in order
}

func newChecker(h *history.History) *checker {
	c := &checker{
		History: h,
		report: &Report{
			Findings: map[Anomaly]Finding{}, Outcomes: map[history.Outcome]int{},
			Kinds: map[history.Kind]int{}, Faults: map[history.FaultKind]int{},
		},
		fates:   slices.Repeat([]fate{{delivered: never, handled: never, failed: never}}, len(h.Sends)),
		byQueue: map[history.Queue][]*history.Delivery{},
		commits: map[history.Queue][]history.Commit{},
		starved: union(h.Starved),
	}
	slices.SortFunc(h.Faults, func(a, b history.Fault) int { return cmp.Compare(a.Began, b.Began) })
	slices.SortFunc(h.Commits, func(a, b history.Commit) int { return cmp.Compare(a.Ended, b.Ended) })
	for _, commit := range h.Commits {
		c.commits[commit.Queue] = append(c.commits[commit.Queue], commit)
	}
	for i := range h.Deliveries {
		c.index(&h.Deliveries[i])
	}
	for _, deliveries := range c.byQueue {
		slices.SortFunc(deliveries, func(a, b *history.Delivery) int { return cmp.Compare(a.Began, b.Began) })
	}
	for _, value := range h.DeadLetters {
		if !c.wasSent(value) {
			c.found(Unwanted, "the dead letter %d was never sent", value)
		} else if !c.fates[value].dead {
			c.fates[value].dead = true
			c.report.DeadLetters++
		}
	}
	return c
}

func (c *checker) wasSent(v history.Value) bool { return v >= 0 && int(v) < len(c.Sends) }

func (c *checker) index(d *history.Delivery) {
	if !c.wasSent(d.Value) || c.Sends[d.Value].Queue.Stream != d.Queue.Stream {
		c.found(Unwanted, "%v offset %d holds %d, which was never sent there", d.Queue, d.Offset, d.Value)
		return
	}
	if !d.Retry {
		c.byQueue[d.Queue] = append(c.byQueue[d.Queue], d)
		if s := &c.Sends[d.Value]; c.Rules.ProxyPicksQueues && s.Queue.Broker == 0 && s.Offset == d.Offset {
			s.Queue = d.Queue
		}
	}
	f := &c.fates[d.Value]
	f.delivered, f.lastDelivered = min(f.delivered, d.Began), max(f.lastDelivered, d.Began)
	switch d.Result {
	case history.Handled:
		if f.handled != never {
			c.report.Repeats++
		}
		f.handled = min(f.handled, d.Ended)
	case history.Failed:
		c.report.Failures++
		f.failed, f.lastFailed = min(f.failed, d.Ended), max(f.lastFailed, d.Ended)
		f.lastAttempt = max(f.lastAttempt, d.Attempt)
	}
}

// finished returns the earliest time at which a message's queue may have moved past it.
func (c *checker) finished(v history.Value) history.Time {
	f, stream := c.fates[v], c.Sends[v].Queue.Stream
	switch {
	case f.dead && stream.IsPopped():
		return 0 // lost leases use up attempts, so no handler need have seen it
	case f.dead || !stream.IsOrdered():
		return min(f.handled, f.failed)
	}
	return f.handled
}

// during reports whether a fault of a matching kind overlaps span.
func (c *checker) during(span history.Span, match func(history.FaultKind) bool) bool {
	return slices.ContainsFunc(c.Faults, func(f history.Fault) bool { return f.Overlaps(span) && match(f.Kind) })
}

// starvedIn returns how much of span some process spent waiting for a CPU.
func (c *checker) starvedIn(span history.Span) (total time.Duration) {
	first := sort.Search(len(c.starved), func(i int) bool { return c.starved[i].Ended > span.Began })
	for _, s := range c.starved[first:] {
		if !s.Overlaps(span) {
			break
		}
		total += min(s.Ended, span.Ended) - max(s.Began, span.Began)
	}
	return total
}

func union(spans []history.Span) (merged []history.Span) {
	slices.SortFunc(spans, func(a, b history.Span) int { return cmp.Compare(a.Began, b.Began) })
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.Began <= merged[last].Ended {
			merged[last].Ended = max(merged[last].Ended, s.Ended)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}
