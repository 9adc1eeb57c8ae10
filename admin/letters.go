package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// LetterState says what has been done about a dead letter. The cluster keeps it, so every operator sees the same.
type LetterState string

// The states of a dead letter. A redriven message that fails again becomes another letter, which is open.
const (
	LetterOpen      LetterState = "open"
	LetterRedriven  LetterState = "redriven"
	LetterDiscarded LetterState = "discarded"
)

// LetterStates lists every state, for a [LetterFilter] that is to leave no letter out.
func LetterStates() []LetterState { return []LetterState{LetterOpen, LetterRedriven, LetterDiscarded} }

func (s LetterState) isKnown() bool { return slices.Contains(LetterStates(), s) }

// Letter is a message that a group gave up on.
type Letter struct {
	// Delivery has the topic that the message was sent to. Its Queue, Offset and StoredAt are the letter's own.
	*rocketmq.Delivery
	// State is as of MarkedAt, which is zero for an open letter.
	State    LetterState
	MarkedAt time.Time
	// Cause is the last error, on one line of at most 1,024 bytes. It is empty unless this SDK's consumer could record it.
	Cause string
	// Attempts is the Attempt of the last delivery, and FailedAt when the group gave up.
	// Where no consumer recorded them, they are the broker's count and StoredAt.
	Attempts int
	FailedAt time.Time
	// Damage says why the body cannot be decoded, and is otherwise nil. Such a letter has no Body and can only be discarded.
	Damage error
}

// LetterPlace names one dead letter.
type LetterPlace struct {
	// Queue and Offset are the letter's.
	Queue  rocketmq.Queue `json:"queue"`
	Offset int64          `json:"offset"`
}

// LetterFilter selects the dead letters that meet all of its fields. The zero value selects the open ones.
type LetterFilter struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// States is only LetterOpen if empty.
	States []LetterState
	// Topic is the one that the message was sent to.
	Topic string
	// From and To bound StoredAt, as in [Admin.FindByTime].
	From, To time.Time
	// MarkedBefore, if set, leaves out the letters that were redriven or discarded from then on. With it, a redrive of
	// redriven letters can go on after an interruption.
	MarkedBefore time.Time
	// Cause is a part of the letter's, in any case.
	Cause string
	// IDs are message ids, in any case, and Places are single letters. An empty list selects any.
	IDs    []string
	Places []LetterPlace
}

func (f *LetterFilter) wants(s LetterState) bool {
	return slices.Contains(f.States, s) || len(f.States) == 0 && s == LetterOpen
}

// matches judges all but the place.
func (f *LetterFilter) matches(l *Letter) bool {
	return f.wants(l.State) && (f.Topic == "" || f.Topic == l.Topic) &&
		l.StoredAt.Compare(f.From) >= 0 && (f.To.IsZero() || l.StoredAt.Before(f.To)) &&
		(f.MarkedBefore.IsZero() || l.MarkedAt.Before(f.MarkedBefore)) &&
		strings.Contains(strings.ToLower(l.Cause), strings.ToLower(f.Cause)) &&
		(len(f.IDs) == 0 || slices.ContainsFunc(f.IDs, func(id string) bool { return strings.EqualFold(id, l.ID) }))
}

// Letters yields the dead letters of a group that a filter selects, oldest first. It stops at those that were there when
// it began. Brokers that fail are yielded as an error with a nil letter, and the rest follows if the loop goes on.
func (a *Admin) Letters(ctx context.Context, group string, filter LetterFilter, options ...Option) iter.Seq2[*Letter, error] {
	return func(yield func(*Letter, error) bool) {
		readers, err := a.openLetterReaders(ctx, a.ns.Wrap(group), &filter, options)
		if err != nil && !yield(nil, err) {
			return
		}
		for {
			for _, r := range readers {
				if err := r.advance(ctx); err != nil && !yield(nil, r.box.broker.failed(err)) {
					return
				}
			}
			if readers = slices.DeleteFunc(readers, func(r *letterReader) bool { return r.head == nil }); len(readers) == 0 {
				return
			}
			oldest := slices.MinFunc(readers, func(a, b *letterReader) int { return compareStored(a.head.Delivery, b.head.Delivery) })
			if !yield(oldest.head, nil) {
				return
			}
			oldest.head = nil
		}
	}
}

func (a *Admin) openLetterReaders(ctx context.Context, wireGroup string, filter *LetterFilter, options []Option) ([]*letterReader, error) {
	if i := slices.IndexFunc(filter.States, func(s LetterState) bool { return !s.isKnown() }); i >= 0 {
		return nil, fmt.Errorf("rocketmq: a dead letter is open, redriven or discarded, not %q", filter.States[i])
	}
	// The routes will not do: they can learn of a new dead-letter topic late.
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	return gather(brokers.readers(), func(b Broker) (readers []*letterReader, _ error) {
		box, err := a.openBox(ctx, b, wireGroup)
		if err != nil {
			return nil, err
		}
		for id := range box.queues {
			r := &letterReader{Admin: a, filter: filter, box: box, queue: &box.queues[id]}
			if !filter.From.IsZero() { // 4.9 answers with any message of the nearest millisecond, on either side.
				header := &protocol.OffsetAtTimeRequest{Topic: protocol.DeadLetterTopic(wireGroup), QueueID: int32(id), Time: filter.From.UnixMilli() - 1}
				if r.next, err = a.offset(ctx, b, protocol.ReqOffsetAtTime, header); err != nil {
					return nil, err
				}
			}
			readers = append(readers, r)
		}
		return readers, nil
	})
}

// letterReader goes through one queue. It pulls only the letters whose state and place are wanted.
type letterReader struct {
	*Admin
	filter *LetterFilter
	box    *letterBox
	queue  *letterQueue

	next    int64
	records []byte // pulled and not yet decoded
	head    *Letter
}

// advance gives the reader a head, unless it is at its end. A failure ends it.
func (r *letterReader) advance(ctx context.Context) error {
	for r.head == nil {
		// A long redrive then leaves alone what another operator has dealt with meanwhile.
		if time.Since(r.box.readAt) >= markInterval {
			if err := r.readMarks(ctx, r.box); err != nil {
				return err
			}
		}
		if len(r.records) == 0 {
			if more, err := r.pullWanted(ctx); !more {
				return err
			}
			continue
		}
		var record protocol.Record
		rest, damage := record.Decode(r.records)
		if r.records = rest; rest == nil {
			return fmt.Errorf("queue %s: %w", r.queue.Queue, damage)
		}
		letter := r.letterOf(record, damage)
		if i := r.queue.spans.find(letter.Offset); i < len(r.queue.spans) {
			letter.State, letter.MarkedAt = r.queue.spans[i].state, r.queue.spans[i].markedAt
		}
		switch {
		case !r.filter.To.IsZero() && !letter.StoredAt.Before(r.filter.To):
			return nil
		case r.filter.matches(letter) && r.placeFrom(letter.Offset) == letter.Offset:
			r.head = letter
		}
	}
	return nil
}

func (r *letterReader) pullWanted(ctx context.Context) (more bool, _ error) {
	for {
		r.next = r.placeFrom(r.next)
		i := r.queue.spans.find(r.next)
		if i == len(r.queue.spans) {
			return false, nil
		}
		s := r.queue.spans[i]
		if r.next = max(r.next, s.from); !r.filter.wants(s.state) {
			r.next = s.to
			continue
		}
		end := r.queue.MaxOffset
		if len(r.filter.Places) > 0 {
			end = r.next + 1
		}
		var err error
		r.records, r.next, err = r.pull(ctx, r.letterCursor(r.box, r.queue, r.next, end))
		return err == nil, err
	}
}

// placeFrom returns the first offset, from one on, that the filter's places allow.
func (r *letterReader) placeFrom(offset int64) int64 {
	if len(r.filter.Places) == 0 {
		return offset
	}
	first := r.queue.MaxOffset
	for _, p := range r.filter.Places {
		if p.Queue == r.queue.Queue && p.Offset >= offset {
			first = min(first, p.Offset)
		}
	}
	return first
}

func (a *Admin) letterCursor(box *letterBox, q *letterQueue, from, end int64) *cursor {
	return &cursor{broker: box.broker, queue: convert.WireQueue(a.ns, q.Queue), next: from, end: end}
}

// letterOf also makes a letter of a damaged record, which would otherwise stay open for good.
func (r *letterReader) letterOf(record protocol.Record, damage error) *Letter {
	failure := protocol.FailureOf(&record)
	letter := &Letter{Cause: failure.Cause, Attempts: int(failure.Attempts), FailedAt: timeOf(failure.Time), Damage: damage}
	record.Topic = []byte(r.ns.Wrap(r.queue.Queue.Topic))
	decoded, err := convert.Deliveries(r.ns, r.box.broker.Name, record.Append(nil))
	if len(decoded) == 0 {
		letter.Damage, record.Body, record.SysFlag = cmp.Or(err, protocol.ErrMalformedRecord), nil, 0
		decoded, _ = convert.Deliveries(r.ns, r.box.broker.Name, record.Append(nil)) // Only a body can fail.
	}
	letter.Delivery = &decoded[0]
	letter.Topic = cmp.Or(r.ns.Unwrap(firstTopic(letter.Delivery)), letter.Topic)
	if producer, err := netip.ParseAddrPort(letter.SystemProperty(protocol.PropBornHost)); err == nil {
		letter.BornHost = producer
	}
	return letter
}

// DiscardLetters marks the dead letters that a filter selects as discarded, and returns how many those were.
// It deletes nothing: until the brokers' retention removes them, a filter can still select them. It takes [WithProgress].
func (a *Admin) DiscardLetters(ctx context.Context, group string, filter LetterFilter, options ...Option) (int, error) {
	return a.workThrough(ctx, group, filter, LetterDiscarded, options, func(*Letter) error { return nil })
}

// workThrough marks each selected letter after its work has succeeded.
func (a *Admin) workThrough(ctx context.Context, group string, filter LetterFilter, state LetterState, options []Option, work func(*Letter) error) (int, error) {
	pace, err := newPace(options)
	if err != nil {
		return 0, err
	}
	m := a.newMarker(a.ns.Wrap(group), state)
	var unread error
	for letter, err := range a.Letters(ctx, group, filter, options...) {
		if err != nil {
			unread = merge(unread, err)
			continue
		}
		if err = pace.wait(ctx); err == nil {
			err = m.do(ctx, letter.Delivery, func() error { return work(letter) })
		}
		if err != nil {
			return m.done, errors.Join(err, m.flush(ctx), unread)
		}
		pace.report(m.done)
	}
	return m.done, errors.Join(m.flush(ctx), unread)
}

// LetterCount says how many dead letters of a group the brokers hold.
type LetterCount struct {
	// Group has no namespace.
	Group string `json:"group"`
	// Open, Redriven and Discarded count the letters in each state.
	Open      int64 `json:"open"`
	Redriven  int64 `json:"redriven"`
	Discarded int64 `json:"discarded"`
	// Newest is when the last letter was stored, whatever its state.
	Newest time.Time `json:"newest,omitzero"`
}

// CountLetters lists, by name, the groups that have dead letters in any state. It reads marks, and not the letters.
func (a *Admin) CountLetters(ctx context.Context, options ...Option) ([]LetterCount, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	queues, err := gather(brokers.readers(), func(b Broker) ([]letterQueue, error) { return a.letterQueuesOn(ctx, b) })
	counts := make(map[string]LetterCount)
	for _, q := range queues {
		group := strings.TrimPrefix(q.Queue.Topic, protocol.DeadLetterPrefix)
		for _, s := range q.spans {
			counts[group] = counts[group].plus(group, s, q.LastStoredAt)
		}
	}
	return slices.SortedFunc(maps.Values(counts), func(a, b LetterCount) int { return cmp.Compare(a.Group, b.Group) }), err
}

func (c LetterCount) plus(group string, s span, stored time.Time) LetterCount {
	switch c.Group = group; s.state {
	case LetterOpen:
		c.Open += s.to - s.from
	case LetterRedriven:
		c.Redriven += s.to - s.from
	case LetterDiscarded:
		c.Discarded += s.to - s.from
	}
	if stored.After(c.Newest) {
		c.Newest = stored
	}
	return c
}

func (a *Admin) letterQueuesOn(ctx context.Context, b Broker) ([]letterQueue, error) {
	table, err := query[protocol.TopicTable](ctx, a, b.Address, protocol.ReqAllTopicConfigs, nil)
	if err != nil {
		return nil, err
	}
	topics := slices.DeleteFunc(slices.Collect(maps.Keys(table.Topics)), func(t string) bool { return !protocol.IsDeadLetterTopic(t) || !a.ns.Holds(t) })
	queues, errs := syncx.Map(maxParallel, topics, func(topic string) ([]letterQueue, error) {
		box, err := a.openBox(ctx, b, strings.TrimPrefix(topic, protocol.DeadLetterPrefix))
		if err != nil {
			return nil, err
		}
		return box.queues, nil
	})
	return slices.Concat(queues...), cmp.Or(errs...)
}
