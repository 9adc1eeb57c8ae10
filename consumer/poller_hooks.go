package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// announceGrace is how long gained queues wait for others that are still
	// finding their start, so that one hook call usually names them all.
	announceGrace = 2 * time.Second
	// hookPatience is how long Close waits for a hook whose context it has ended.
	hookPatience = 5 * time.Second
)

// handOverQueues runs the hooks, at moments when the application holds no messages.
func (p *Poller) handOverQueues() {
	ctx := p.member.Life.Context()
	for wait := time.Hour; ; {
		p.handOver.Wait(ctx, wait)
		if ctx.Err() != nil || p.hookTurn.Lock(ctx) != nil {
			return
		}
		lost, gained, more := p.dueChanges()
		if wait = time.Hour; more {
			wait = announceGrace / 8
		}
		if len(lost)+len(gained) > 0 && ctx.Err() == nil { // Close revokes the queues itself.
			p.revoke(ctx, lost)
			p.announce(ctx, gained)
		}
		p.hookTurn.Unlock()
	}
}

// dueChanges returns nothing while the application is away, but then keeps its next Poll waiting.
// more says that gained queues are waiting for slower ones.
func (p *Poller) dueChanges() (lost, gained []*polledQueue, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.queues {
		switch {
		case q.queue.Leaving():
			lost = append(lost, q)
		case q.phase == positioned:
			gained = append(gained, q)
		case q.phase == starting && time.Since(q.gainedAt) < announceGrace:
			more = true
		}
	}
	if more {
		gained = nil
	}
	if p.hooksDue = len(lost)+len(gained) > 0; !p.hooksDue {
		p.pollable.Raise()
	}
	if p.caller == away {
		return nil, nil, more
	}
	return lost, gained, more
}

// revoke tells the application, and lets the queues make their last commit.
func (p *Poller) revoke(ctx context.Context, lost []*polledQueue) {
	p.mu.Lock()
	known := slices.DeleteFunc(slices.Clone(lost), func(q *polledQueue) bool { return q.phase != announced })
	for _, q := range lost {
		q.phase = revoked
	}
	p.mu.Unlock()
	p.callHook(ctx, p.core.settings.onRevoke, known)
	p.forget(lost)
}

func (p *Poller) forget(lost []*polledQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queues = slices.DeleteFunc(p.queues, func(q *polledQueue) bool { return slices.Contains(lost, q) })
	for _, q := range lost {
		if !syncx.IsClosed(q.gone) {
			close(q.gone)
		}
	}
}

func (p *Poller) announce(ctx context.Context, gained []*polledQueue) {
	if ctx.Err() == nil {
		p.callHook(ctx, p.core.settings.onAssign, gained)
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, q := range gained {
			q.phase = max(q.phase, announced)
		}
		p.hooksDue = false
		p.pollable.Raise()
	}
}

func (p *Poller) callHook(ctx context.Context, hook func(context.Context, []rocketmq.Queue), queues []*polledQueue) {
	if hook != nil && len(queues) > 0 && p.mode == subscribing {
		p.hookBegan.Store(time.Now())
		defer p.hookBegan.Store(time.Time{})
		ctx = p.member.Instance.ForHook(p.member.Life.ForHook(ctx))
		p.member.Events.Guard("a poller's hook", func() { hook(ctx, namesOf(queues)) })
	}
}

// hooksCaughtUp reports whether no queue waits for its assign hook, unless that waits for the application, which may be the caller.
func (p *Poller) hooksCaughtUp() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	began := p.hookBegan.Load()
	return p.caller == away || !began.IsZero() && time.Since(began) > instance.CallbackGrace ||
		!slices.ContainsFunc(p.queues, func(q *polledQueue) bool { return q.phase == positioned })
}

// revokeAll makes the last call of the revoke hook, after the hook that is running unless that is the caller.
func (p *Poller) revokeAll(ctx context.Context, queues []*polledQueue) error {
	if !p.member.Life.InHook(ctx) {
		patience, cancel := context.WithTimeout(ctx, hookPatience)
		defer cancel()
		if err := p.hookTurn.Lock(patience); err != nil {
			return fmt.Errorf("consumer: wait for the poller's hooks: %w", err)
		}
		defer p.hookTurn.Unlock()
	}
	ctx, cancel := context.WithTimeout(ctx, p.core.settings.drainTimeout)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		p.revoke(ctx, queues)
	}()
	if err := syncx.Await(ctx, done); err != nil && p.core.settings.onRevoke != nil {
		return fmt.Errorf("consumer: wait for the revoke hook: %w", err)
	}
	return nil
}

func namesOf(queues []*polledQueue) []rocketmq.Queue {
	names := make([]rocketmq.Queue, len(queues))
	for i, q := range queues {
		names[i] = q.queue.Name
	}
	slices.SortFunc(names, rocketmq.Queue.Compare)
	return names
}
