package store

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

const (
	defaultMinFree = 256 << 20
	// spaceCheckBytes is how much is written between looks at the free space, which
	// also happen every second.
	spaceCheckBytes = 16 << 20
)

// place makes sure that the active segment can take size more bytes. noRoom is
// set if they would take the disks below the floor.
func (s *Store) place(size int64) (noRoom, err error) {
	active := s.log.active()
	ended := active == nil || active.size() >= s.segmentSize()
	if !ended && s.room >= size {
		s.room -= size
		return nil, nil
	}
	dir, room, noRoom := s.chooseDir(size, ended)
	s.room = min(room-size, spaceCheckBytes)
	s.setNoRoom(noRoom)
	// An empty segment is used where it is: no two may start at one offset.
	if ended || active.size() > 0 && dir != filepath.Dir(active.path) {
		err = s.log.roll(dir)
	}
	return noRoom, err
}

// segmentSize keeps segments small enough for retention to honour MaxBytes.
func (s *Store) segmentSize() int64 {
	if limit := s.opts.Retention.MaxBytes; limit > 0 {
		return min(s.opts.SegmentSize, max(limit/4, 1))
	}
	return s.opts.SegmentSize
}

// chooseDir returns the first log directory with room for size bytes, starting
// at the active segment's or at the one after. If none has, it returns the
// active one and why.
func (s *Store) chooseDir(size int64, moveOn bool) (dir string, room int64, noRoom error) {
	dirs, current := s.opts.LogDirs, -1
	if active := s.log.active(); active != nil {
		current = slices.Index(dirs, filepath.Dir(active.path))
	}
	first := current
	if moveOn || current < 0 {
		first++
	}
	homeRoom, noRoom := s.roomIn(s.home, size)
	if noRoom == nil {
		for i := range dirs {
			dir = dirs[(first+i)%len(dirs)]
			if room, noRoom = s.roomIn(dir, size); noRoom == nil {
				return dir, min(room, homeRoom), nil
			}
		}
	}
	return dirs[max(current, 0)], 0, noRoom
}

// roomIn returns dir's free space above the floor, or why it is below size.
func (s *Store) roomIn(dir string, size int64) (int64, error) {
	space, err := s.files.Space(dir)
	if errors.Is(err, errors.ErrUnsupported) {
		return size + spaceCheckBytes, nil
	}
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrWriteFailed, err)
	}
	floor := cmp.Or(s.opts.MinFreeBytes, min(defaultMinFree, space.Total/20))
	if space.Free-floor < size {
		return 0, fmt.Errorf("%w: %s has %d MiB free and %d MiB are kept in reserve; free some space or shorten retention",
			ErrDiskFull, dir, space.Free>>20, floor>>20)
	}
	return space.Free - floor, nil
}

func (s *Store) setNoRoom(noRoom error) {
	if noRoom != nil && !s.refusing {
		s.opts.Logger.WithError(noRoom).Error("refusing messages")
	} else if noRoom == nil && s.refusing {
		s.opts.Logger.Info("there is room for messages again")
	}
	s.refusing = noRoom != nil
}
