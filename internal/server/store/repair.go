package store

import (
	"errors"
)

// withQueue runs read on a view of a queue. It runs it again if the view went
// stale, or after repairing the index files that read found damaged.
func (s *Store) withQueue(id QueueID, read func(*queue) error) error {
	repaired := false
	for {
		view := s.index.view(id)
		repairs := s.indexRepairs.Load()
		err := read(&view)
		if err == nil {
			return nil
		}
		if now := s.index.view(id); now.born != view.born || now.min != view.min {
			continue
		}
		if repaired || !errors.As(err, new(indexDamage)) {
			return err
		}
		if repairErr := s.repair(&view, repairs, err); repairErr != nil && !isDamage(repairErr) {
			return errors.Join(err, repairErr)
		}
		repaired = true
	}
}

// repair rewrites a queue's index files from the log. It writes only the bytes
// that belong there, so it needs no lock against readers or checkpoints, and no
// sync. repairsBefore is the count of repairs when the damage was met.
func (s *Store) repair(q *queue, repairsBefore int64, cause error) error {
	s.repairMu.Lock()
	defer s.repairMu.Unlock()
	if s.indexRepairs.Load() != repairsBefore && s.index.eachSlot(q, func(slot) {}) == nil {
		return nil // another reader got here first
	}
	s.opts.Logger.WithError(cause).WithField("topic", q.id.Topic).WithField("queue", q.id.ID).
		Warn("rebuilding a queue's index from the log")
	if err := s.files.MkdirAll(s.index.dir); err != nil {
		return err
	}
	r := queueRepair{files: s.files, old: q, found: queue{tailAt: q.min}, absent: slot{offset: q.born}}
	err := s.log.scan(q.born, s.committed.Load(), scanner{visit: r.visit, damaged: r.damaged})
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	r.found.skipTo(q.tailAt, r.absent)
	defer s.indexRepairs.Inc()
	return r.flush()
}

// errEnough ends a scan early.
var errEnough = errors.New("the scan has found enough")

type queueRepair struct {
	files *files
	old   *queue
	found queue // its tail is the slots not yet written
	// absent is the slot for messages that the log no longer has.
	absent slot
}

func (r *queueRepair) damaged(offset int64, _ *DamageError) error {
	r.absent = slot{offset: offset, size: sizeDamaged}
	return nil
}

func (r *queueRepair) visit(_ *segment, offset int64, e rawEntry) error {
	if !e.joinsQueue() {
		return nil
	}
	message := e.record()
	if message.queueID() != r.old.id.ID || string(message.topic()) != r.old.id.Topic || message.queueOffset() < r.found.max() {
		return nil
	}
	if message.queueOffset() >= r.old.tailAt {
		return errEnough
	}
	r.found.skipTo(message.queueOffset(), r.absent)
	r.found.push(offset, e)
	r.absent = slot{offset: offset, size: sizeGivenUp}
	if len(r.found.tail) < 4096 {
		return nil
	}
	return r.flush()
}

func (r *queueRepair) flush() error {
	for found := &r.found; len(found.tail) > 0; {
		file, end := r.old.fileAt(found.tailAt)
		n := min(int64(len(found.tail)), end-found.tailAt)
		data := r.old.encodeSlots(found.tail[:n], found.tailAt)
		if err := r.files.writeAt(file.path, data, (found.tailAt-file.first)*slotSize, false); err != nil {
			return err
		}
		r.files.forget(file.path)
		found.tailAt, found.tail = found.tailAt+n, found.tail[n:]
	}
	return nil
}
