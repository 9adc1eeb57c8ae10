package store

import (
	"cmp"
	"context"
	"fmt"
)

// Append writes a batch with one system call. Its entries are consecutive in
// the log, and so in their queues.
//
// done, which may be nil, runs exactly once, when this batch and every earlier
// one is applied or has failed: perhaps before Append returns, perhaps on
// another goroutine. It may append but must not block. Until then the batch
// belongs to the store; afterwards it must be Reset before it is used again.
// An empty batch is a barrier. One that is refused as a whole, as with ErrBusy,
// waits for no other.
func (s *Store) Append(b *Batch, done func()) {
	b.done = done
	settled := false
	s.locked(func() { settled = s.enqueue(b) })
	if settled {
		s.report(b)
	} else if s.replica == nil {
		s.flushWanted.Raise()
	}
}

// locked runs work under the append lock. After a panic in it, nothing more is written or saved.
func (s *Store) locked(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.opts.OnPanic.Run(work) {
		s.stateBroken = true
		s.failure = fmt.Errorf("%w after a panic", ErrWriteFailed)
	}
}

// enqueue writes a batch, and reports whether it has its results already.
func (s *Store) enqueue(b *Batch) (settled bool) {
	if err := s.write(b); err != nil {
		for it := range b.live {
			it.refuse(err)
		}
		return true
	}
	waitsForGroup := s.replica != nil && (b.end > 0 || len(s.pending) > 0)
	if waitsForGroup || s.replica == nil && s.opts.SyncFlush && !s.closed {
		s.pending = append(s.pending, b)
		return false
	}
	s.applyBatch(b)
	return true
}

// Commit appends one entry and waits for its result, whose Err it also returns.
// If ctx ends first, the error is ErrOutcomeUnknown.
func (s *Store) Commit(ctx context.Context, e Entry) (Result, error) {
	var b Batch
	b.Add(e)
	if err := s.appendAndWait(ctx, &b); err != nil {
		return Result{QueueOffset: -1, Err: err}, err
	}
	return b.Result(0), b.Result(0).Err
}

func (s *Store) appendAndWait(ctx context.Context, b *Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan struct{})
	s.Append(b, func() { close(done) })
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, ctx.Err())
	}
}

// write puts the admissible entries of b into the log, and refuses the others.
// An error means that the log takes nothing now.
func (s *Store) write(b *Batch) error {
	if len(b.buf) == 0 {
		return nil
	}
	noRoom, err := s.prepare(len(b.buf))
	if err != nil {
		return err
	}
	for it, e := range b.live {
		if err := s.admit(it, e, noRoom); err != nil {
			it.refuse(err)
		}
	}
	if b.compact(); len(b.buf) == 0 {
		return nil
	}
	b.segment = s.log.active()
	offset, now, salt := s.appendEnd(), s.opts.Now().UnixMilli(), b.segment.salt
	if s.replica != nil {
		salt = exportSalt
	}
	for it, e := range b.live {
		it.Offset, it.Time = offset, now
		it.QueueOffset = s.reserve(e)
		if r := e.record(); r != nil && !e.carried() {
			queueOffset := it.QueueOffset
			if !e.queued() {
				queueOffset = r.queueOffset()
			}
			r.stamp(queueOffset, offset, now)
		}
		e.seal(offset, now, salt)
		offset += int64(len(e))
	}
	if s.replica != nil {
		s.replica.stage(b.buf)
		b.end = offset
		return nil
	}
	if err := s.log.write(b.buf); err != nil {
		s.undoWrite(b, err)
		return nil
	}
	b.end = offset
	s.writes++
	s.setWriteError(nil)
	return nil
}

// appendEnd returns the log offset of the next entry.
func (s *Store) appendEnd() int64 {
	if s.replica != nil {
		return s.replica.end
	}
	return s.log.end.Load()
}

// prepare readies the log for size more bytes. noRoom is why messages must be
// refused, and err why everything must.
func (s *Store) prepare(size int) (noRoom, err error) {
	switch {
	case s.closed:
		return nil, ErrClosed
	case s.failure != nil:
		return nil, s.failure
	case s.replica != nil && s.replica.term == 0:
		return nil, ErrNotLeader
	case s.appendEnd()-s.committed.Load() >= s.maxPending:
		return nil, ErrBusy
	}
	if err := s.stallRefusal(); err != nil {
		return nil, err
	}
	if noRoom, err = s.place(int64(size)); err != nil {
		err = fmt.Errorf("%w: %w", ErrWriteFailed, err)
		s.setWriteError(err)
	}
	return cmp.Or(noRoom, s.backlogRefusal()), err
}

// admit decides whether an entry is written, and claims its guard's key if so.
func (s *Store) admit(it *item, e rawEntry, noRoom error) error {
	if noRoom != nil && e.recordSize() > 0 && !e.carried() {
		return noRoom
	}
	err := eachChange(e.changes(), func(change Change) error {
		if change.Machine != machineStore && s.machines[change.Machine] == nil {
			return fmt.Errorf("%w: machine %d is not registered", ErrInvalidEntry, change.Machine)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if it.guard.Key != "" && s.claims[it.guard.Key] {
		it.waits = true
		return ErrConflict
	}
	if it.guard.Check != nil {
		if err := it.guard.Check(); err != nil {
			return err
		}
	}
	if it.guard.Key != "" {
		s.claims[it.guard.Key] = true
	}
	return nil
}

// reserve moves the heads past an entry and returns its queue offset, or -1.
func (s *Store) reserve(e rawEntry) int64 {
	queueOffset := int64(-1)
	if e.joinsQueue() {
		topic, id := e.record().topic(), e.record().queueID()
		head := s.heads[string(topic)][id]
		if head == nil {
			head = new(int64)
			s.heads.put(QueueID{string(topic), id}, head)
		}
		queueOffset = *head
		*head++
	}
	if drop, ok := e.drop(); ok && !drop.Empty {
		s.heads.drop(drop)
	}
	return queueOffset
}

// resetHeads derives the heads from applied state and the uncommitted tail.
func (s *Store) resetHeads() {
	s.heads = byQueue[int64]{}
	for _, q := range s.index.views() {
		head := q.max()
		s.heads.put(q.id, &head)
	}
	for _, b := range s.pending {
		for _, e := range b.live {
			s.reserve(e)
		}
	}
}

// undoWrite removes whatever a failed write left. If that works the store can
// go on, as it must when a full disk has room again.
func (s *Store) undoWrite(b *Batch, cause error) {
	err := fmt.Errorf("%w: %w", ErrWriteFailed, cause)
	s.setWriteError(err)
	s.room = 0
	end := s.log.end.Load()
	if size, sizeErr := s.files.Size(b.segment.path); sizeErr != nil || size != b.segment.position(end) {
		if undoErr := s.log.truncate(end); undoErr != nil {
			s.fail(fmt.Errorf("%w, and undoing it: %w", cause, undoErr))
			err = fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
		}
	}
	s.abandon(b, err)
	s.resetHeads()
}

// abandon fails the admitted entries of b.
func (s *Store) abandon(b *Batch, err error) {
	for it := range b.live {
		delete(s.claims, it.guard.Key)
		it.refuse(err)
	}
	b.end = 0
}

// setWriteError logs only the start and the end of a run of failures.
func (s *Store) setWriteError(err error) {
	if err != nil && s.writeErr == nil {
		s.opts.Logger.WithError(err).Error("writes to the log are failing")
	} else if err == nil && s.writeErr != nil {
		s.opts.Logger.Info("writes to the log work again")
	}
	s.writeErr = err
}

// fail refuses all further appends.
func (s *Store) fail(cause error) {
	if s.failure == nil {
		s.failure = fmt.Errorf("%w until it is restarted: %w", ErrWriteFailed, cause)
		s.opts.Logger.WithError(cause).Error("the store is read-only until it is restarted")
	}
}
