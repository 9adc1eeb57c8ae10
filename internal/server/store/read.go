package store

import (
	"cmp"
	"slices"
)

const (
	defaultReadMessages = 32
	defaultReadBytes    = 256 << 10
	defaultIndexScan    = 16_000
	defaultMatchScan    = 800
	// MaxMatchWork bounds the bytes that one Read loads to find matches, together with their MatchCost.
	MaxMatchWork = 16 << 20

	// Neighbours are read with one system call while copying the gap between
	// them costs less than a second call.
	maxReadGap  = 8 << 10
	maxReadSpan = 512 << 10
	// filterStep is how many slots are loaded at a time for a filter.
	filterStep = 1024
)

// ReadRequest asks for the messages of a queue from an offset on.
type ReadRequest struct {
	Queue  QueueID
	Offset int64
	// MaxMessages defaults to 32.
	MaxMessages int
	// MaxBytes defaults to 256 KiB. The first message is returned even if larger.
	MaxBytes int
	// MaxScan bounds the messages examined. Default 16,000, or 800 with Match.
	MaxScan int
	// TagHashes, unless empty, selects messages by the index alone. It must be sorted.
	TagHashes []int32
	// Match, if set, selects among those. The record is valid during the call.
	Match func(record []byte) bool
	// MatchCost, if set, gives the work that Match does on a record. See MaxMatchWork.
	MatchCost func(record []byte) int
	// Allow, if set, is asked before Match. The read ends at a record that it refuses, as it does at damage.
	Allow func(record []byte) error
	// Visit, if set, is told of each record returned, before Read returns.
	Visit func(queueOffset, handle int64, record []byte)
}

// ReadResult is the answer to a ReadRequest.
type ReadResult struct {
	// Records is dst followed by Count wire records.
	Records []byte
	Count   int
	// Next is the offset to read next, past any messages that were filtered out.
	// For a request outside the bounds it is the nearest bound.
	Next int64
	// Work is what the read used of MaxMatchWork.
	Work int
	Bounds
}

// Read appends a queue's records to dst. If it meets damage it returns what
// comes before, and a *DamageError only if that is nothing.
func (s *Store) Read(dst []byte, request ReadRequest) (ReadResult, error) {
	scan := defaultIndexScan
	if request.Match != nil {
		scan = defaultMatchScan
	}
	request.MaxMessages = cmp.Or(max(request.MaxMessages, 0), defaultReadMessages)
	request.MaxBytes = cmp.Or(max(request.MaxBytes, 0), defaultReadBytes)
	request.MaxScan = cmp.Or(max(request.MaxScan, 0), max(scan, request.MaxMessages))

	r := s.readers.Get().(*reader)
	defer s.recycle(r)
	r.log, r.request = s.log, request
	err := s.withQueue(request.Queue, func(q *queue) error {
		r.result = ReadResult{Records: dst, Next: min(max(request.Offset, q.min), q.max()), Bounds: q.bounds()}
		if r.result.Next != request.Offset {
			return nil
		}
		r.bytes, r.refused = 0, false
		return r.readQueue(q)
	})
	if (isDamage(err) || r.refused) && r.result.Next > request.Offset {
		err = nil
	}
	if err != nil {
		return ReadResult{Records: dst, Next: request.Offset, Bounds: r.result.Bounds}, err
	}
	if request.Visit != nil {
		for rest := r.result.Records[len(dst):]; len(rest) > 0; {
			size := readUint32(rest)
			request.Visit(record(rest).queueOffset(), record(rest).handle(), rest[:size:size])
			rest = rest[size:]
		}
	}
	return r.result, nil
}

// reader is one Read in progress, with buffers that the next reuses.
type reader struct {
	log     *commitLog
	request ReadRequest
	result  ReadResult
	bytes   int  // of records returned
	refused bool // by Allow

	slots slotReader
	span  []byte
	// spanAt is the log offset of span, which is empty or within segment.
	spanAt  int64
	segment *segment
}

func (s *Store) recycle(r *reader) {
	if cap(r.span) > maxKeptBuffer {
		r.span = nil
	}
	*r = reader{slots: r.slots, span: r.span[:0]}
	s.readers.Put(r)
}

func (r *reader) readQueue(q *queue) error {
	end := r.result.Next + min(q.max()-r.result.Next, int64(r.request.MaxScan))
	step := min(r.request.MaxMessages, filterStep)
	if len(r.request.TagHashes) > 0 || r.request.Match != nil {
		step = filterStep
	}
	for r.result.Next < end && !r.full() {
		slots, err := r.slots.read(r.log.files, q, r.result.Next, min(step, int(end-r.result.Next)))
		if err != nil {
			return err
		}
		for i := range slots {
			if r.full() {
				return nil
			}
			if r.wants(slots[i]) {
				if taken, err := r.take(slots[i:]); !taken {
					return err
				}
			}
			r.result.Next++
		}
	}
	return nil
}

func (r *reader) full() bool {
	return r.result.Count >= r.request.MaxMessages || r.bytes >= r.request.MaxBytes || r.result.Work >= MaxMatchWork
}

func (r *reader) wants(s slot) bool {
	if s.size < headerSize {
		return s.size == sizeDamaged // whose tag is unknown
	}
	_, listed := slices.BinarySearch(r.request.TagHashes, s.tagHash)
	return listed || len(r.request.TagHashes) == 0
}

// take adds the message of slots[0] to the result if it matches. It returns
// false if the read must stop before that message.
func (r *reader) take(slots []slot) (bool, error) {
	s := slots[0]
	if s.offset < r.spanAt || s.end() > r.spanAt+int64(len(r.span)) {
		if err := r.load(slots); err != nil {
			r.span = r.span[:0]
			return false, err
		}
	}
	e := rawEntry(r.span[s.offset-r.spanAt:][:s.size])
	if !e.intact(s.offset, r.segment.salt) {
		return false, r.segment.damage(s.offset, reasonBroken)
	}
	if r.request.Allow != nil {
		if err := r.request.Allow(e.record()); err != nil {
			r.refused = true
			return false, err
		}
	}
	if r.request.Match != nil && !r.matches(e) {
		return true, nil
	}
	if r.result.Count > 0 && r.bytes+e.recordSize() > r.request.MaxBytes {
		return false, nil
	}
	r.result.Records = append(r.result.Records, e.record()...)
	r.result.Count++
	r.bytes += e.recordSize()
	return true, nil
}

func (r *reader) matches(e rawEntry) bool {
	if r.result.Work += len(e); r.request.MatchCost != nil {
		r.result.Work += r.request.MatchCost(e.record())
	}
	return r.request.Match(e.record())
}

// load reads the entry of slots[0], and the close neighbours that will be needed.
func (r *reader) load(slots []slot) error {
	from, to := slots[0].offset, slots[0].end()
	if r.segment = r.log.segmentAt(from); r.segment == nil {
		return ErrNotFound // retention came first; withQueue starts again
	}
	limit := min(from+maxReadSpan, r.segment.end.Load())
	count, bytes := r.result.Count+1, r.bytes+int(slots[0].size)
	for _, next := range slots[1:] {
		enough := r.request.Match == nil && (count >= r.request.MaxMessages || bytes >= r.request.MaxBytes)
		if enough || next.offset-to > maxReadGap || next.end() > limit {
			break
		}
		if r.wants(next) {
			to, count, bytes = max(to, next.end()), count+1, bytes+int(next.size)
		}
	}
	r.span, r.spanAt = slices.Grow(r.span[:0], int(to-from))[:to-from], from
	return r.log.files.readAt(r.segment.path, r.span, r.segment.position(from))
}
