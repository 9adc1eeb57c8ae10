package store

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// syncRetryDelay paces syncs that could not start, as for want of a descriptor.
const syncRetryDelay = 50 * time.Millisecond

// flushLoop syncs the log. Under SyncFlush all the batches that arrive during
// one sync share the next.
func (s *Store) flushLoop() {
	ticker := time.NewTicker(s.opts.FlushInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.stopping.Done():
			return
		case <-ticker.C:
		case <-s.flushWanted:
			runtime.Gosched() // lets a writer that is about to append join this sync
		}
		if err := s.flush(false); err != nil && !errors.Is(err, errSyncFailed) {
			s.opts.Logger.WithError(err).Warn("the log is not synced yet; trying again")
			if syncx.Sleep(s.stopping, syncRetryDelay) == nil {
				s.flushWanted.Raise()
			}
		}
	}
}

// flush syncs the log and commits what that makes durable. If the sync cannot
// succeed, or will not be tried again, the rest is discarded.
func (s *Store) flush(last bool) error {
	err := s.log.sync()
	var ready []*Batch
	s.locked(func() {
		if s.replica != nil { // Its group commits.
			if errors.Is(err, errSyncFailed) {
				s.fail(err)
			}
			return
		}
		ready = s.commitThrough(s.log.synced.Load())
		if errors.Is(err, errSyncFailed) || err != nil && last {
			s.fail(err)
			ready = append(ready, s.discardUncommitted(fmt.Errorf("%w: %w", ErrOutcomeUnknown, err))...)
		}
	})
	for _, b := range ready {
		s.report(b)
	}
	return err
}

// commitThrough moves the commit point: it applies the pending batches that end
// by offset, and returns them to be reported.
func (s *Store) commitThrough(offset int64) []*Batch {
	n := 0
	for ; n < len(s.pending) && s.pending[n].end <= offset; n++ {
		s.applyBatch(s.pending[n])
	}
	ready := slices.Clone(s.pending[:n])
	s.pending = slices.Delete(s.pending, 0, n)
	return ready
}

// discardUncommitted cuts the log back to the commit point and fails every
// pending batch with err. It returns them to be reported.
func (s *Store) discardUncommitted(err error) []*Batch {
	discarded := s.abandonPending(err)
	if len(discarded) == 0 {
		return nil
	}
	if !s.stateBroken {
		if err := s.log.truncate(s.committed.Load()); err != nil {
			s.fail(err)
		}
	}
	s.resetHeads()
	return discarded
}

func (s *Store) abandonPending(err error) []*Batch {
	abandoned := s.pending
	s.pending = nil
	for _, b := range abandoned {
		s.abandon(b, err)
	}
	return abandoned
}

// applyBatch applies a committed batch and settles its results.
func (s *Store) applyBatch(b *Batch) {
	for i := range b.items {
		if it := &b.items[i]; it.Err == nil {
			s.applyItem(b, it)
		} else {
			it.recheck()
		}
	}
	s.endApply(b)
}

// recheck gives an entry that lost to another the reason, now that the other is applied.
func (it *item) recheck() {
	if it.waits && it.guard.Check != nil {
		if err := it.guard.Check(); err != nil {
			it.Err = err
		}
	}
}

func (s *Store) endApply(b *Batch) {
	// Keep one arrival for each queue: the last.
	s.index.mu.RLock()
	b.arrivals = slices.DeleteFunc(b.arrivals, func(a arrival) bool { return a.max != a.queue.max() })
	s.index.mu.RUnlock()
	if s.committed.Load()-s.checkpointed.Load() >= s.opts.CheckpointBytes {
		s.upkeepWanted.Raise()
	}
}

func (s *Store) applyItem(b *Batch, it *item) {
	if it.guard.Key != "" {
		delete(s.claims, it.guard.Key)
	}
	if s.stateBroken {
		it.refuse(fmt.Errorf("%w: an earlier entry could not be applied", ErrOutcomeUnknown))
		return
	}
	if err := s.applyCommitted(b.segment, it.Offset, b.entry(it), b); err != nil {
		it.refuse(fmt.Errorf("%w: %w", ErrOutcomeUnknown, err))
	}
}

// applyCommitted applies the next entry, and notes in b the queue that grew.
func (s *Store) applyCommitted(g *segment, offset int64, e rawEntry, b *Batch) error {
	// The commit point moves first, so that whoever learns of the entry can read it.
	s.committed.Store(offset + int64(len(e)))
	grown, err := s.apply(g, offset, e)
	if err != nil {
		s.stateBroken = true
		s.fail(err)
		return err
	}
	s.keys.notes.add(g, offset, e, s.keys.spanBytes)
	if grown != nil {
		s.messages++
		s.messageBytes += int64(e.recordSize())
		if s.opts.OnArrival != nil {
			b.arrivals = append(b.arrivals, arrival{grown, e.record().queueOffset() + 1})
		}
	}
	if _, drops := e.drop(); drops {
		s.checkpointDue.Store(true) // which frees the queues' files
		s.upkeepWanted.Raise()
	}
	return nil
}

// report hands a settled batch back. No lock may be held.
func (s *Store) report(b *Batch) {
	for _, a := range b.arrivals {
		s.opts.OnArrival(a.queue.id, a.max)
	}
	if b.done != nil {
		b.done()
	}
}
