package consumer

import (
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

// assignmentHook calls the hook of [WithAssignmentHook], one call at a time. Nothing
// waits for a call beyond [instance.CallbackGrace], so the hook may call any method.
type assignmentHook struct {
	core *core

	mu      sync.Mutex
	pending []pendingAssignment // the newest of each subscription
	began   time.Time           // of the current call; zero while there is no goroutine
}

type pendingAssignment struct {
	sub *subscription
	Assignment
}

// post does not block.
func (h *assignmentHook) post(sub *subscription, queues []rocketmq.Queue) {
	if h.core.onAssignment == nil || sub.retry {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending = slices.DeleteFunc(h.pending, func(p pendingAssignment) bool { return p.sub == sub })
	h.pending = append(h.pending, pendingAssignment{sub, Assignment{Topic: sub.topic, Queues: slices.Clone(queues)}})
	if h.began.IsZero() {
		h.began = time.Now()
		go h.core.owner.Do("AssignmentService", func() {
			for h.callNext() {
			}
		})
	}
}

func (h *assignmentHook) callNext() (more bool) {
	h.mu.Lock()
	if len(h.pending) == 0 || h.core.life.closing() {
		h.began = time.Time{}
		h.mu.Unlock()
		return false
	}
	next := h.pending[0]
	h.pending, h.began = h.pending[1:], time.Now()
	h.mu.Unlock()
	if !next.sub.removed.Load() {
		h.core.guard("the assignment hook", func() { h.core.onAssignment(next.Assignment) })
	}
	return true
}

// caughtUp reports whether the hook has seen every share, or is too slow to be waited for.
func (h *assignmentHook) caughtUp() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.began.IsZero() || time.Since(h.began) > instance.CallbackGrace
}
