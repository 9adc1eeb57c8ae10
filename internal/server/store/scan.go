package store

import (
	"fmt"
	"slices"
)

const (
	scanWindow   = 1 << 20
	reasonBroken = "an entry is cut short or fails its checksum"
)

// scanner reads the log in order.
type scanner struct {
	// visit is given each intact entry, which is valid during the call.
	visit func(g *segment, offset int64, e rawEntry) error
	// damaged is told where damage starts. If it returns nil, the scan goes on
	// at the next intact entry.
	damaged func(offset int64, damage *DamageError) error

	files    *files
	window   []byte
	windowAt int64
}

func skipDamage(int64, *DamageError) error { return nil }

// scan visits the entries from one entry's offset up to another's.
func (l *commitLog) scan(from, to int64, s scanner) error {
	s.files = l.files
	for _, g := range l.list() {
		if err := s.scanSegment(g, max(from, g.base), min(to, g.end.Load())); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) scanSegment(g *segment, offset, end int64) error {
	s.window = s.window[:0]
	inDamage := false
	for offset < end {
		e, err := s.entryAt(g, offset, end)
		switch {
		case err != nil:
			return err
		case e == nil:
			if !inDamage {
				err = s.damaged(offset, g.damage(offset, reasonBroken))
			}
			inDamage = true
			offset++
		case e[atVersion] != formatVersion:
			return fmt.Errorf("%w: the entry at log offset %d has format %d", ErrNewerFormat, offset, e[atVersion])
		default:
			err = s.visit(g, offset, e)
			inDamage = false
			offset += int64(len(e))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// entryAt returns nil if no intact entry starts at offset.
func (s *scanner) entryAt(g *segment, offset, end int64) (rawEntry, error) {
	if end-offset < headerSize {
		return nil, nil
	}
	e, err := s.bytesAt(g, offset, headerSize, end)
	if err != nil || !e.plausible(offset, end-offset) {
		return nil, err
	}
	if e, err = s.bytesAt(g, offset, e.size(), end); err != nil || !e.intact(offset, g.salt) {
		return nil, err
	}
	return e, nil
}

func (s *scanner) bytesAt(g *segment, offset int64, size int, end int64) (rawEntry, error) {
	if offset < s.windowAt || offset+int64(size) > s.windowAt+int64(len(s.window)) {
		n := int(min(end-offset, int64(max(size, scanWindow))))
		s.window, s.windowAt = slices.Grow(s.window[:0], n)[:n], offset
		if err := s.files.readAt(g.path, s.window, g.position(offset)); err != nil {
			return nil, err
		}
	}
	return s.window[offset-s.windowAt:][:size], nil
}
