package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// A mark is a message in the topic %MARK%group on its letters' broker. Lying behind them in one log, it outlives them,
// and no failover keeps it without them or without the copy that a redrive sent. The last mark of a letter counts.
type mark struct {
	State LetterState `json:"state"`
	// Offsets lists letters by the id of their queue in the dead-letter topic.
	Offsets map[int][]int64 `json:"offsets"`
}

const (
	// A mark is written after so many letters, or with the first letter after so long.
	markBatch    = 64
	markInterval = time.Second
	// markTimeout is how long writing marks may take, even after the caller has given up.
	markTimeout = 10 * time.Second
)

// span is a run of a queue's offsets, from one up to another, that share a state.
type span struct {
	from, to int64
	state    LetterState
	markedAt time.Time
}

// spans covers a queue's letters, in order and without gaps.
type spans []span

// find returns the index of the span that holds an offset, or of the next.
func (s spans) find(offset int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].to > offset })
}

// with returns s with one offset marked, if s covers it.
func (s spans) with(offset int64, state LetterState, at time.Time) spans {
	i := s.find(offset)
	if i == len(s) || s[i].from > offset {
		return s
	}
	before, marked, after := s[i], span{offset, offset + 1, state, at}, s[i]
	before.to, after.from = offset, offset+1
	first := i
	if before.from == offset && i > 0 && s[i-1].state == state && s[i-1].markedAt.Equal(at) {
		first, marked.from = i-1, s[i-1].from
	}
	return slices.Replace(s, first, i+1, slices.DeleteFunc([]span{before, marked, after}, func(p span) bool { return p.from == p.to })...)
}

// letterBox is a group's dead letters on one broker, as they were when it was opened, with their states.
type letterBox struct {
	broker Broker
	queues []letterQueue // by id
	marks  cursor
	readAt time.Time // of the marks
}

type letterQueue struct {
	QueueRange
	spans spans
	// firstLogOffset is that of the oldest letter, or -1 until it is needed.
	firstLogOffset int64
}

// openBox returns a box without queues if the broker has no dead letters of the group.
func (a *Admin) openBox(ctx context.Context, b Broker, wireGroup string) (*letterBox, error) {
	box := &letterBox{broker: b, marks: cursor{broker: b, queue: protocol.Queue{Topic: protocol.MarksTopic(wireGroup), BrokerName: b.Name}}}
	ranges, err := a.queueRanges(ctx, b, protocol.DeadLetterTopic(wireGroup), 0)
	if hasCode(err, protocol.TopicNotExist) {
		return box, nil
	} else if err != nil {
		return nil, err
	}
	for _, r := range ranges {
		q := letterQueue{QueueRange: r, firstLogOffset: -1}
		if r.MaxOffset > r.MinOffset {
			q.spans = spans{{from: r.MinOffset, to: r.MaxOffset, state: LetterOpen}}
		}
		box.queues = append(box.queues, q)
	}
	return box, a.readMarks(ctx, box)
}

// readMarks applies the marks that have come since the last call. It passes over messages that are no marks.
func (a *Admin) readMarks(ctx context.Context, box *letterBox) error {
	box.marks.end, box.readAt = math.MaxInt64, time.Now()
	for {
		records, next, err := a.pull(ctx, &box.marks)
		if hasCode(err, protocol.TopicNotExist) || err == nil && next == box.marks.end {
			return nil
		} else if err != nil {
			return fmt.Errorf("read %s: %w", box.marks.queue.Topic, err)
		}
		for len(records) > 0 {
			var record protocol.Record
			var m mark
			if records, err = record.Decode(records); err != nil || json.Unmarshal(record.Body, &m) != nil || !m.State.isKnown() {
				continue
			}
			if err := a.applyMark(ctx, box, m, &record); err != nil {
				return err
			}
		}
		box.marks.next = next
	}
}

func (a *Admin) applyMark(ctx context.Context, box *letterBox, m mark, record *protocol.Record) error {
	for id, offsets := range m.Offsets {
		if id < 0 || id >= len(box.queues) || len(box.queues[id].spans) == 0 {
			continue
		}
		q := &box.queues[id]
		if q.firstLogOffset < 0 {
			records, _, err := a.pull(ctx, a.letterCursor(box, q, q.MinOffset, q.MinOffset+1))
			if err != nil {
				return err
			}
			var first protocol.Record
			_, _ = first.Decode(records) // If it has just expired, every mark counts.
			q.firstLogOffset = first.LogOffset
		}
		if record.LogOffset < q.firstLogOffset {
			continue // Its letters have expired, or their topic was deleted and others have taken their offsets.
		}
		for _, offset := range offsets {
			q.spans = q.spans.with(offset, m.State, time.UnixMilli(record.StoreTime))
		}
	}
	return nil
}

// marker gives letters a state once the work on them is done.
type marker struct {
	*Admin
	group string
	state LetterState
	// done counts the letters whose work has succeeded.
	done int

	masters   map[string]Broker
	pending   map[string]mark // by broker name
	unwritten int
	writtenAt time.Time
}

func (a *Admin) newMarker(wireGroup string, state LetterState) *marker {
	return &marker{Admin: a, group: wireGroup, state: state, masters: map[string]Broker{}, pending: map[string]mark{}}
}

// do runs the work for a letter, unless it can tell that the mark could not be stored. The caller must flush at the end.
func (m *marker) do(ctx context.Context, letter *rocketmq.Delivery, work func() error) error {
	q := letter.Queue
	if err := m.prepare(ctx, q.Broker); err != nil {
		return fmt.Errorf("broker %s cannot keep marks in %s: %w", q.Broker, protocol.MarksTopic(m.group), err)
	}
	if err := work(); err != nil {
		return err
	}
	if m.pending[q.Broker].Offsets == nil {
		m.pending[q.Broker] = mark{State: m.state, Offsets: map[int][]int64{}}
	}
	offsets := m.pending[q.Broker].Offsets
	offsets[q.ID] = append(offsets[q.ID], letter.Offset)
	m.done++
	m.unwritten++
	if m.unwritten < markBatch && time.Since(m.writtenAt) < markInterval {
		return nil
	}
	return m.flush(ctx)
}

// prepare creates the topic. It does not wait for the route, since marks are read and written by the broker's address.
func (m *marker) prepare(ctx context.Context, broker string) error {
	if _, ready := m.masters[broker]; ready {
		return nil
	}
	b, err := m.holder(ctx, broker, replicaGroups.masters)
	if err != nil {
		return err
	}
	topic := protocol.MarksTopic(m.group)
	switch config, err := m.topicConfig(ctx, b, topic); {
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		request, _ := TopicConfig{WriteQueues: 1, ReadQueues: 1}.request(protocol.TopicConfig{Name: topic}) // These settings are valid.
		if err := m.command(ctx, b.Address, protocol.ReqCreateTopic, request, nil); err != nil {
			return err
		}
	case err != nil:
		return err
	case config.Perm&protocol.PermWrite == 0:
		return errors.New("the topic denies writes")
	}
	m.masters[broker] = b
	return nil
}

// flush writes the pending marks, even if ctx has ended.
func (m *marker) flush(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), markTimeout)
	defer cancel()
	for broker, pending := range m.pending {
		err = errors.Join(err, m.write(ctx, m.masters[broker], pending))
	}
	if err != nil {
		err = fmt.Errorf("the last %d letters may not be marked as %s, and then keep their state: %w", m.unwritten, m.state, err)
	}
	clear(m.pending)
	m.unwritten, m.writtenAt = 0, time.Now()
	return err
}

// write returns once the mark can be read, which on Apache's brokers is a moment after it is acknowledged.
func (m *marker) write(ctx context.Context, b Broker, pending mark) error {
	queue := &protocol.QueueRequest{Topic: protocol.MarksTopic(m.group)}
	before, err := m.offset(ctx, b, protocol.ReqMaxOffset, queue)
	if err != nil {
		return err
	}
	header := protocol.SendRequest{ProducerGroup: []byte(protocol.InnerProducerGroup), Topic: []byte(queue.Topic), BornTime: time.Now().UnixMilli()}
	if err := m.in.SendRaw(ctx, b.Address, &header, protocol.EncodeBody(pending)); err != nil {
		return err
	}
	for {
		if end, err := m.offset(ctx, b, protocol.ReqMaxOffset, queue); err != nil || end > before {
			return err
		}
		if err := syncx.Sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
}
