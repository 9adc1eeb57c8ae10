package consumer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// ErrNotAssigned is returned for a queue that the poller does not hold.
var ErrNotAssigned = errors.New("consumer: the queue is not assigned to this poller")

var (
	errConcurrentPoll = errors.New("consumer: Poll is already running: poll from one goroutine, and hand the messages to others")
	errPollInHook     = errors.New("consumer: Poll has no messages for a hook, since they wait for it to return")
)

// hookPatience is how long Close waits for a hook whose context it has ended.
const hookPatience = 5 * time.Second

// Poller reads ahead in the background and hands messages over when asked, like
// Java's lite pull consumer. It gets its queues either from the group, after
// Subscribe, or from Assign. There are no retries: to see a message again, Seek.
//
// What Poll returns counts as unfinished until Poll or Commit is next called.
// No automatic commit passes it before then, not even the one in Close.
//
// The hooks of [WithOnAssign] and [WithOnRevoke] run one at a time, and never
// while the application is between a Poll that returned messages and its next.
// They may call any method, and should pass on the context that they get: with
// it, Close does not wait for the hook itself, and Poll fails instead of waiting.
//
// One goroutine at a time may poll. The other methods are safe for concurrent use.
type Poller struct {
	core       *core
	member     *member
	background sync.WaitGroup
	committing turnstile
	hookTurn   turnstile
	handOver   syncx.Signal // a queue is ready to be announced, or to be let go
	pollable   syncx.Signal // Poll may now find messages

	mu         sync.Mutex
	mode       pollerMode
	wanted     map[rocketmq.Queue]*subscription
	queues     map[rocketmq.Queue]*polledQueue // the wanted ones, and those still leaving
	shared     map[*subscription]bool          // those whose share is known
	rotation   []*polledQueue                  // what Poll reads
	turn       int                             // in rotation
	held       []*polledQueue                  // those with unfinished messages
	polling    bool
	away       bool // the application has not come back since Poll gave it messages
	hooksDue   bool // Poll must wait for the hooks
	lastPolled time.Time
	hookBegan  time.Time // zero while no hook runs
	closed     bool      // the last commit is over
}

type pollerMode int

const (
	undecided pollerMode = iota
	subscribing
	assigning
)

// NewPoller returns a poller for group. It does no I/O.
func NewPoller(client *rocketmq.Client, group string, options ...PollerOption) (*Poller, error) {
	c, err := coreFor(client, group, options, PollerOption.applyPoller)
	if err != nil {
		return nil, err
	}
	p := &Poller{
		core: c, committing: newTurnstile(), hookTurn: newTurnstile(), handOver: syncx.NewSignal(), pollable: syncx.NewSignal(),
		wanted: make(map[rocketmq.Queue]*subscription), queues: make(map[rocketmq.Queue]*polledQueue),
		shared: make(map[*subscription]bool),
	}
	p.member = newMember(c, protocol.ConsumeTypePull, nil, p)
	if err := p.core.life.begin(c, p.shutDown); err != nil {
		return nil, err
	}
	return p, nil
}

// Poll waits for messages and returns up to limit of them, each queue's in
// order. Calling it, even with a context that has ended, declares those of the
// previous call finished.
//
// It rides out outages. If ctx ends during one, the error says what is wrong.
func (p *Poller) Poll(ctx context.Context, limit int, options ...ReadOption) ([]*rocketmq.Delivery, error) {
	read, err := newRead(limit, options)
	if err != nil {
		return nil, err
	}
	watch := p.core.beginReceive(ctx)
	ctx, cancel := read.bound(ctx)
	defer cancel()
	deliveries, err := p.poll(ctx, nil, limit)
	watch.end(deliveries)
	switch {
	case err == nil || !errors.Is(err, ctx.Err()):
		return deliveries, err
	case waitOver(ctx):
		return nil, nil
	}
	return nil, p.member.explain(err)
}

// Messages polls one message at a time, until ctx ends or the poller is closed,
// which it yields as an error. A message is finished once the loop goes on to
// the next; after a break, call Commit if the last one is finished too.
func (p *Poller) Messages(ctx context.Context) iter.Seq2[*rocketmq.Delivery, error] {
	return func(yield func(*rocketmq.Delivery, error) bool) {
		var one [1]*rocketmq.Delivery
		for {
			watch := p.core.beginReceive(ctx)
			if _, err := p.poll(ctx, one[:0], 1); err != nil {
				yield(nil, p.member.explain(err))
				return
			}
			watch.end(one[:])
			if !yield(one[0], nil) {
				return
			}
		}
	}
}

func (p *Poller) poll(ctx context.Context, into []*rocketmq.Delivery, limit int) ([]*rocketmq.Delivery, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.core.life.inHook(ctx) {
		return nil, errPollInHook
	}
	if p.polling {
		return nil, errConcurrentPoll
	}
	p.polling = true
	defer func() { p.polling, p.lastPolled = false, time.Now() }()
	p.finishHeld()
	if p.away = false; p.hooksDue {
		p.handOver.Raise()
	}
	for {
		switch {
		case p.core.life.closing():
			return nil, rocketmq.ErrClosed
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case p.mode == undecided:
			return nil, fmt.Errorf("%w: call Subscribe or Assign before Poll", ErrNotSubscribed)
		case !p.hooksDue:
			if into = p.take(into, limit); len(into) > 0 {
				p.away = true
				return into, nil
			}
		}
		p.mu.Unlock()
		select {
		case <-p.pollable:
		case <-ctx.Done():
		case <-p.core.life.ctx.Done():
		}
		p.mu.Lock()
	}
}

// take goes round the queues, starting with another each time.
func (p *Poller) take(into []*rocketmq.Delivery, limit int) []*rocketmq.Delivery {
	for visited := 0; visited < len(p.rotation) && len(into) < limit; visited++ {
		p.turn = (p.turn + 1) % len(p.rotation)
		if q := p.rotation[p.turn]; !q.paused && len(q.buffer) > 0 {
			into = q.handOut(into, limit-len(into))
			p.held = append(p.held, q)
		}
	}
	return into
}

func (p *Poller) finishHeld() {
	for _, q := range p.held {
		q.heldFrom = noOffset
	}
	p.held = slices.Delete(p.held, 0, len(p.held))
}

// Seek makes Poll go on at offset in q. What was read ahead is dropped.
func (p *Poller) Seek(q rocketmq.Queue, offset int64) error {
	if err := checkOffset(q, offset); err != nil {
		return err
	}
	return p.change([]rocketmq.Queue{q}, func(q *polledQueue) {
		q.peak = max(q.peak, q.committed) // Going back is meant, whoever stored that.
		q.sought = offset
		q.moveTo(offset)
	})
}

// SeekTo is Seek to the queue's first message, to its end, or to a time.
func (p *Poller) SeekTo(ctx context.Context, q rocketmq.Queue, where Start) error {
	if err := p.change([]rocketmq.Queue{q}, func(*polledQueue) {}); err != nil {
		return err
	}
	offset, err := offsetOf(ctx, p.core.reader, q, where)
	if err != nil {
		return fmt.Errorf("seek to %q in %v: %w", where, q, err)
	}
	return p.Seek(q, offset)
}

// Pause makes Poll pass over the queues until Resume, or until they go to another member.
func (p *Poller) Pause(queues ...rocketmq.Queue) error { return p.setPaused(queues, true) }

// Resume undoes Pause.
func (p *Poller) Resume(queues ...rocketmq.Queue) error { return p.setPaused(queues, false) }

func (p *Poller) setPaused(queues []rocketmq.Queue, paused bool) error {
	defer p.pollable.Raise()
	return p.change(queues, func(q *polledQueue) {
		q.paused, q.since = paused, time.Now()
		q.wake.Raise()
	})
}

// change applies fn to all of the queues, or to none.
func (p *Poller) change(queues []rocketmq.Queue, fn func(*polledQueue)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.core.life.closing() {
		return rocketmq.ErrClosed
	}
	for _, q := range queues {
		if held := p.queues[q]; held == nil || held.leaving {
			return fmt.Errorf("%w: %v", ErrNotAssigned, q)
		}
	}
	for _, q := range queues {
		fn(p.queues[q])
	}
	return nil
}

// WaitReady blocks until the poller knows its queues and its position in each.
// No message sent afterwards is skipped.
func (p *Poller) WaitReady(ctx context.Context) error {
	return p.member.waitUntil(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		// The caller may be the hook that the queues are waiting for.
		hooksWait := p.away || !p.hookBegan.IsZero() && time.Since(p.hookBegan) > instance.CallbackGrace
		for name, sub := range p.wanted {
			if q := p.queues[name]; !sub.inherited && (q == nil || q.leaving || q.next == noOffset || !q.announced && !hooksWait) {
				return false
			}
		}
		return p.mode == assigning || !slices.ContainsFunc(p.member.subscriptions(), func(sub *subscription) bool { return !p.shared[sub] && !sub.inherited })
	})
}

// Status says where each queue stands and, if it is not moving, why.
func (p *Poller) Status() Status { return p.member.status() }

// Close revokes the queues, makes the last automatic commit and leaves the
// group. Closing the client does the same. Give it a context that has not ended.
func (p *Poller) Close(ctx context.Context) error { return p.core.life.close(ctx) }

func (p *Poller) shutDown(ctx context.Context) error {
	p.mu.Lock() // Whoever starts a goroutine holds this, and from now on sees the poller closing.
	for _, q := range p.queues {
		q.stop()
	}
	p.mu.Unlock()
	p.member.stopRebalancing()
	p.background.Wait()
	err := p.revokeAll(ctx)
	if !p.core.manualCommit {
		err = errors.Join(err, p.commitFinished(ctx))
	}
	p.mu.Lock()
	p.closed, p.rotation = true, nil
	clear(p.queues)
	p.mu.Unlock()
	p.member.leave(ctx)
	return err
}

// revokeAll makes the last call of the revoke hook, after the hook that is running unless that is the caller.
func (p *Poller) revokeAll(ctx context.Context) error {
	if !p.core.life.inHook(ctx) {
		patience, cancel := context.WithTimeout(ctx, hookPatience)
		defer cancel()
		if err := p.hookTurn.enter(patience); err != nil {
			return fmt.Errorf("consumer: wait for the poller's hooks: %w", err)
		}
		defer p.hookTurn.leave()
	}
	ctx, cancel := context.WithTimeout(ctx, p.core.drainTimeout)
	defer cancel()
	revoked := make(chan struct{})
	go func() {
		defer close(revoked)
		p.callHook(ctx, p.core.onRevoke, p.pick(func(q *polledQueue) bool { return q.announced }))
	}()
	if err := await(ctx, revoked); err != nil && p.core.onRevoke != nil {
		return fmt.Errorf("consumer: wait for the revoke hook: %w", err)
	}
	return nil
}

// spawn needs the lock.
func (p *Poller) spawn(role string, work func()) {
	if !p.core.life.closing() {
		p.background.Go(func() { p.core.owner.Do(role, work) })
	}
}
