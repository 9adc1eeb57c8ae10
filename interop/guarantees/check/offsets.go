package check

import (
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// handOver is how long before an episode a commit may have been made and still be undone by a late one.
const handOver = 2 * time.Second

// contents returns what acknowledgements and deliveries say each offset holds, and calls conflict where they disagree.
func (c *checker) contents(conflict func(q history.Queue, offset int64, a, b history.Value)) map[history.Queue]map[int64]history.Value {
	queues := map[history.Queue]map[int64]history.Value{}
	note := func(q history.Queue, offset int64, v history.Value) {
		if queues[q] == nil {
			queues[q] = map[int64]history.Value{}
		}
		if known, ok := queues[q][offset]; !ok {
			queues[q][offset] = v
		} else if known != v {
			conflict(q, offset, known, v)
		}
	}
	for v, s := range c.Sends {
		if s.Kind == history.Plain && s.Outcome == history.Acknowledged && s.Queue.Broker != 0 && c.period.Began <= s.Began && s.Ended < c.period.Ended {
			note(s.Queue, s.Offset, history.Value(v))
		}
	}
	for q, deliveries := range c.byQueue {
		for _, d := range deliveries {
			note(q, d.Offset, d.Value)
		}
	}
	return queues
}

// checkOffsets looks at what each offset holds, and at whether it was finished when a commit passed it.
func (c *checker) checkOffsets() {
	queues := c.contents(func(q history.Queue, offset int64, a, b history.Value) {
		c.found(SharedOffset, "%v offset %d holds %d, sent at %v, and %d, sent at %v", q, offset, a, c.Sends[a].Span, b, c.Sends[b].Span)
	})
	for q, values := range queues {
		if q.Stream == history.Pop {
			continue // its offset moves when a message is leased
		}
		offsets := slices.Sorted(maps.Keys(values))
		for _, commit := range c.commits[q] {
			for ; len(offsets) > 0 && offsets[0] < commit.Offset; offsets = offsets[1:] {
				if v := values[offsets[0]]; c.finished(v) > commit.Ended {
					c.found(EarlyCommit, "%v was at %d by %v, while %d at offset %d was unfinished", q, commit.Offset, commit.Ended, v, offsets[0])
				}
			}
		}
	}
}

// checkRewinds demands that neither the stored offset nor a consumer goes back behind a commit that was safe.
func (c *checker) checkRewinds() {
	for q, commits := range c.commits {
		if c.Rules.FailoverForgetsPops && q.Stream.IsPopped() {
			continue
		}
		highest := make([]int64, len(commits)+1) // of the commits before each index
		for i, commit := range commits {
			highest[i+1] = max(highest[i], commit.Offset)
		}
		horizon := c.horizons(q.Broker)
		floor := func(t history.Time) int64 {
			safe := horizon(t)
			return highest[sort.Search(len(commits), func(i int) bool { return commits[i].Ended >= safe })]
		}
		for _, commit := range commits {
			if safe := min(floor(commit.Began), floor(commit.Ended)); commit.Offset < safe {
				c.found(Rewind, "the stored offset of %v was %d at %v, after %d", q, commit.Offset, commit.Span, safe)
			}
		}
		if q.Stream == history.Pop {
			continue
		}
		for _, d := range c.byQueue[q] {
			if safe := floor(d.Began); d.Offset < safe {
				c.found(Rewind, "member %d got %v offset %d at %v, after a commit of %d", d.Member, q, d.Offset, d.Span, safe)
			}
		}
	}
}

// horizons returns a function that says, for a time, which of a broker's commits must still hold: those
// seen before the result. Faults may undo the commits of their episode, and a crash those not yet on disk.
func (c *checker) horizons(broker byte) func(history.Time) history.Time {
	after := make([]history.Time, len(c.Faults))
	var episodeBegan history.Time
	for i, f := range c.Faults {
		if i == 0 || f.Episode != c.Faults[i-1].Episode {
			episodeBegan = f.Began
		}
		after[i] = episodeBegan - handOver
		for _, crash := range slices.Backward(c.Faults[:i+1]) {
			if crash.Kind.Forgets() && crash.Broker == broker && c.repaired(crash) > after[i] {
				after[i] = min(after[i], crash.Began-c.Rules.OffsetLag)
			}
		}
	}
	return func(t history.Time) history.Time {
		if begun := sort.Search(len(c.Faults), func(i int) bool { return c.Faults[i].Began > t }); begun > 0 {
			return after[begun-1]
		}
		return t
	}
}

// repaired returns when consumers could begin to commit again what a crash forgot. A restarted broker may be out of the routes for long.
func (c *checker) repaired(crash history.Fault) history.Time {
	repaired := never
	for _, calm := range c.Calms {
		if calm.Began >= crash.Ended {
			repaired = min(repaired, calm.Ended)
		}
	}
	if repaired == never {
		return crash.Ended
	}
	return repaired
}
