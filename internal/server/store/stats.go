package store

import (
	"cmp"
	"time"
)

// Stats are figures for metrics. Counts start at Open.
type Stats struct {
	// Log offsets. The log holds LogEnd - LogStart bytes.
	LogStart, Committed, Synced, LogEnd int64
	Segments, Queues, OpenFiles         int
	// Messages and MessageBytes count the records that joined a queue.
	Messages, MessageBytes int64
	// Writes and Syncs count system calls on the log.
	Writes, Syncs int64
	SyncTime      time.Duration
	// CarriedBytes is the part of the log that is copies of pinned messages.
	CarriedBytes int64
	// ReplayedBytes and CutBytes are what Open read, and cut as a torn tail.
	ReplayedBytes, CutBytes int64
	IndexRepairs            int64
	// OldestTime and NewestTime span the log, in Unix milliseconds, or are zero.
	OldestTime, NewestTime int64
	// These describe the disk that the next message would go to.
	DiskFree, DiskReserved, DiskTotal int64
	// Refusal is why messages are refused now, or nil.
	Refusal error
}

// Stats takes the append lock briefly, so machines must not call it.
func (s *Store) Stats() Stats {
	dir, _, noRoom := s.chooseDir(1, false)
	space, _ := s.files.Space(dir) // a failure is in noRoom
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{
		LogStart: s.log.start(), Committed: s.committed.Load(), Synced: s.log.synced.Load(), LogEnd: s.log.end.Load(),
		OpenFiles: s.files.count(),
		Messages:  s.messages, MessageBytes: s.messageBytes,
		Writes: s.writes, Syncs: s.log.syncs.Load(), SyncTime: s.log.syncTime.Load(),
		ReplayedBytes: s.replayedBytes, CutBytes: s.cutBytes, IndexRepairs: s.indexRepairs.Load(),
		DiskFree: space.Free, DiskReserved: space.Reserved, DiskTotal: space.Total,
		Refusal: cmp.Or(s.failure, s.stallRefusal(), noRoom, s.backlogRefusal(), s.writeErr),
	}
	s.index.mu.RLock()
	for _, queues := range s.index.queues {
		stats.Queues += len(queues)
	}
	s.index.mu.RUnlock()
	for _, g := range s.log.list() {
		stats.Segments++
		stats.CarriedBytes += g.carried.Load()
		stats.OldestTime = cmp.Or(stats.OldestTime, g.oldest.Load())
		stats.NewestTime = max(stats.NewestTime, g.newest.Load())
	}
	return stats
}
