package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// A replica's log holds only what its group has committed, so it is never cut
// back and recovers like any other. The leader's Append stages entries in
// memory, the group takes them with TakeStaged, and they return to every
// replica, the leader too, through Follow.
//
// Between stores, entries are sealed with exportSalt.
const exportSalt = 0

// replication is the state of a store with Options.Group. Its fields need the append lock.
type replication struct {
	// term is the one in which this store leads, or 0.
	term uint64
	// end is the log offset after the staged entries.
	end int64
	// transfer is the state that Install began with, until the log has reached it.
	transfer *transfer
	resealed []byte

	outbox outbox
}

// outbox holds staged entries for the group, whose loop must not wait for the append lock.
type outbox struct {
	mu      sync.Mutex
	term    uint64
	offset  int64
	entries []byte
	filled  syncx.Signal
}

func (o *outbox) reset(term uint64, offset int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.term, o.offset, o.entries = term, offset, nil
}

// claim keeps a lone broker's log and a group's apart: each would take the other's offsets for its own.
func (s *Store) claim() error {
	path := s.path(groupName)
	data, err := s.files.readAll(path)
	owner := strings.TrimSpace(string(data))
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case owner == s.opts.Group:
		return nil
	case s.opts.Group == "":
		return fmt.Errorf("it belongs to the replica group %q: configure that group, or delete %s to run alone for good", owner, path)
	case owner != "":
		return fmt.Errorf("it belongs to the replica group %q, not to %q", owner, s.opts.Group)
	case s.log.end.Load() > 0:
		return errors.New("it holds a lone broker's data, and a replica must start from an empty directory")
	}
	return s.files.replace(path, []byte(s.opts.Group+"\n"))
}

// End returns the commit point, without waiting for any lock.
func (s *Store) End() int64 { return s.committed.Load() }

// Sync makes the log durable up to the commit point.
func (s *Store) Sync() error { return s.log.sync() }

// Failure returns why the store takes no more entries until it is restarted, or nil.
func (s *Store) Failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// Lead lets a replica append. Every entry of earlier terms must have been through Follow.
func (s *Store) Lead(term uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.replica
	r.term, r.end = term, s.committed.Load()
	r.outbox.reset(term, r.end)
	s.resetHeads()
}

// Resign refuses appends again, and forgets all that was staged: its queue
// offsets, its guards' claims, and its batches, which get ErrOutcomeUnknown.
func (s *Store) Resign() {
	s.mu.Lock()
	s.replica.term = 0
	s.replica.outbox.reset(0, 0)
	abandoned := s.abandonPending(fmt.Errorf("%w: the broker stopped being the master before a majority confirmed it", ErrOutcomeUnknown))
	s.resetHeads()
	s.mu.Unlock()
	for _, b := range abandoned {
		s.report(b)
	}
}

// follows reports whether the store is a replica that does not lead.
func (s *Store) follows() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replica != nil && s.replica.term == 0
}

// stage queues sealed entries for the group.
func (r *replication) stage(entries []byte) {
	r.end += int64(len(entries))
	r.outbox.mu.Lock()
	r.outbox.entries = append(r.outbox.entries, entries...)
	r.outbox.mu.Unlock()
	r.outbox.filled.Raise()
}

// Staged receives when TakeStaged may have something.
func (s *Store) Staged() <-chan struct{} { return s.replica.outbox.filled }

// TakeStaged returns the next entries that were staged in a term, and the log
// offset of the first: up to limit bytes, or one entry if that is larger.
func (s *Store) TakeStaged(term uint64, limit int) (offset int64, entries []byte) {
	o := &s.replica.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.term != term {
		return 0, nil
	}
	size := 0
	for size < len(o.entries) && (size == 0 || size+rawEntry(o.entries[size:]).size() <= limit) {
		size += rawEntry(o.entries[size:]).size()
	}
	offset, entries = o.offset, o.entries[:size:size]
	if o.offset, o.entries = o.offset+int64(size), o.entries[size:]; len(o.entries) == 0 {
		o.entries = nil
	}
	return offset, entries
}

// Follow writes and applies committed entries that start at a log offset, and
// passes over those that the log has. term is the one that staged them, or 0
// for entries from Export. A leader takes only its own, and reports the
// batches that they complete.
func (s *Store) Follow(term uint64, offset int64, entries []byte) error {
	var grown Batch
	var (
		settled []*Batch
		t       *transfer
		arrived bool
	)
	err := ErrWriteFailed // if it panics
	s.locked(func() {
		settled, err = s.follow(term, offset, entries, &grown)
		t = s.replica.transfer
		arrived = err == nil && t != nil && t.complete
	})
	s.report(&grown)
	for _, b := range settled {
		s.report(b)
	}
	if arrived {
		return s.finishTransfer(t)
	}
	return err
}

func (s *Store) follow(term uint64, offset int64, entries []byte, grown *Batch) (settled []*Batch, err error) {
	r, end := s.replica, s.log.end.Load()
	switch {
	case s.closed:
		return nil, ErrClosed
	case s.failure != nil:
		return nil, s.failure
	case offset+int64(len(entries)) <= end:
		return nil, nil
	case r.term != 0 && r.term != term:
		return nil, ErrLeading
	case offset > end:
		return nil, fmt.Errorf("%w: entries from log offset %d do not join a log that ends at %d", ErrInvalidEntry, offset, end)
	}
	entries = entries[end-offset:]
	if err := checkExported(end, entries); err != nil {
		return nil, err
	}
	g, err := s.writeResealed(entries)
	if err != nil {
		return nil, err
	}
	for len(entries) > 0 {
		e := rawEntry(entries[:rawEntry(entries).size()])
		if err := s.applyFollowed(g, end, e, grown); err != nil {
			s.fail(err)
			return settled, s.failure
		}
		entries, end = entries[len(e):], end+int64(len(e))
		settled = s.settleStaged(settled)
	}
	s.endApply(grown)
	return settled, nil
}

// checkExported makes sure that entries are whole, start at offset, and are safe to apply.
func checkExported(offset int64, entries []byte) error {
	for len(entries) > 0 {
		e := rawEntry(entries)
		if len(e) < headerSize || !e.plausible(offset, int64(len(e))) || !e[:e.size()].intact(offset, exportSalt) {
			return fmt.Errorf("%w: at log offset %d, %s", ErrInvalidEntry, offset, reasonBroken)
		}
		if e = e[:e.size()]; e[atVersion] != formatVersion {
			return fmt.Errorf("%w: the entry at log offset %d has format %d", ErrNewerFormat, offset, e[atVersion])
		}
		err := eachChange(e.changes(), func(Change) error { return nil })
		if err == nil && (e.recordSize() > 0 || e.queued() || e.carried()) {
			_, err = new(protocol.Record).Decode(e.record())
		}
		// Every earlier message of a queue took room in the log. Without this, the index would fill any gap.
		if err == nil && e.queued() && uint64(e.record().queueOffset()) > uint64(offset/headerSize) {
			err = fmt.Errorf("no queue can have reached offset %d", e.record().queueOffset())
		}
		if err != nil && !e.lost() {
			return fmt.Errorf("%w: at log offset %d, %w", ErrInvalidEntry, offset, err)
		}
		entries, offset = entries[len(e):], offset+int64(len(e))
	}
	return nil
}

// writeResealed ignores the free-space floor: what the group has committed cannot be refused.
func (s *Store) writeResealed(entries []byte) (*segment, error) {
	r := s.replica
	_, err := s.place(int64(len(entries)))
	g := s.log.active()
	if err == nil {
		r.resealed = append(r.resealed[:0], entries...)
		reseal(r.resealed, g.salt)
		err = s.log.write(r.resealed)
	}
	if cap(r.resealed) > maxKeptBuffer {
		r.resealed = nil
	}
	if err != nil {
		s.fail(err)
		return nil, s.failure
	}
	s.writes++
	return g, nil
}

func reseal(entries []byte, salt uint32) {
	for len(entries) > 0 {
		e := rawEntry(entries[:rawEntry(entries).size()])
		putUint32(e[atChecksum:], checksum(salt, e[atVersion:]))
		entries = entries[len(e):]
	}
}

func (s *Store) applyFollowed(g *segment, offset int64, e rawEntry, grown *Batch) error {
	if t := s.replica.transfer; t != nil && !t.complete {
		return s.refill(t, g, offset, e)
	}
	return s.applyCommitted(g, offset, e, grown)
}

// settleStaged moves the pending batches that are wholly applied to settled.
func (s *Store) settleStaged(settled []*Batch) []*Batch {
	for len(s.pending) > 0 && s.pending[0].end <= s.committed.Load() {
		b := s.pending[0]
		s.pending[0], s.pending = nil, s.pending[1:]
		for i := range b.items {
			if it := &b.items[i]; it.Err == nil {
				delete(s.claims, it.guard.Key)
			} else {
				it.recheck()
			}
		}
		settled = append(settled, b)
	}
	return settled
}

// unpinnedCut lowers a follower's cut to keep the pinned messages that its leader has yet to carry forward.
func (s *Store) unpinnedCut(cut int64) int64 {
	handles := s.pinnedBefore(cut)
	slices.SortFunc(handles, func(a, b int64) int { return cmp.Compare(s.index.locate(a), s.index.locate(b)) })
	for _, handle := range handles {
		if _, err := s.entryOf(nil, handle); errors.Is(err, ErrNotFound) || isDamage(err) {
			continue // nobody will carry it
		}
		if g := s.log.segmentAt(s.index.locate(handle)); g != nil {
			return min(cut, g.base)
		}
	}
	return cut
}
