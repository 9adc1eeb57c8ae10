package store

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

// state is everything that follows from the log up to one offset.
//
// On disk it is "RMQS", a version (4), the CRC-32C of the rest (4), and then the
// fields in the order of encode: numbers as signed varints, lists and byte
// strings after their length.
type state struct {
	// start is where the log began, and applied how far it had been applied.
	start, applied int64
	segments       []segmentFacts
	queues         []queue
	carried        map[int64]int64
	machines       map[MachineID][]byte
}

type segmentFacts struct{ base, oldest, newest, carried int64 }

const (
	stateMagic      = "RMQS"
	stateHeaderSize = 12
)

type stateWriter []byte

func (w *stateWriter) numbers(values ...int64) {
	for _, value := range values {
		*w = binary.AppendVarint(*w, value)
	}
}

func (w *stateWriter) length(n int) { w.numbers(int64(n)) }

func (w *stateWriter) bytes(data []byte) {
	w.length(len(data))
	*w = append(*w, data...)
}

func (st *state) encode() []byte {
	w := make(stateWriter, stateHeaderSize)
	w.numbers(st.start, st.applied)
	w.length(len(st.segments))
	for _, g := range st.segments {
		w.numbers(g.base, g.oldest, g.newest, g.carried)
	}
	w.length(len(st.queues))
	for _, q := range st.queues {
		w.bytes([]byte(q.id.Topic))
		w.numbers(int64(q.id.ID), q.born, q.min, q.tailAt, q.lastTime)
		w.length(len(q.files))
		for _, file := range q.files {
			w.numbers(file.first)
		}
		w.length(len(q.tail))
		for _, s := range q.tail {
			w.numbers(s.offset, s.time, int64(s.size), int64(s.tagHash))
		}
	}
	w.length(len(st.carried))
	for _, handle := range slices.Sorted(maps.Keys(st.carried)) {
		w.numbers(handle, st.carried[handle])
	}
	w.length(len(st.machines))
	for _, id := range slices.Sorted(maps.Keys(st.machines)) {
		w.numbers(int64(id))
		w.bytes(st.machines[id])
	}
	copy(w, stateMagic)
	putUint32(w[4:], formatVersion)
	putUint32(w[8:], checksum(readUint32(w[4:]), w[stateHeaderSize:]))
	return w
}

// stateReader yields zeros once it has met something malformed.
type stateReader struct {
	rest      []byte
	malformed bool
}

func (r *stateReader) number() int64 {
	value, n := binary.Varint(r.rest)
	if n <= 0 {
		r.rest, r.malformed = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *stateReader) length() int {
	n := r.number()
	if n < 0 || n > int64(len(r.rest)) {
		r.rest, r.malformed = nil, true
		return 0
	}
	return int(n)
}

func (r *stateReader) bytes() []byte {
	n := r.length()
	data := r.rest[:n:n]
	r.rest = r.rest[n:]
	return data
}

func (r *stateReader) queue(x *index) queue {
	q := queue{id: QueueID{string(r.bytes()), int32(r.number())}}
	q.born, q.min, q.tailAt, q.lastTime = r.number(), r.number(), r.number(), r.number()
	for range r.length() {
		q.files = append(q.files, x.fileOf(&q, r.number()))
	}
	for range r.length() {
		q.tail = append(q.tail, slot{r.number(), r.number(), uint32(r.number()), int32(r.number())})
	}
	if q.min > q.tailAt || q.min < q.tailAt && (len(q.files) == 0 || q.files[0].first > q.min) {
		r.malformed = true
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
	r := stateReader{rest: data[stateHeaderSize:]}
	st := &state{start: r.number(), applied: r.number(), carried: map[int64]int64{}, machines: map[MachineID][]byte{}}
	for range r.length() {
		st.segments = append(st.segments, segmentFacts{r.number(), r.number(), r.number(), r.number()})
	}
	for range r.length() {
		st.queues = append(st.queues, r.queue(x))
	}
	for range r.length() {
		handle := r.number()
		st.carried[handle] = r.number()
	}
	for range r.length() {
		id := MachineID(r.number())
		st.machines[id] = r.bytes()
	}
	if r.malformed || len(r.rest) > 0 {
		return nil, &DamageError{path, int64(len(data) - len(r.rest)), "the contents are malformed"}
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
	maps.Copy(c.index.carried, st.carried)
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
