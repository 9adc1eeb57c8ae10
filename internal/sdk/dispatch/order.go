package dispatch

import (
	"cmp"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Order says which of a stream's messages may be with handlers at the same time. A source gives each queue a stream.
// Under any order a failed message is retried in place, and a call that has timed out still holds up the next.
type Order int

const (
	Unordered Order = iota
	// ByQueue makes one call at a time in each stream.
	ByQueue
	// ByKey makes one call at a time for each key of a stream.
	ByKey
)

// message is one of a batch, on its way through a stream.
type message struct {
	delivery *rocketmq.Delivery
	batch    Batch
	line     *line
	index    int   // in the batch
	number   int64 // in the stream
}

// lineName has a topic only in the stream of a retry topic, and a key only under ByKey.
type lineName struct{ topic, key string }

// line is the messages of a stream that start one after another. Under an order, it waits for those that have begun.
type line struct {
	stream  *Stream
	name    lineName
	waiting []message
	begun   int
	listed  bool // as ready or parked
	failing bool
}

// backlog is a stream's unsettled messages. The stream's lock guards it.
type backlog struct {
	ordered bool
	lines   map[lineName]*line
	ready   []*line // whose next message may start, the oldest first
	parked  []*line // of paused topics
	added   int64
	highest int64 // the number of the newest message that has begun
	waiting int
	begun   int
}

// add appends a message to its line, which must then be listed.
func (b *backlog) add(m message) {
	m.number = b.added
	m.line.waiting = append(m.line.waiting, m)
	b.added++
	b.waiting++
}

// list makes a line ready if it can go on, and reports whether that is news. It forgets a line that is finished.
func (b *backlog) list(l *line) bool {
	if len(l.waiting) == 0 && l.begun == 0 {
		delete(b.lines, l.name)
	}
	if l.listed || len(l.waiting) == 0 || b.ordered && l.begun > 0 {
		return false
	}
	at, _ := slices.BinarySearchFunc(b.ready, l, func(x, y *line) int { return cmp.Compare(x.waiting[0].number, y.waiting[0].number) })
	l.listed, b.ready = true, slices.Insert(b.ready, at, l)
	return true
}

// startable counts, up to most, the messages before the number end that one call could take.
func (b *backlog) startable(most int, end int64) (n int) {
	for _, l := range b.ready {
		if n >= most || l.waiting[0].number >= end {
			break
		}
		n += l.before(end)
	}
	return min(n, most)
}

func (l *line) before(end int64) int {
	if n := len(l.waiting); n == 0 || l.waiting[n-1].number < end {
		return n
	}
	return slices.IndexFunc(l.waiting, func(m message) bool { return m.number >= end })
}

// take appends n startable messages, in the stream's order.
func (b *backlog) take(into []message, n int, end int64) []message {
	b.waiting, b.begun = b.waiting-n, b.begun+n
	first, lines := len(into), 0
	for ; n > 0; lines++ {
		l := b.ready[0]
		taken := l.waiting[:min(n, l.before(end))]
		into, b.highest = append(into, taken...), max(b.highest, taken[len(taken)-1].number)
		l.waiting, l.begun, n = l.waiting[len(taken):], l.begun+len(taken), n-len(taken)
		clear(taken)
		if b.ordered || l.before(end) == 0 {
			l.listed, b.ready = false, slices.Delete(b.ready, 0, 1)
		}
	}
	if lines > 1 {
		slices.SortFunc(into[first:], func(x, y message) int { return cmp.Compare(x.number, y.number) })
	}
	return into
}

// release ends n begun messages of a line, of which those in again wait for another attempt.
// It reports whether the line has become ready.
func (b *backlog) release(l *line, n int, again []message) bool {
	l.begun, b.begun = l.begun-n, b.begun-n
	if len(again) > 0 {
		l.waiting, b.waiting = slices.Insert(l.waiting, 0, again...), b.waiting+len(again)
	}
	return b.list(l)
}

// park sets the first ready line aside until unpark.
func (b *backlog) park() {
	b.parked, b.ready = append(b.parked, b.ready[0]), slices.Delete(b.ready, 0, 1)
}

func (b *backlog) unpark() {
	for _, l := range b.parked {
		l.listed = false
		b.list(l)
	}
	b.parked = nil
}
