package group

import (
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

// assignmentHook calls OnAssignment, one call at a time. Nothing waits for
// a call beyond [instance.CallbackGrace], so the hook may call any method.
type assignmentHook struct {
	member *Member

	mu      sync.Mutex
	pending []assignment // the newest of each subscription
	began   time.Time    // of the current call; zero while there is no goroutine
}

type assignment struct {
	sub    *Subscription
	queues []rocketmq.Queue
}

// Positioning says that a source has a new share of a topic, and Positioned that it has its position in all of that. Neither blocks.
func (m *Member) Positioning(sub *Subscription) { sub.positioned.Store(false) }

func (m *Member) Positioned(sub *Subscription, queues []rocketmq.Queue) {
	defer sub.positioned.Store(true)
	if m.Config.OnAssignment == nil || sub.IsRetries() {
		return
	}
	h := &m.assignments
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending = append(slices.DeleteFunc(h.pending, func(a assignment) bool { return a.sub == sub }), assignment{sub, slices.Clone(queues)})
	if h.began.IsZero() {
		h.began = time.Now()
		go m.Owner.Do("AssignmentService", h.callAll)
	}
}

func (h *assignmentHook) callAll() {
	m := h.member
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(h.pending) > 0 && m.Life.Err() == nil {
		next := h.pending[0]
		h.pending, h.began = h.pending[1:], time.Now()
		h.mu.Unlock()
		if !next.sub.Removed() {
			m.Events.Guard("the assignment hook", func() { m.Config.OnAssignment(next.sub.Topic.Name, next.queues) })
		}
		h.mu.Lock()
	}
	h.began = time.Time{}
}

// caughtUp reports whether the hook has seen every share, or is too slow to be waited for.
func (h *assignmentHook) caughtUp() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.began.IsZero() || time.Since(h.began) > instance.CallbackGrace
}
