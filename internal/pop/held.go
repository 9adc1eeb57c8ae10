package pop

import (
	"slices"
	"time"

	"go.uber.org/atomic"
)

// hold stands for a lease in a Source's count. It does not point to the
// lease, so a message that the application drops unsettled is not kept in memory.
type hold struct {
	master master
	size   int
	until  atomic.Int64 // Unix nanoseconds; 0 once settled
}

// Count has Brokers count the leases until they are settled or run out. Nobody else may have them yet.
func (s *Source) Count(leases []*Lease) {
	holds := make([]hold, len(leases))
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.holds)+len(leases) > cap(s.holds) {
		s.dropEndedHolds()
		s.holds = slices.Grow(s.holds, len(s.holds)+len(leases))
	}
	for i, l := range leases {
		l.hold = &holds[i]
		l.hold.master, l.hold.size = l.master, l.Size
		l.updateHold()
		s.holds = append(s.holds, l.hold)
	}
}

func (s *Source) dropEndedHolds() {
	now := time.Now().UnixNano()
	s.holds = slices.DeleteFunc(s.holds, func(h *hold) bool { return h.until.Load() <= now })
}

// updateHold follows each change of state or term.
func (l *Lease) updateHold() {
	switch {
	case l.hold == nil:
	case l.state == open:
		l.hold.until.Store(l.Deadline().UnixNano())
	default:
		l.hold.until.Store(0)
	}
}
