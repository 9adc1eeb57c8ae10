package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// A replica that is behind copies another's log with Export and Follow. If the
// other's retention has passed it, it first gives up all it has, with Base and
// Install. A marker file makes that atomic: Open empties a store that has one.

// transfer is an Install in progress.
type transfer struct {
	*state
	progress func(bytes int) error
	complete bool
}

// Export returns the committed entries from a log offset, for Follow: about
// limit bytes, and none at the end. If they have expired the error is ErrNotFound.
func (s *Store) Export(offset int64, limit int) (entries []byte, err error) {
	if !s.Whole() {
		return nil, ErrIncomplete
	}
	end := s.committed.Load()
	err = s.log.scan(offset, end, scanner{
		damaged: func(_ int64, damage *DamageError) error { return damage },
		visit: func(_ *segment, _ int64, e rawEntry) error {
			if len(entries) > 0 && len(entries)+len(e) > limit {
				return errEnough
			}
			entries = append(entries, e...)
			return nil
		},
	})
	if offset < s.log.start() {
		return nil, ErrNotFound
	}
	if err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	reseal(entries, exportSalt)
	return entries, nil
}

// Base returns the state that stands in for the expired log, for Install.
func (s *Store) Base() ([]byte, error) {
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	if !s.Whole() {
		return nil, ErrIncomplete
	}
	st, err := s.capture(max(s.log.start(), s.savedStart))
	if err != nil {
		return nil, err
	}
	return st.withoutIndex().encode(), nil
}

// Whole is false from Install until Follow has brought the log that goes with
// it. Meanwhile reads give no useful answer.
func (s *Store) Whole() bool { return !s.incomplete.Load() }

// Install replaces everything with another replica's Base. End is then the
// offset from which that replica's log must follow. It does nothing if the log
// already reaches that offset.
func (s *Store) Install(base []byte) error {
	st, err := decodeState("another replica's state", base, s.index)
	if err != nil {
		return err
	}
	t := &transfer{state: st.withoutIndex(), progress: s.spillWhileReplaying(), complete: st.applied <= st.start}
	begun, err := s.beginTransfer(t)
	if begun && t.complete {
		return s.finishTransfer(t)
	}
	return err
}

func (s *Store) beginTransfer(t *transfer) (begun bool, err error) {
	if !s.follows() { // A leader's retention may hold upkeepMu while it waits for the group.
		return false, ErrLeading
	}
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return false, ErrClosed
	case s.replica.term != 0:
		return false, ErrLeading
	case t.start <= s.log.end.Load():
		return false, nil
	}
	s.incomplete.Store(true)
	s.replica.transfer = t
	if err := s.restartAt(t.state); err != nil {
		s.stateBroken = true
		s.fail(err)
		return false, s.failure
	}
	return true, nil
}

func (s *Store) restartAt(st *state) error {
	if err := s.files.replace(s.path(incompleteName), nil); err != nil {
		return err
	}
	dirs, err := s.knownLogDirs()
	if err != nil {
		return err
	}
	s.log.syncMu.Lock()
	s.log.edit(func([]*segment) []*segment { return nil })
	s.log.end.Store(st.start)
	s.log.synced.Store(st.start)
	s.log.syncMu.Unlock()
	s.index.mu.Lock()
	s.index.queues, s.index.carried = byQueue[queue]{}, newCarried()
	s.index.mu.Unlock()
	s.committed.Store(st.start)
	s.savedStart = st.start
	if err := errors.Join(s.keys.dropOutside(0, 0), s.removeContents(union(dirs, s.opts.LogDirs...))); err != nil {
		return err
	}
	return s.restore(st)
}

// removeContents durably deletes the log, the saved state and the indexes.
func (s *Store) removeContents(logDirs []string) error {
	paths := []string{s.path(baseName), s.path(checkpointName)}
	for _, dir := range logDirs {
		segments, err := findSegments(s.files, dir)
		if err != nil {
			return err
		}
		for _, g := range segments {
			paths = append(paths, g.path)
		}
	}
	for _, dir := range []string{s.path(queueDirName), s.path(keyDirName)} {
		names, err := s.files.names(dir)
		if err != nil {
			return err
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return s.removeDurably(paths...)
}

func (s *Store) removeDurably(paths ...string) error {
	var dirs []string
	for _, path := range paths {
		if err := s.files.remove(path); err != nil {
			return err
		}
		dirs = union(dirs, filepath.Dir(path))
	}
	for _, dir := range dirs {
		if err := s.files.SyncDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// refill indexes an entry that the installed state has already seen.
func (s *Store) refill(t *transfer, g *segment, offset int64, e rawEntry) error {
	end := offset + int64(len(e))
	s.committed.Store(end)
	if g.note(e); e.joinsQueue() {
		s.index.refill(offset, e)
	}
	if t.complete = end >= t.applied; t.complete {
		s.index.endRefill(t.state)
	}
	return t.progress(len(e))
}

func (s *Store) finishTransfer(t *transfer) error {
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	err := s.checkpoint(t.start, true)
	if err == nil {
		err = s.removeDurably(s.path(incompleteName))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.fail(err)
		return s.failure
	}
	s.replica.transfer = nil
	s.incomplete.Store(false)
	return nil
}

// undoTransfer empties a store that stopped in the middle of an Install.
func (s *Store) undoTransfer(logDirs []string) error {
	marker := s.path(incompleteName)
	_, err := s.files.Size(marker)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case s.opts.Group == "":
		return fmt.Errorf("%w, so it is of no use alone", ErrIncomplete)
	}
	if err := errors.Join(s.removeContents(logDirs), s.removeDurably(s.path(syncedName))); err != nil {
		return err
	}
	return s.removeDurably(marker)
}
