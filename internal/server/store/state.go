package store

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
)

// state is everything that follows from the log up to one offset.
//
// On disk it is "RMQS", a version (4), the CRC-32C of the rest (4), and then the
// fields in the order of contents, as an Encoder writes them.
type state struct {
	// start is where the log began, and applied how far it had been applied.
	start, applied int64
	segments       []segmentFacts
	queues         []queue
	carried        []carriedCopy // by handle
	machines       map[MachineID]Snapshot
}

type segmentFacts struct{ base, oldest, newest, carried int64 }

const (
	stateMagic      = "RMQS"
	stateHeaderSize = 12
	statePieceSize  = 64 << 10
)

// encode returns the file in memory.
func (st *state) encode() []byte {
	file := make([]byte, stateHeaderSize)
	for piece := range st.contents {
		file = append(file, piece...)
	}
	copy(file, stateHeader(checksum(formatVersion, file[stateHeaderSize:])))
	return file
}

// writeTo writes the file without holding it in memory.
func (st *state) writeTo(w io.WriterAt) error {
	out, sum := bufio.NewWriterSize(io.NewOffsetWriter(w, stateHeaderSize), statePieceSize), uint32(formatVersion)
	for piece := range st.contents {
		if _, err := out.Write(piece); err != nil {
			return err
		}
		sum = checksum(sum, piece)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.WriteAt(stateHeader(sum), 0)
	return err
}

func stateHeader(sum uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte(stateMagic), formatVersion), sum)
}

// contents yields what follows the header. Each piece is valid until the next.
func (st *state) contents(yield func([]byte) bool) {
	var e Encoder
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
		size := 0
		for piece := range st.machines[id] {
			size += len(piece)
		}
		if !yield(e.Int(int64(id)).Len(size)) {
			return
		}
		for piece := range st.machines[id] {
			if !yield(piece) {
				return
			}
		}
		e = e[:0]
	}
	yield(e)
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
	st := &state{start: d.Int(), applied: d.Int(), machines: map[MachineID]Snapshot{}}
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
		snapshot := d.Raw(d.Len())
		st.machines[id] = InOnePiece(func() []byte { return snapshot })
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
			err = machine.Restore(st.machines[id].Bytes())
		}
		if err != nil {
			return fmt.Errorf("restoring state machine %d: %w", id, err)
		}
	}
	return nil
}
