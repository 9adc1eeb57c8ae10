package check

import (
	"sort"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// periods returns a checker for each stretch between the actions that breaks picks.
func (c *checker) periods(breaks func(history.FaultKind) bool) (periods []*checker) {
	var began history.Time
	for _, f := range c.Faults {
		if breaks(f.Kind) {
			periods = append(periods, c.within(history.Span{Began: began, Ended: f.Began}))
			began = f.Ended
		}
	}
	return append(periods, c.within(history.Span{Began: began, Ended: never}))
}

// within returns c with only a period's deliveries and commits in its indexes.
func (c *checker) within(period history.Span) *checker {
	part := *c
	part.period = period
	part.byQueue = cut(c.byQueue, period, func(d *history.Delivery) history.Time { return d.Began })
	part.commits = cut(c.commits, period, func(commit history.Commit) history.Time { return commit.Ended })
	return &part
}

// cut narrows lists that are sorted by at.
func cut[T any](lists map[history.Queue][]T, period history.Span, at func(T) history.Time) map[history.Queue][]T {
	narrowed := map[history.Queue][]T{}
	for q, list := range lists {
		from := func(t history.Time) int { return sort.Search(len(list), func(i int) bool { return at(list[i]) >= t }) }
		narrowed[q] = list[from(period.Began):from(period.Ended)]
	}
	return narrowed
}
