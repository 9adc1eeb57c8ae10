package lease

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
)

// hold stands for a lease in its target's status. It does not point to the
// lease, so a message that the application drops unsettled is not kept in memory.
type hold struct {
	size  int
	until atomic.Int64 // Unix nanoseconds; 0 once settled
}

// count has the status include the holds until they are settled or run out. It needs the source's lock.
func (t *target) count(holds []hold) {
	if len(t.holds)+len(holds) > cap(t.holds) {
		t.dropEndedHolds()
		t.holds = slices.Grow(t.holds, len(t.holds)+len(holds))
	}
	for i := range holds {
		t.holds = append(t.holds, &holds[i])
	}
}

func (t *target) dropEndedHolds() {
	now := time.Now().UnixNano()
	t.holds = slices.DeleteFunc(t.holds, func(h *hold) bool { return h.until.Load() <= now })
}

// Statuses has an entry for each topic and broker.
func (c *Client) Statuses() []status.Queue {
	byName := map[rocketmq.Queue]status.Queue{}
	for _, s := range c.Sources() {
		for _, q := range s.statuses() {
			if s.describe != nil && q.State == status.Running {
				s.describe(&q)
			}
			if q.Buffered >= byName[q.Queue].Buffered { // Several sources may pop one retry topic.
				byName[q.Queue] = q
			}
		}
	}
	return slices.Collect(maps.Values(byName))
}

func (s *Source) statuses() (statuses []status.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		t.dropEndedHolds()
		q := status.Queue{
			Queue: t.allQueues(), Condition: t.condition, Failure: t.condition.Err, Offset: status.NoOffset, Committed: status.NoOffset, MaxOffset: status.NoOffset,
			LastPull: t.lastPop, Lag: t.remaining + int64(len(t.holds)), Buffered: len(t.holds),
		}
		for _, h := range t.holds {
			q.BufferedBytes += h.size
		}
		statuses = append(statuses, q)
	}
	return statuses
}
