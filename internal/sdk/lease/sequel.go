package lease

import (
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// popSequels parks a pop on each ordered queue that a flight has just taken. When the last ack opens a queue, Apache
// wakes only pops of that very queue, and one of all queues waits for its next sweep. It needs the lock.
func (s *Source) popSequels(f *flight, leases []*Lease, err error) {
	t, c := f.target, s.client
	if f.queue != nil {
		delete(t.sequels, f.queue.ID)
		if len(leases) == 0 && time.Since(f.began) > emptyPause && slices.ContainsFunc(f.after, (*Lease).isHeld) {
			leases = f.after
		}
	}
	// Without a worker to spare, one queue must not go before the others.
	spare := s.wanted - len(s.stash) - len(leases)
	if !c.ordered || !c.withdraws || s.Sub.Handler == nil || s.closed || err != nil || spare < transport.MaxPop {
		return
	}
	for run := range Runs(leases) {
		q := run[0].queue
		if t.sequels[q.ID] == nil {
			t.sequels[q.ID] = &flight{target: t, queue: &q, max: transport.MaxPop, began: time.Now()}
			s.fly(t.sequels[q.ID])
		}
		t.sequels[q.ID].after = run
	}
}

func (l *Lease) isHeld() bool { return l.hold.until.Load() > time.Now().UnixNano() }
