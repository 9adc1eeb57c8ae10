package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// announceGrace is how long gained queues wait for others that are still
// finding their start, so that one hook call usually names them all.
const announceGrace = 2 * time.Second

var errMixedModes = errors.New("consumer: a poller uses either Subscribe or Assign, not both")

// Subscribe joins the group, in the background, and takes a share of the
// topic's queues. A topic that does not exist yet is waited for.
func (p *Poller) Subscribe(topic string, filter rocketmq.Filter) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.allows(subscribing); err != nil {
		return err
	}
	sub, err := p.member.subscribe(topic, filter, listener{})
	if err != nil || p.mode != undecided {
		return err
	}
	if err := p.member.join(); err != nil {
		_, _ = p.member.unsubscribe(sub.topic) // It was added just above.
		return err
	}
	p.start(subscribing)
	return nil
}

// Unsubscribe stops reading the topic at once. Its queues are revoked, and
// committed if that is automatic, when the application next polls or closes.
func (p *Poller) Unsubscribe(topic string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.allows(subscribing); err != nil {
		return err
	}
	sub, err := p.member.unsubscribe(topic)
	if err == nil {
		p.want(sub, nil)
		delete(p.shared, sub)
	}
	return err
}

// Assign adds queues of the application's choice, without joining the group.
// Each starts at the group's stored offset, or else where [WithStart] says.
// All queues of a topic need the same filter.
func (p *Poller) Assign(filter rocketmq.Filter, queues ...rocketmq.Queue) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.allows(assigning); err != nil {
		return err
	}
	for _, q := range queues {
		if err := checkQueue(q); err != nil {
			return err
		}
		if sub := p.member.subscription(q.Topic); sub != nil && sub.filter != filter {
			return errOtherFilter(sub, filter)
		}
		if _, err := p.core.newSubscription(q.Topic, filter, listener{}); err != nil {
			return err
		}
	}
	if p.mode == undecided {
		p.start(assigning)
		p.spawn("StallWatchService", func() { p.member.watchStalls(p.core.life.ctx) })
	}
	defer p.reconcile()
	for _, q := range queues {
		sub := p.member.subscription(q.Topic)
		if sub == nil {
			var err error
			if sub, err = p.member.subscribe(q.Topic, filter, listener{}); err != nil {
				return err
			}
			sub.setState(StateRunning, nil)
		}
		p.wanted[q] = sub
	}
	return nil
}

func errOtherFilter(sub *subscription, filter rocketmq.Filter) error {
	return fmt.Errorf("%w to topic %s with filter %q: a second one, %q, would make the group skip messages",
		ErrAlreadySubscribed, sub.topic, sub.filter, filter)
}

// Unassign undoes Assign for the queues, as Unsubscribe does for a topic.
func (p *Poller) Unassign(queues ...rocketmq.Queue) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.allows(assigning); err != nil {
		return err
	}
	for _, q := range queues {
		if p.wanted[q] == nil {
			return fmt.Errorf("%w: %v", ErrNotAssigned, q)
		}
	}
	for _, q := range queues {
		delete(p.wanted, q)
	}
	inUse := slices.Collect(maps.Values(p.wanted))
	for _, sub := range p.member.subscriptions() {
		if !slices.Contains(inUse, sub) {
			_, _ = p.member.unsubscribe(sub.topic) // It was listed just above.
		}
	}
	p.reconcile()
	return nil
}

// Queues lists the topic's readable queues, by broker and id, for Assign.
func (p *Poller) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	return p.core.reader.Queues(ctx, topic)
}

// Assignment lists the queues that the poller reads just now, in order.
func (p *Poller) Assignment() []rocketmq.Queue {
	return namesOf(p.pick(func(q *polledQueue) bool { return !q.leaving }))
}

func (p *Poller) allows(mode pollerMode) error {
	switch {
	case p.core.life.closing():
		return rocketmq.ErrClosed
	case p.mode != undecided && p.mode != mode:
		return errMixedModes
	}
	return nil
}

func (p *Poller) start(mode pollerMode) {
	p.mode, p.lastPolled = mode, time.Now()
	go p.core.owner.Do("RebalanceService", p.handOverQueues) // Close waits for its turn instead.
	if !p.core.manualCommit {
		p.spawn("CommitService", p.commitPeriodically)
	}
}

// assign implements memberDelegate.
func (p *Poller) assign(_ context.Context, sub *subscription, queues []rocketmq.Queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !sub.removed.Load() {
		p.want(sub, queues)
		p.shared[sub] = true
	}
}

func (p *Poller) want(sub *subscription, queues []rocketmq.Queue) {
	maps.DeleteFunc(p.wanted, func(_ rocketmq.Queue, s *subscription) bool { return s == sub })
	for _, q := range queues {
		p.wanted[q] = sub
	}
	p.reconcile()
}

// reconcile starts and stops readers to match what is wanted. A queue that is
// wanted again while it is leaving starts afresh once it has gone.
func (p *Poller) reconcile() {
	if p.core.life.closing() {
		return
	}
	for name, q := range p.queues {
		if !q.leaving && p.wanted[name] != q.sub {
			q.leave()
			p.handOver.Raise()
		}
	}
	p.rotation = slices.DeleteFunc(p.rotation, func(q *polledQueue) bool { return q.leaving })
	for name, sub := range p.wanted {
		if p.queues[name] != nil {
			continue
		}
		q := p.newQueue(name, sub)
		p.queues[name] = q
		if p.mode == assigning || p.core.onAssign == nil {
			p.announce(q)
		}
		p.spawn("PullMessageService", q.read)
	}
}

func (p *Poller) announce(q *polledQueue) {
	if q.announced = true; !q.leaving {
		p.rotation = append(p.rotation, q)
	}
}

// handOverQueues runs the hooks, at moments when the application holds no messages.
func (p *Poller) handOverQueues() {
	for {
		select {
		case <-p.core.life.ctx.Done():
			return
		case <-p.handOver:
		case <-p.graceOver():
		}
		if lost, gained := p.dueChanges(); len(lost)+len(gained) > 0 && p.hookTurn.enter(p.core.life.ctx) == nil {
			p.runHooks(lost, gained)
			p.hookTurn.leave()
		}
	}
}

func (p *Poller) runHooks(lost, gained []*polledQueue) {
	life := &p.core.life
	p.mu.Lock()
	if life.closing() {
		p.mu.Unlock()
		return
	}
	known := slices.DeleteFunc(slices.Clone(lost), func(q *polledQueue) bool { return !q.announced })
	for _, q := range lost {
		q.announced = false
	}
	p.hookBegan = time.Now()
	p.mu.Unlock()

	p.callHook(life.ctx, p.core.onRevoke, known)
	p.mu.Lock()
	for _, q := range lost {
		q.revoked = true
		p.spawn("CommitService", func() { p.release(q) })
	}
	p.mu.Unlock()
	if life.closing() {
		return
	}

	p.callHook(life.ctx, p.core.onAssign, gained)
	p.mu.Lock()
	for _, q := range gained {
		p.announce(q)
	}
	p.hooksDue, p.hookBegan = false, time.Time{}
	p.mu.Unlock()
	p.pollable.Raise()
}

// graceOver fires when gained queues should stop waiting for slower ones. It is nil if none waits.
func (p *Poller) graceOver() <-chan time.Time {
	if len(p.pick((*polledQueue).awaitsAnnouncement)) == 0 {
		return nil
	}
	return time.After(announceGrace / 8)
}

// dueChanges returns nothing while the application is away, but then keeps its next Poll waiting.
func (p *Poller) dueChanges() (lost, gained []*polledQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stragglers := false
	for _, q := range p.queues {
		switch {
		case q.leaving && !q.revoked:
			lost = append(lost, q)
		case q.awaitsAnnouncement():
			gained = append(gained, q)
		case !q.leaving && !q.announced:
			stragglers = stragglers || q.err == nil && time.Since(q.since) < announceGrace
		}
	}
	if stragglers {
		gained = nil
	}
	if p.hooksDue = len(lost)+len(gained) > 0; !p.hooksDue {
		p.pollable.Raise()
	}
	if p.away {
		return nil, nil
	}
	return lost, gained
}

func (p *Poller) callHook(ctx context.Context, hook func(context.Context, []rocketmq.Queue), queues []*polledQueue) {
	if hook != nil && len(queues) > 0 && p.mode == subscribing {
		defer p.core.survive("a poller's hook")
		hook(p.core.life.forHook(ctx), namesOf(queues))
	}
}

// release makes a revoked queue's last commit and forgets it.
func (p *Poller) release(q *polledQueue) {
	if !p.core.manualCommit {
		err := p.commit(p.core.life.ctx, func() []offsetCommit { return q.dueCommit(q.finished()) })
		if p.core.life.closing() {
			return // Close commits it.
		}
		p.reportCommit(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.queues, q.name)
	p.reconcile()
}

func (p *Poller) pick(wanted func(*polledQueue) bool) (queues []*polledQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.queues {
		if wanted(q) {
			queues = append(queues, q)
		}
	}
	return queues
}

func namesOf(queues []*polledQueue) []rocketmq.Queue {
	names := make([]rocketmq.Queue, len(queues))
	for i, q := range queues {
		names[i] = q.name
	}
	slices.SortFunc(names, rocketmq.Queue.Compare)
	return names
}
