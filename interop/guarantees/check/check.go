// Package check finds broken promises in a history. It does no I/O.
package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// Anomaly is a kind of broken promise.
type Anomaly string

const (
	Lost          Anomaly = "acknowledged but never delivered"
	Unwanted      Anomaly = "delivered though refused, rolled back or never sent"
	SharedOffset  Anomaly = "two messages at one offset"
	OutOfOrder    Anomaly = "key out of order"
	KeyMoved      Anomaly = "key moved to another queue"
	TwoOwners     Anomaly = "two live owners of an ordered queue"
	EarlyCommit   Anomaly = "commit past unfinished work"
	Rewind        Anomaly = "rewind that nobody asked for"
	EarlyTimer    Anomaly = "timer fired early"
	Unsettled     Anomaly = "transaction never settled"
	DroppedRetry  Anomaly = "failure reached neither retry nor dead letter"
	ExtraRetry    Anomaly = "retried beyond the group's limit"
	NotReplayed   Anomaly = "not delivered again after a redrive or a reset"
	Duplicate     Anomaly = "duplicate without a fault"
	SlowResume    Anomaly = "queue slow to resume"
	LeakedHandles Anomaly = "leaked goroutines or sockets"
)

// maxExamples bounds the cases that are described for each anomaly.
const maxExamples = 8

// Finding counts the cases of one anomaly and describes the first few.
type Finding struct {
	Count    int
	Examples []string
}

// Report is the verdict on a history.
type Report struct {
	Findings map[Anomaly]Finding // empty if every promise was kept

	Outcomes    map[history.Outcome]int
	Kinds       map[history.Kind]int // of acknowledged messages
	Faults      map[history.FaultKind]int
	Failures    int // handler calls that failed
	Repeats     int // successful calls beyond a message's first
	DeadLetters int
	Replays     int // deliveries that a redrive or a reset asked for
	Discarded   int // acknowledged messages that an operator deleted or reset past before they were finished
	// LostInReleaseGap counts the losses that history.Rules.ReleaseGap allows.
	LostInReleaseGap int
	// Resumes has, for each calm and in ascending order, the time that its slowest queue took, as judged.
	Resumes []time.Duration
	// Starved is how much of the calms' time, Calm, was not counted because the machine was overloaded.
	Starved, Calm time.Duration
}

// History checks h, and sorts its records while doing so.
func History(h *history.History) *Report {
	c := newChecker(h)
	c.checkMessages()
	c.checkReplays()
	c.checkKeys()
	for _, period := range c.periods(history.FaultKind.BreaksOffsets) {
		period.checkOffsets()
		period.checkRewinds()
	}
	for _, period := range c.periods(c.mixesOwners) {
		period.checkOwners()
	}
	c.checkDuplicates()
	c.checkResumes()
	for _, leak := range h.Leaks {
		if leak.Goroutines > 0 || leak.Sockets > 0 {
			c.found(LeakedHandles, "%s left %d goroutines and %d sockets", leak.Process, leak.Goroutines, leak.Sockets)
		}
	}
	for _, f := range h.Faults {
		c.report.Faults[f.Kind]++
	}
	return c.report
}

func (c *checker) found(anomaly Anomaly, format string, args ...any) {
	finding := c.report.Findings[anomaly]
	if finding.Count++; finding.Count <= maxExamples {
		finding.Examples = append(finding.Examples, fmt.Sprintf(format, args...))
	}
	c.report.Findings[anomaly] = finding
}

// Anomalies lists what was found.
func (r *Report) Anomalies() []Anomaly { return slices.Sorted(maps.Keys(r.Findings)) }

func (r *Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "messages: %d acknowledged (%d timers, %d transactions), %d refused, %d unknown, %d rolled back\n",
		r.Outcomes[history.Acknowledged], r.Kinds[history.Timer], r.Kinds[history.Transaction]+r.Kinds[history.OpenTransaction],
		r.Outcomes[history.Refused], r.Outcomes[history.Unknown], r.Outcomes[history.RolledBack])
	fmt.Fprintf(&b, "handlers: %d failures, %d dead letters, %d repeats\n", r.Failures, r.DeadLetters, r.Repeats)
	total, kinds := 0, []string(nil)
	for _, kind := range slices.Sorted(maps.Keys(r.Faults)) {
		total += r.Faults[kind]
		kinds = append(kinds, fmt.Sprint(r.Faults[kind], " ", kind))
	}
	fmt.Fprintf(&b, "faults: %d (%s)\n", total, strings.Join(kinds, ", "))
	if r.Replays > 0 || r.Discarded > 0 {
		fmt.Fprintf(&b, "operator: %d messages redriven or reset over, %d deleted or reset past\n", r.Replays, r.Discarded)
	}
	if n := len(r.Resumes); n > 0 {
		fmt.Fprintf(&b, "slowest queue to resume, over %d calms: median %.2f s, worst %.2f s; starved for %.1f s of their %.1f s\n",
			n, r.Resumes[n/2].Seconds(), r.Resumes[n-1].Seconds(), r.Starved.Seconds(), r.Calm.Seconds())
	}
	if r.LostInReleaseGap > 0 {
		fmt.Fprintf(&b, "LOST, as this cluster is known to: %d timers or retries that fell due just before a failover\n", r.LostInReleaseGap)
	}
	for _, anomaly := range r.Anomalies() {
		fmt.Fprintf(&b, "ANOMALY %s: %d\n  %s\n", anomaly, r.Findings[anomaly].Count, strings.Join(r.Findings[anomaly].Examples, "\n  "))
	}
	if len(r.Findings) == 0 {
		b.WriteString("no anomalies\n")
	}
	return b.String()
}
