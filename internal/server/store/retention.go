package store

import (
	"context"
	"errors"
	"slices"
	"time"
)

// carryBatchBytes bounds how long carrying holds up other writers.
const carryBatchBytes = 1 << 20

// SetRetention replaces Options.Retention.
func (s *Store) SetRetention(r Retention) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opts.Retention = r
}

// Retain drops the segments that Retention no longer keeps, after carrying
// their live state forward. The store also does it by itself, every second.
func (s *Store) Retain() error {
	return s.upkeep(func() error {
		cut, byAge, err := s.chooseCut()
		if err != nil {
			return err
		}
		if cut > max(byAge, s.savedStart) && !s.worthCutting(cut) {
			cut = byAge
		}
		if cut > s.savedStart && s.follows() {
			cut = s.unpinnedCut(cut)
		}
		if cut > s.savedStart {
			if err := s.retire(cut); err != nil {
				return err
			}
		}
		if s.log.start() >= s.savedStart {
			return nil
		}
		s.index.forgetCopies(s.savedStart)
		return errors.Join(s.log.dropBefore(s.savedStart), s.keys.dropOutside(s.savedStart, s.log.end.Load()))
	})
}

// chooseCut returns the offset at which the log should begin, and where it would by age alone.
func (s *Store) chooseCut() (cut, byAge int64, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maxAge, maxBytes, now := s.opts.Retention.MaxAge.Milliseconds(), s.opts.Retention.MaxBytes, s.opts.Now().UnixMilli()
	if s.failure != nil {
		return 0, 0, nil
	}
	// A slow log must end its segments too, or they would never expire.
	if g := s.log.active(); g != nil && maxAge > 0 && g.oldest.Load() != 0 && now-g.oldest.Load() > maxAge/4 {
		dir, _, _ := s.chooseDir(0, true)
		if err := s.log.roll(dir); err != nil {
			return 0, 0, err
		}
	}
	segments := s.log.list()
	var size int64
	for _, g := range segments {
		size += g.size() - g.carried.Load()
	}
	cut = s.log.start()
	byAge = cut
	for _, g := range segments[:max(len(segments)-1, 0)] {
		tooOld := maxAge > 0 && now-g.newest.Load() > maxAge
		tooBig := maxBytes > 0 && size > maxBytes
		if !tooOld && !tooBig || g.end.Load() > s.committed.Load() {
			break
		}
		size -= g.size() - g.carried.Load()
		if cut = g.end.Load(); tooOld {
			byAge = cut
		}
	}
	return cut, byAge, nil
}

// putOff is a cut that was not worth its copies.
type putOff struct {
	cut, pinnedBytes int64
	at               time.Time
}

// worthCutting keeps the size limit from copying the same pinned messages each time that the log turns over. A cut waits
// until the copies are a quarter of what it drops, so they add at most a third to what is written. A disk that is
// filling up cannot wait.
func (s *Store) worthCutting(cut int64) bool {
	const maxCopiedShare, recount = 4, time.Minute
	if now := s.opts.Now(); cut != s.putOff.cut || now.Sub(s.putOff.at).Abs() >= recount {
		s.putOff = putOff{cut, s.estimateBytes(s.pinnedBefore(cut)), now}
	}
	pinned := s.putOff.pinnedBytes
	_, _, noRoom := s.chooseDir(2*pinned+spaceCheckBytes, false)
	return pinned <= carryBatchBytes || pinned*maxCopiedShare <= cut-s.savedStart || noRoom != nil
}

// estimateBytes reads a sample of some messages for the size of all.
func (s *Store) estimateBytes(handles []int64) int64 {
	const maxSample = 256
	sample := min(len(handles), maxSample)
	var size int64
	for i := range sample {
		e, _ := s.entryOf(nil, handles[i*len(handles)/sample]) // One that cannot be read will not be copied.
		size += int64(len(e))
	}
	return size * int64(len(handles)) / int64(max(sample, 1))
}

// retire makes everything before cut unnecessary.
func (s *Store) retire(cut int64) error {
	// Hiding the messages first stops new pins on them.
	if err := s.expireQueues(cut); err != nil {
		return err
	}
	for round := 0; ; round++ {
		// A reader from before that may still pin one, so look once more.
		carried, err := s.carryPinned(cut)
		if err != nil || round > 0 && carried == 0 {
			return err
		}
		if err := s.checkpoint(cut, true); err != nil {
			return err
		}
	}
}

func (s *Store) expireQueues(cut int64) error {
	for _, view := range s.index.views() {
		err := s.withQueue(view.id, func(q *queue) error {
			newMin, err := s.index.search(q, func(s slot) bool { return s.offset >= cut })
			if err == nil && newMin > q.min {
				s.index.update(q, func(q *queue) { q.expire(newMin) })
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// carryPinned copies the pinned messages that lie before cut to the end of the
// log, and returns how many there were.
func (s *Store) carryPinned(cut int64) (carried int, err error) {
	var b Batch
	if err := s.commitCarried(&b); err != nil { // a barrier, for pins on their way
		return 0, err
	}
	var buf []byte
	for _, handle := range s.pinnedBefore(cut) {
		e, err := s.entryOf(buf[:0], handle)
		if isDamage(err) {
			// Keeping the segment would not bring it back, and would fill the disk.
			s.opts.Logger.WithError(err).WithField("handle", handle).Error("a message that is still needed is damaged")
			continue
		}
		if errors.Is(err, ErrNotFound) {
			continue // deleted with its topic
		}
		if err != nil {
			return 0, err
		}
		buf = e
		b.add(&Entry{Record: e.record()}, e[atFlags]|flagCarried)
		carried++
		if b.Size() >= carryBatchBytes {
			if err := s.commitCarried(&b); err != nil {
				return 0, err
			}
		}
	}
	return carried, s.commitCarried(&b)
}

func (s *Store) pinnedBefore(cut int64) []int64 {
	var handles []int64
	for _, machine := range s.machines {
		if pinner, ok := machine.(Pinner); ok {
			handles = append(handles, pinner.Pinned(cut)...)
		}
	}
	slices.Sort(handles)
	return slices.DeleteFunc(slices.Compact(handles), func(handle int64) bool { return s.index.locate(handle) >= cut })
}

func (s *Store) commitCarried(b *Batch) error {
	if err := s.appendAndWait(s.stopping, b); errors.Is(err, context.Canceled) {
		return ErrClosed
	}
	for i := range b.Len() {
		if err := b.Result(i).Err; err != nil {
			return err
		}
	}
	b.Reset()
	return nil
}
