package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

// origin is the saved state from which the log is replayed.
type origin struct {
	*state
	// rebuild is set if state has no indexes, so that the whole log is read.
	rebuild bool
	// reason says what was wrong with the checkpoint, if there should be one.
	reason error
	// durable is the offset below which a flaw is damage and not a torn tail.
	durable int64
	// unmarked is set if there is no telling how much was synced.
	unmarked bool
}

// findOrigin prefers the checkpoint, then the base, then an empty log.
func (c *core) findOrigin() (origin, error) {
	var o origin
	var err error
	if o.durable, err = c.log.readMark(); err != nil {
		return o, err
	}
	o.unmarked = o.durable < 0
	if o.state, o.reason = c.readState(checkpointName); o.reason == nil {
		o.durable = max(o.durable, o.applied)
		_, missing, err := c.index.compareFiles(o.queues)
		if err == nil && len(missing) > 0 {
			o.state, o.rebuild, o.reason = o.withoutIndex(), true, &DamageError{missing[0], 0, "the file is missing"}
		}
		return o, err
	}
	if errors.Is(o.reason, fs.ErrNotExist) {
		o.reason = nil
	} else if !isDamage(o.reason) {
		return o, o.reason
	}
	o.rebuild = true
	if o.state, err = c.readState(baseName); errors.Is(err, fs.ErrNotExist) {
		o.state, err = &state{}, nil
	}
	if err == nil {
		o.durable = max(o.durable, o.applied)
	}
	return o, err
}

// logFiles sorts the segments on disk.
type logFiles struct {
	// expired ones end before the log starts: retention was interrupted.
	expired []*segment
	// torn ones follow a flaw in the part of the log that was not yet durable.
	torn []*segment
}

// loadSegments makes the log out of the segments that join up from o.start.
func (c *core) loadSegments(dirs []string, o *origin) (logFiles, error) {
	var found, chain []*segment
	var rest logFiles
	for _, dir := range dirs {
		segments, err := findSegments(c.files, dir)
		if err != nil {
			return rest, err
		}
		found = append(found, segments...)
	}
	// Of two with one base, the shorter is what a failed attempt left behind.
	slices.SortFunc(found, func(a, b *segment) int { return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(b.size(), a.size())) })
	end := o.start
	c.log.synced.Store(o.durable)
	defer func() {
		c.log.segments.Store(&chain)
		c.log.end.Store(end)
	}()
	if o.unmarked && len(found) > 0 {
		// It is not known how much was synced, so nothing may be cut.
		o.durable = max(o.durable, found[len(found)-1].end.Load())
	}
	for i, g := range found {
		if g.base < o.start || g.size() == 0 && i > 0 && found[i-1].base == g.base {
			rest.expired = append(rest.expired, g)
			continue
		}
		err := c.checkLink(g, chain, end)
		if isDamage(err) && end >= o.durable && g.base >= end {
			rest.torn = found[i:]
			break
		}
		if err != nil {
			return rest, err
		}
		g.linked.Store(g.base < c.log.synced.Load())
		chain, end = append(chain, g), g.end.Load()
	}
	if end < o.durable {
		return rest, endsEarly{gap(chain, c.home, end, o.durable)}
	}
	return rest, nil
}

// endsEarly is damage that took the end off the log.
type endsEarly struct{ error }

func (e endsEarly) Unwrap() error { return e.error }

func (c *core) checkLink(g *segment, chain []*segment, end int64) error {
	if g.base > end {
		return gap(chain, c.home, end, g.base)
	}
	if g.base < end {
		return &DamageError{g.path, 0, "it overlaps " + chain[len(chain)-1].path}
	}
	return g.readHeader(c.files)
}

func gap(chain []*segment, home string, from, to int64) *DamageError {
	reason := fmt.Sprintf("log offsets %d to %d are missing; a segment is short or deleted, or its disk is not mounted", from, to)
	if len(chain) == 0 {
		return &DamageError{home, 0, reason}
	}
	last := chain[len(chain)-1]
	return &DamageError{last.path, last.position(from), reason}
}

// replay restores o and applies the log after it. It returns the offset at
// which intact entries end. progress is told of each entry's size.
func (c *core) replay(o origin, progress func(bytes int) error) (end int64, err error) {
	if err := c.restore(o.state); err != nil {
		return 0, err
	}
	end = c.log.end.Load()
	damaged := func(offset int64, damage *DamageError) error {
		if offset < o.durable {
			return damage
		}
		end = offset
		return errEnough
	}
	if o.rebuild {
		err := c.log.scan(o.start, o.applied, scanner{damaged: damaged, visit: func(g *segment, offset int64, e rawEntry) error {
			if g.note(e); e.joinsQueue() {
				c.index.refill(offset, e)
			}
			return progress(len(e))
		}})
		if err != nil {
			return 0, err
		}
		c.index.endRefill(o.state)
	}
	err = c.log.scan(o.applied, end, scanner{damaged: damaged, visit: func(g *segment, offset int64, e rawEntry) error {
		if _, err := c.apply(g, offset, e); err != nil {
			return err
		}
		return progress(len(e))
	}})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return end, err
}

// recover brings a new Store to the state in which the last run left its log.
func (s *Store) recover(knownDirs []string) error {
	o, err := s.findOrigin()
	if err != nil {
		return err
	}
	rest, err := s.loadSegments(union(knownDirs, s.opts.LogDirs...), &o)
	if err != nil {
		return err
	}
	// Leftovers are deleted below, but this store left none where it never wrote.
	for _, g := range slices.Concat(rest.expired, rest.torn) {
		if !slices.Contains(knownDirs, filepath.Dir(g.path)) {
			return fmt.Errorf("%s is not part of this log; give each broker its own commit log directories", g.path)
		}
	}
	if o.reason != nil {
		s.opts.Logger.WithError(o.reason).Warn("rebuilding the indexes from the log")
		s.indexRepairs.Inc()
	}
	end, err := s.replay(o, s.spillWhileReplaying())
	if err != nil {
		return err
	}
	if err := s.cutTail(end, rest.torn); err != nil {
		return err
	}
	for _, g := range rest.expired {
		if err := s.files.remove(g.path); err != nil {
			return err
		}
	}
	s.savedStart = o.start
	s.committed.Store(end)
	s.checkpointed.Store(o.applied)
	s.checkpointDue.Store(o.rebuild && o.applied > 0)
	s.resetHeads()
	s.log.marked = !o.unmarked
	// What a killed process left in the page cache is about to be served.
	if err := s.log.sync(); err != nil {
		return err
	}
	if o.unmarked && s.log.active() != nil {
		if err := s.log.createMark(); err != nil {
			return err
		}
	}
	return s.keys.load(o.start, end)
}

// spillWhileReplaying keeps a long replay's memory bounded.
func (s *Store) spillWhileReplaying() func(int) error {
	var unspilled int64
	return func(bytes int) error {
		s.replayedBytes += int64(bytes)
		if unspilled += int64(bytes); unspilled < 4*s.opts.CheckpointBytes {
			return nil
		}
		unspilled = 0
		return s.index.spill(s.index.views(), s.opts.IndexFileSize, false)
	}
}

func (s *Store) cutTail(end int64, torn []*segment) error {
	s.cutBytes = s.log.end.Load() - end
	if s.cutBytes == 0 && len(torn) == 0 {
		return nil
	}
	logger := s.opts.Logger.WithField("logOffset", end)
	if g := s.log.segmentAt(end); g != nil {
		logger = logger.WithField("file", g.path).WithField("offset", g.position(end))
	}
	for _, g := range torn {
		s.cutBytes += g.size()
		if err := s.log.removeSegment(g); err != nil {
			return err
		}
	}
	logger.WithField("bytes", s.cutBytes).Warn("cutting a torn tail, which was never synced, from the log")
	return s.log.truncate(end)
}
