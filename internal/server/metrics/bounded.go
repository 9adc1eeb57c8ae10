package metrics

import (
	"cmp"
	"maps"
	"slices"
)

// maxSeries is how many topics, groups or subscriptions get a series of their own in one metric.
const maxSeries = 2000

// overflow labels the sum of the rest. No topic or group can have this name.
const overflow = "(other)"

// subject is what a series is about. A metric may use only one of the two.
type subject struct{ group, topic string }

// bounded limits the series of one metric. A subject stays inside or outside the
// limit while it exists, so that a counter of the rest never falls.
type bounded struct {
	inside  map[subject]struct{}
	outside map[subject]int64 // with their last values
	gone    int64             // the last values of those outside that have been deleted
	spilled bool
}

// apply replaces the values outside the limit with their sum.
func (b *bounded) apply(values map[subject]int64, limit int, counter bool) {
	if b.inside == nil {
		b.inside, b.outside = make(map[subject]struct{}), make(map[subject]int64)
	}
	maps.DeleteFunc(b.inside, func(s subject, _ struct{}) bool { _, exists := values[s]; return !exists })
	for s, last := range b.outside {
		if value, exists := values[s]; !exists || counter && value < last {
			b.gone += last
			delete(b.outside, s)
		}
	}
	var rest int64
	for _, s := range slices.SortedFunc(maps.Keys(values), compareSubjects) {
		_, inside := b.inside[s]
		if _, outside := b.outside[s]; inside || !outside && len(b.inside) < limit {
			b.inside[s] = struct{}{}
			continue
		}
		b.outside[s], b.spilled = values[s], true
		rest += values[s]
		delete(values, s)
	}
	if counter {
		rest += b.gone
	}
	if b.spilled {
		values[subject{overflow, overflow}] += rest
	}
}

func compareSubjects(a, b subject) int {
	return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
}
