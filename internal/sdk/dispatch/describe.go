package dispatch

import (
	"math"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
)

// in reports whether m belongs to s. That of CallOnce belongs to no stream.
func (m message) in(s *Stream) bool { return m.line != nil && m.line.stream == s }

func (c *call) status(m message) status.Worker {
	d := m.delivery
	return status.Worker{
		Name: c.work.Worker().Name(), Messages: len(c.messages), MessageID: d.ID,
		Queue: d.Queue, Offset: d.Offset, Attempt: d.Attempt, Elapsed: c.work.Elapsed(),
	}
}

// Workers describes every worker, busy or not.
func (d *Dispatcher) Workers() []status.Worker {
	workers := d.pool.Workers()
	statuses := make([]status.Worker, len(workers))
	for i, w := range workers {
		statuses[i].Name = w.Name()
		if c := callOn(w); c != nil {
			statuses[i] = c.status(c.messages[0])
		}
	}
	return statuses
}

// Describe adds what the handlers are doing to a queue's status, which says what its source holds and when that last moved.
func (s *Stream) Describe(q *status.Queue) {
	oldest := int64(math.MaxInt64)
	for _, w := range s.dispatcher.pool.Workers() {
		c := callOn(w)
		if c == nil || c.work.Abandoned() {
			continue
		}
		if i := slices.IndexFunc(c.messages, func(m message) bool { return m.in(s) }); i >= 0 && c.messages[i].number < oldest {
			m := c.messages[i]
			blocker := c.status(m)
			oldest, q.Blocker, q.Key = m.number, &blocker, m.line.name.key
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var failed *failure
	for number, f := range s.failures {
		if number < oldest {
			q.Blocker = nil
		}
		if number <= oldest {
			oldest, failed, q.Key = number, &f, f.line.name.key
		}
	}
	noticeable := s.dispatcher.config.Noticeable
	switch h := s.config.Handler; {
	case h != nil && h.paused.Load(), len(s.backlog.parked) > 0:
		q.State, q.Err = status.Paused, nil
	case failed != nil:
		q.State, q.Err = status.Retrying, failed.err
	case q.Blocker != nil && q.Blocker.Elapsed >= noticeable:
		q.Condition = status.Condition{State: status.Blocked, Since: time.Now().Add(-q.Blocker.Elapsed)}
	case !s.readySince.IsZero() && time.Since(s.readySince) < h.Wait+noticeable: // Its batch is filling.
	case q.State == status.Running && q.Buffered > 0 && q.Blocker == nil && time.Since(q.Since) >= noticeable:
		q.State = status.WaitingForWorker
	}
}
