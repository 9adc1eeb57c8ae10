package store

import (
	"errors"
	"fmt"
	"slices"
)

// Lookup appends to dst the record with the given handle, whether it is queued,
// parked or carried forward. Any number is safe to pass: if no message has that
// handle, or it has expired or its queue is deleted, the error is ErrNotFound.
func (s *Store) Lookup(dst []byte, handle int64) ([]byte, error) {
	e, err := s.entryOf(dst[len(dst):], handle)
	if err != nil {
		return dst, err
	}
	return append(dst, e.record()...), nil
}

// Find is Lookup that also reports whether the record was parked.
func (s *Store) Find(handle int64) (record []byte, parked bool, err error) {
	e, err := s.entryOf(nil, handle)
	if err != nil {
		return nil, false, err
	}
	return e.record(), !e.queued(), nil
}

// entryOf reads the entry that holds a handle's message, into buf if it fits.
func (s *Store) entryOf(buf []byte, handle int64) (rawEntry, error) {
	for {
		offset := s.index.locate(handle)
		e, err := s.entryAt(buf, offset)
		if err != nil && s.index.locate(handle) != offset {
			continue // carried forward meanwhile
		}
		if err != nil {
			return nil, err
		}
		if r := e.record(); r == nil || r.handle() != handle || e.queued() && !s.index.holds(r) {
			return nil, ErrNotFound
		}
		return e, nil
	}
}

func (s *Store) entryAt(buf []byte, offset int64) (rawEntry, error) {
	g := s.log.segmentAt(offset)
	if g == nil {
		return nil, ErrNotFound
	}
	room := min(g.end.Load(), s.committed.Load()) - offset
	if room < headerSize {
		return nil, ErrNotFound
	}
	read := func(size int) (rawEntry, error) {
		buf = slices.Grow(buf[:0], size)[:size]
		err := s.files.readAt(g.path, buf, g.position(offset))
		if err != nil && !errors.Is(err, ErrClosed) && s.log.segmentAt(offset) == nil {
			err = ErrNotFound // expired meanwhile
		}
		return buf, err
	}
	e, err := read(headerSize)
	if err != nil {
		return nil, err
	}
	if !e.plausible(offset, room) {
		return nil, ErrNotFound
	}
	if e, err = read(e.size()); err != nil {
		return nil, err
	}
	if !e.intact(offset, g.salt) {
		// Either damage, or a look-alike inside a message's body.
		return nil, fmt.Errorf("%w: if one was stored there, %w", ErrNotFound, g.damage(offset, reasonBroken))
	}
	return e, nil
}

// OffsetAt returns the offset of a queue's first message stored at or after a
// time, or the queue's Max if there is none.
func (s *Store) OffsetAt(id QueueID, unixMilli int64) (offset int64, err error) {
	err = s.withQueue(id, func(q *queue) (err error) {
		offset, err = s.index.search(q, func(s slot) bool { return s.time >= unixMilli })
		return err
	})
	return offset, err
}

// TimeAt returns a message's store time in Unix milliseconds, from the index.
// Outside the queue's bounds the error is ErrNotFound.
func (s *Store) TimeAt(id QueueID, offset int64) (unixMilli int64, err error) {
	err = s.withQueue(id, func(q *queue) error {
		if offset < q.min || offset >= q.max() {
			return ErrNotFound
		}
		slots, err := new(slotReader).read(s.files, q, offset, 1)
		if err == nil {
			unixMilli = slots[0].time
		}
		return err
	})
	return unixMilli, err
}
