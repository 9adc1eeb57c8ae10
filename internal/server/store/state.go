package store

import (
	"fmt"
	"maps"
	"slices"
)

// state is everything that follows from the log up to one offset.
//
// On disk it is "RMQS", a version (4), the CRC-32C of the rest (4), and then the
// fields in the order of encode, as an Encoder writes them.
type state struct {
	// start is where the log began, and applied how far it had been applied.
	start, applied int64
	segments       []segmentFacts
	queues         []queue
	carried        []carriedCopy // by handle
	machines       map[MachineID][]byte
}

type segmentFacts struct{ base, oldest, newest, carried int64 }

const (
	stateMagic      = "RMQS"
	stateHeaderSize = 12
)

// encode returns the file in one piece.
func (st *state) encode() []byte { return slices.Concat(st.pieces()...) }

// pieces returns the file without copying the machines' snapshots, which can be most of it.
func (st *state) pieces() (pieces [][]byte) {
	e := make(Encoder, stateHeaderSize)
	e = e.Int(st.start).Int(st.applied)
	e = e.Len(len(st.segments))
	for _, g := range st.segments {
		e = e.Int(g.base).Int(g.oldest).Int(g.newest).Int(g.carried)
	}
	e = e.Len(len(st.queues))
	for _, q := range st.queues {
		e = e.Text(q.id.Topic)
		e = e.Int(int64(q.id.ID)).Int(q.born).Int(q.min).Int(q.tailAt).Int(q.lastTime)
		e = e.Len(len(q.files))
		for _, file := range q.files {
			e = e.Int(file.first)
		}
		e = e.Len(len(q.tail))
		for _, s := range q.tail {
			e = e.Int(s.offset).Int(s.time).Int(int64(s.size)).Int(int64(s.tagHash))
		}
	}
	e = e.Len(len(st.carried))
	for _, c := range st.carried {
		e = e.Int(c.handle).Int(c.offset)
	}
	e = e.Len(len(st.machines))
	for _, id := range slices.Sorted(maps.Keys(st.machines)) {
		pieces = append(pieces, e.Int(int64(id)).Len(len(st.machines[id])), st.machines[id])
		e = nil
	}
	pieces = append(pieces, e)

	head := pieces[0]
	sum := checksum(formatVersion, head[stateHeaderSize:])
	for _, piece := range pieces[1:] {
		sum = checksum(sum, piece)
	}
	copy(head, stateMagic)
	putUint32(head[4:], formatVersion)
	putUint32(head[8:], sum)
	return pieces
}

func decodeQueue(d *Decoder, x *index) queue {
	q := queue{id: QueueID{d.Text(), d.Int32()}}
	q.born, q.min, q.tailAt, q.lastTime = d.Int(), d.Int(), d.Int(), d.Int()
	for range d.Len() {
		q.files = append(q.files, x.fileOf(&q, d.Int()))
	}
	for range d.Len() {
		q.tail = append(q.tail, slot{d.Int(), d.Int(), uint32(d.Int()), d.Int32()})
	}
	if q.min > q.tailAt || q.min < q.tailAt && (len(q.files) == 0 || q.files[0].first > q.min) {
		d.Fail("a queue's files do not reach back to its start")
	}
	return q
}

func decodeState(path string, data []byte, x *index) (*state, error) {
	if len(data) < stateHeaderSize || string(data[:4]) != stateMagic ||
		readUint32(data[8:]) != checksum(readUint32(data[4:]), data[stateHeaderSize:]) {
		return nil, &DamageError{path, 0, "the file fails its checksum"}
	}
	if version := readUint32(data[4:]); version != formatVersion {
		return nil, fmt.Errorf("%w: %s has format %d", ErrNewerFormat, path, version)
	}
	d := &Decoder{data: data[stateHeaderSize:]}
	st := &state{start: d.Int(), applied: d.Int(), machines: map[MachineID][]byte{}}
	for range d.Len() {
		st.segments = append(st.segments, segmentFacts{d.Int(), d.Int(), d.Int(), d.Int()})
	}
	for range d.Len() {
		st.queues = append(st.queues, decodeQueue(d, x))
	}
	for range d.Len() {
		st.carried = append(st.carried, carriedCopy{d.Int(), d.Int()})
	}
	for range d.Len() {
		id := MachineID(d.Int())
		st.machines[id] = d.Raw(d.Len())
	}
	if unread := len(d.data); d.End() != nil {
		return nil, &DamageError{path, int64(len(data) - unread), "the contents are malformed"}
	}
	return st, nil
}

// withoutIndex returns the part of st that the log cannot give again: each
// queue is empty at its Max, and nothing is known of the segments.
func (st *state) withoutIndex() *state {
	base := *st
	base.segments, base.queues = nil, make([]queue, len(st.queues))
	for i, q := range st.queues {
		base.queues[i] = queue{id: q.id, born: q.born, min: q.max(), tailAt: q.max(), lastTime: q.lastTime}
	}
	return &base
}

func (c *core) readState(name string) (*state, error) {
	data, err := c.files.readAll(c.path(name))
	if err != nil {
		return nil, err
	}
	return decodeState(c.path(name), data, c.index)
}

// restore loads st into an empty core.
func (c *core) restore(st *state) error {
	for _, facts := range st.segments {
		if g := c.log.segmentAt(facts.base); g != nil {
			g.oldest.Store(facts.oldest)
			g.newest.Store(facts.newest)
			g.carried.Store(facts.carried)
		}
	}
	c.index.mu.Lock()
	for _, q := range st.queues {
		c.index.queues.put(q.id, &q)
	}
	for _, copied := range st.carried {
		c.index.carried.ReplaceOrInsert(copied)
	}
	c.index.mu.Unlock()
	if c.offline {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(st.machines)) {
		machine, err := c.machine(id)
		if err == nil {
			err = machine.Restore(st.machines[id])
		}
		if err != nil {
			return fmt.Errorf("restoring state machine %d: %w", id, err)
		}
	}
	return nil
}
