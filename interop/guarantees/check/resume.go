package check

import (
	"slices"
	"sort"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// checkResumes demands that in each calm every queue soon delivers a message that was sent in it, so it
// covers the producer, the broker and the consumer. Time for which the run was starved does not count.
func (c *checker) checkResumes() {
	for _, calm := range c.Calms {
		var slowest time.Duration
		for _, q := range calm.Queues {
			wait := history.Span{Began: c.ownerless(q, calm.Began), Ended: c.resumed(q, calm.Began)}
			if wait.Ended == never {
				c.found(SlowResume, "%v never resumed after %v", q, calm.Began)
				continue
			}
			starved := c.starvedIn(wait)
			took := wait.Length() - starved
			if slowest = max(slowest, took); took > calm.Limit {
				c.found(SlowResume, "%v waited %v, starved for %v of it; the limit is %v", q, wait, starved, calm.Limit)
			}
		}
		c.report.Resumes = append(c.report.Resumes, slowest)
		c.report.Calm += calm.Length()
		c.report.Starved += c.starvedIn(calm.Span)
	}
	slices.Sort(c.report.Resumes)
}

// resumed returns when q first delivered a message that was sent at or after t.
func (c *checker) resumed(q history.Queue, t history.Time) history.Time {
	deliveries := c.byQueue[q]
	for _, d := range deliveries[sort.Search(len(deliveries), func(i int) bool { return deliveries[i].Began >= t }):] {
		if c.Sends[d.Value].Began >= t {
			return d.Began
		}
	}
	return never
}

// ownerless returns the first time from t on at which no dead member's lock or lease can hold q.
func (c *checker) ownerless(q history.Queue, t history.Time) history.Time {
	free := t
	for _, f := range c.Faults {
		gone := f.Kind == history.KillMember || f.Kind == history.StopMember || f.Kind == history.Redeploy || f.Stopped
		if q.Stream.IsOrdered() && gone && f.Began < t {
			free = max(free, f.Ended+c.Rules.Lease)
		}
	}
	return free
}
