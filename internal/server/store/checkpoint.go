package store

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	upkeepInterval = time.Second
	// checkpointTicks is how many upkeep intervals may pass between checkpoints
	// while the log grows slowly.
	checkpointTicks = 60
	// maxMissedCheckpoints bounds the index that piles up in memory while
	// checkpoints fail, in multiples of CheckpointBytes.
	maxMissedCheckpoints = 8
)

// upkeepLoop takes checkpoints and applies retention.
func (s *Store) upkeepLoop() {
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	failing := false
	for ticks := 0; ; {
		wanted := s.upkeepWanted
		if failing {
			wanted = nil // retry at the ticker's pace
		}
		select {
		case <-s.stopping.Done():
			return
		case <-wanted:
		case <-ticker.C:
			ticks++
			s.mu.Lock()
			s.room = 0
			s.mu.Unlock()
		}
		err := s.Retain()
		behind := s.committed.Load() - s.checkpointed.Load()
		if s.checkpointDue.Load() || behind >= s.opts.CheckpointBytes || behind > 0 && ticks >= checkpointTicks {
			ticks = 0
			err = errors.Join(err, s.Checkpoint())
		}
		if err != nil && !failing && s.stopping.Err() == nil {
			s.opts.Logger.WithError(err).Error("the store's upkeep failed; it is tried again every second")
		}
		failing = err != nil
	}
}

// Checkpoint saves the indexes and machines, so that a restart replays nothing
// before this point. The store also does it by itself.
func (s *Store) Checkpoint() error {
	return s.upkeep(func() error { return s.checkpoint(s.log.start(), false) })
}

func (s *Store) upkeep(do func() error) error {
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	if s.stopping.Err() != nil {
		return ErrClosed
	}
	if !s.Whole() {
		return nil
	}
	return do()
}

// checkpoint saves the state of a log that begins at start. With base it first
// saves what must outlive the segments before start.
func (s *Store) checkpoint(start int64, base bool) (err error) {
	s.checkpointDue.Store(false)
	defer func() {
		if s.checkpointErr.Store(err); err != nil {
			s.checkpointDue.Store(true)
		}
	}()
	// Once retention has saved a later start, it stands, deleted files or not.
	st, err := s.capture(max(start, s.savedStart))
	if err != nil {
		return err
	}
	if err := s.log.sync(); err != nil {
		s.flushWanted.Raise() // which deals with the failure
		return err
	}
	if err := s.markVersion(); err != nil {
		return err
	}
	if err := s.index.spill(st.queues, s.opts.IndexFileSize, true); err != nil {
		return err
	}
	if base {
		if err := s.files.replaceBy(s.path(baseName), st.withoutIndex().writeTo); err != nil {
			return err
		}
	}
	if err := s.files.replaceBy(s.path(checkpointName), st.writeTo); err != nil {
		return err
	}
	s.savedStart = st.start
	s.checkpointed.Store(st.applied)
	return s.index.sweep(st.queues)
}

// backlogRefusal is why messages must wait for a checkpoint to succeed, or nil.
func (s *Store) backlogRefusal() error {
	err := s.checkpointErr.Load()
	if err == nil || (s.committed.Load()-s.checkpointed.Load())/maxMissedCheckpoints < s.opts.CheckpointBytes {
		return nil
	}
	return fmt.Errorf("%w its indexes: %w", ErrWriteFailed, err)
}

// capture returns the state as of the commit point.
func (s *Store) capture(start int64) (*state, error) {
	st, finish, err := s.freeze(start)
	if err == nil {
		finish()
	}
	return st, err
}

// freeze is the part of capture that appends wait for. It leaves to finish, and to the snapshots, all that it can.
func (s *Store) freeze(start int64) (_ *state, finish func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stateBroken {
		return nil, nil, s.failure
	}
	st := &state{start: start, applied: s.committed.Load(), queues: s.index.unsortedViews(), machines: map[MachineID]Snapshot{}}
	for id, machine := range s.machines {
		st.machines[id] = machine.Snapshot()
	}
	for _, g := range s.log.list() {
		if g.base >= start && g.base < st.applied {
			st.segments = append(st.segments, segmentFacts{g.base, g.oldest.Load(), g.newest.Load(), g.carried.Load()})
		}
	}
	copies := s.index.copies()
	return st, func() {
		slices.SortFunc(st.queues, oldestFirst)
		st.carried = slices.DeleteFunc(slices.Collect(copies), func(c carriedCopy) bool { return c.offset < start })
	}, nil
}
