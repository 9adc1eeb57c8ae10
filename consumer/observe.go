package consumer

import (
	"context"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

// receiveWatch times a call that returns messages, for the AfterReceive hook. It is zero if there is no hook.
type receiveWatch struct {
	core  *core
	ctx   context.Context
	began time.Time
}

func (c *core) beginReceive(ctx context.Context) receiveWatch {
	if c.hooks.AfterReceive == nil {
		return receiveWatch{}
	}
	return receiveWatch{c, ctx, time.Now()}
}

// end survives the hook's panic, because the messages have been taken and must reach the caller.
func (w receiveWatch) end(deliveries []*rocketmq.Delivery) {
	if w.core == nil || len(deliveries) == 0 {
		return
	}
	defer w.core.survive("an AfterReceive hook")
	w.core.hooks.AfterReceive(w.ctx, &rocketmq.ReceiveInfo{Group: w.core.group, Deliveries: slices.Clone(deliveries), Elapsed: time.Since(w.began)})
}

// observeMembership runs the OnJoin hook where no lock is held, and what that returned once ctx ends.
func (m *member) observeMembership(ctx context.Context) {
	done := make(chan struct{})
	go m.guard("an OnJoin hook", func() {
		defer close(done)
		if stopped := m.hooks.OnJoin(&rocketmq.MemberInfo{Group: m.group, Backlog: m.backlog}); stopped != nil {
			<-ctx.Done()
			stopped()
		}
	})
	<-ctx.Done()
	waitFor(done, instance.CallbackGrace)
}

func (m *member) backlog() []rocketmq.Backlog {
	queues := m.delegate.queueStatuses()
	backlog := make([]rocketmq.Backlog, len(queues))
	for i, q := range queues {
		backlog[i] = rocketmq.Backlog{Queue: q.Queue, Lag: q.Lag, Buffered: q.Buffered, BufferedBytes: q.BufferedBytes}
	}
	return backlog
}
