package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/cursor"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// ErrNotAssigned is returned for a queue that the poller does not hold.
var ErrNotAssigned = errors.New("consumer: the queue is not assigned to this poller")

var (
	errConcurrentPoll = errors.New("consumer: Poll is already running: poll from one goroutine, and hand the messages to others")
	errPollInHook     = errors.New("consumer: Poll has no messages for a hook, since they wait for it to return")
)

const maxCommitsInFlight = 256

// Poller reads ahead in the background and hands messages over when asked, like
// Java's lite pull consumer. It gets its queues either from the group, after
// Subscribe, or from Assign. There are no retries: to see a message again, Seek,
// and to set one aside, DeadLetter.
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
	core        *core
	member      *group.Member
	cursors     *cursor.Set
	reassigning sync.Mutex   // taken before any other lock
	hookTurn    syncx.Lock   // held while hooks run
	hookBegan   atomic.Time  // zero while none does
	handOver    syncx.Signal // a queue is ready to be announced, or to be let go
	pollable    syncx.Signal // Poll may now find messages

	mu         sync.Mutex
	mode       pollerMode
	queues     []*polledQueue // those that are not revoked yet
	turn       int            // in queues
	held       []*polledQueue // those with unfinished messages
	caller     callerState
	hooksDue   bool // Poll must wait for the hooks
	lastPolled time.Time
}

// callerState is where the application is. Each Poll moves it to polling, and from there to one of the others.
type callerState int

const (
	emptyHanded callerState = iota
	polling
	away // with the messages of its last Poll
)

// NewPoller returns a poller for group. It does no I/O.
func NewPoller(client *rocketmq.Client, group string, options ...PollerOption) (*Poller, error) {
	c, err := newCore(client, group, options, PollerOption.applyPoller)
	if err == nil {
		err = c.needsOffsets("NewPoller")
	}
	if err != nil {
		return nil, err
	}
	p := &Poller{core: c, member: c.newMember(transport.Polled), hookTurn: syncx.NewLock(), handOver: syncx.NewSignal(), pollable: syncx.NewSignal()}
	config := c.settings.forCursor(p.newQueue)
	config.HandsOut, config.OffsetSpan = true, math.MaxInt32
	p.cursors = cursor.NewSet(p.member, config)
	if err := c.begin(p.shutDown); err != nil {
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
	return p.core.read(ctx, p.member, limit, options, func(ctx context.Context) ([]*rocketmq.Delivery, error) { return p.poll(ctx, nil, limit) })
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
				yield(nil, p.member.Explain(err))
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
	life := p.member.Life
	switch {
	case life.InHook(ctx):
		return nil, errPollInHook
	case p.caller == polling:
		return nil, errConcurrentPoll
	}
	p.caller = polling
	next := emptyHanded
	defer func() { p.caller, p.lastPolled = next, time.Now() }()
	if p.finishHeld(); p.hooksDue {
		p.handOver.Raise()
	}
	for {
		switch err := cmp.Or(life.Err(), ctx.Err()); {
		case err != nil:
			return nil, err
		case p.mode == undecided:
			return nil, fmt.Errorf("%w: call Subscribe or Assign before Poll", ErrNotSubscribed)
		case !p.hooksDue:
			if into = p.take(into, limit); len(into) > 0 {
				next = away
				return into, nil
			}
		}
		p.mu.Unlock()
		select {
		case <-p.pollable:
		case <-ctx.Done():
		case <-life.Context().Done():
		}
		p.mu.Lock()
	}
}

// take goes round the queues, starting with another each time.
func (p *Poller) take(into []*rocketmq.Delivery, limit int) []*rocketmq.Delivery {
	for visited := 0; visited < len(p.queues) && len(into) < limit; visited++ {
		p.turn = (p.turn + 1) % len(p.queues)
		if q := p.queues[p.turn]; q.phase == announced && !q.paused && len(q.buffer) > 0 {
			into = q.handOut(into, limit-len(into))
			p.held = append(p.held, q)
		}
	}
	return into
}

func (p *Poller) finishHeld() {
	for _, q := range p.held {
		q.queue.FinishHandedOut()
	}
	p.held = slices.Delete(p.held, 0, len(p.held))
}

// Commit declares everything that Poll has returned finished, stores the
// offsets and waits for the store's answer. Once Close has begun, as in the
// last revoke hook, it leaves out the messages of a Poll that was not followed by another.
func (p *Poller) Commit(ctx context.Context) error {
	p.mu.Lock()
	if p.member.Life.Err() == nil {
		p.finishHeld()
	}
	p.mu.Unlock()
	return p.commit(ctx, p.cursors.Held(), (*cursor.Queue).Offset)
}

// CommitOffsets stores the given offsets, each the next to read, for queues that
// the poller holds. It needs [WithManualCommit], and does not move Poll.
func (p *Poller) CommitOffsets(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	if !p.core.settings.manualCommit {
		return errors.New("consumer: CommitOffsets needs WithManualCommit, or the next automatic commit would undo it")
	}
	held := p.cursors.Held()
	var queues []*cursor.Queue
	var refusals error
	for name, offset := range offsets {
		err := checkOffset(name, offset)
		if i := slices.IndexFunc(held, func(q *cursor.Queue) bool { return q.Name == name }); i < 0 {
			err = cmp.Or(err, fmt.Errorf("%w: %v", ErrNotAssigned, name))
		} else if err == nil {
			queues = append(queues, held[i])
		}
		refusals = errors.Join(refusals, err)
	}
	return errors.Join(p.commit(ctx, queues, func(q *cursor.Queue) int64 { return offsets[q.Name] }), refusals)
}

func (p *Poller) commit(ctx context.Context, queues []*cursor.Queue, offsetOf func(*cursor.Queue) int64) error {
	if syncx.IsClosed(p.member.Life.Done()) {
		return rocketmq.ErrClosed
	}
	return syncx.Each(maxCommitsInFlight, queues, func(q *cursor.Queue) error { return q.Commit(ctx, func() int64 { return offsetOf(q) }) })
}

// DeadLetter sends a copy of a polled message to the group's dead-letter queue. Poll again, or
// Commit, only once that has worked. The cause is reported in [EventDeadLettered] and may be nil.
func (p *Poller) DeadLetter(ctx context.Context, d *rocketmq.Delivery, cause error) error {
	switch {
	case p.core.settings.broadcast:
		return fmt.Errorf("%w: a broadcast has no dead-letter queue", rocketmq.ErrUnsupported)
	case d == nil || origin.Of(d).Topic == "":
		return errors.New("consumer: DeadLetter needs a delivery that Poll has returned")
	case syncx.IsClosed(p.member.Life.Done()):
		return rocketmq.ErrClosed
	}
	return p.member.Redeliver(ctx, d, retry.Verdict{Action: retry.DeadLetter, Cause: cause})
}

// Seek makes Poll go on at offset in q. What was read ahead is dropped.
func (p *Poller) Seek(q rocketmq.Queue, offset int64) error {
	if err := checkOffset(q, offset); err != nil {
		return err
	}
	return p.change([]rocketmq.Queue{q}, func(q *polledQueue) { q.queue.GoTo(offset) })
}

// SeekTo is Seek to the queue's first message, to its end, or to a time.
func (p *Poller) SeekTo(ctx context.Context, q rocketmq.Queue, where Start) error {
	if err := p.change([]rocketmq.Queue{q}, func(*polledQueue) {}); err != nil {
		return err
	}
	offset, err := p.core.offsetOf(ctx, q, where)
	if err != nil {
		return err
	}
	return p.Seek(q, offset)
}

// Pause makes Poll pass over the queues until Resume, or until they go to another member.
func (p *Poller) Pause(queues ...rocketmq.Queue) error { return p.setPaused(queues, true) }

// Resume undoes Pause.
func (p *Poller) Resume(queues ...rocketmq.Queue) error { return p.setPaused(queues, false) }

func (p *Poller) setPaused(queues []rocketmq.Queue, paused bool) error {
	defer p.pollable.Raise()
	return p.change(queues, func(q *polledQueue) { q.paused = paused })
}

// change applies fn to all of the queues, or to none.
func (p *Poller) change(names []rocketmq.Queue, fn func(*polledQueue)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.member.Life.Err(); err != nil {
		return err
	}
	var queues []*polledQueue
	for _, name := range names {
		i := slices.IndexFunc(p.queues, func(q *polledQueue) bool { return q.queue.Name == name && !q.queue.Leaving() })
		if i < 0 {
			return fmt.Errorf("%w: %v", ErrNotAssigned, name)
		}
		queues = append(queues, p.queues[i])
	}
	for _, q := range queues {
		fn(q)
	}
	return nil
}

// WaitReady blocks until the poller knows its queues and its position in each.
// No message sent afterwards is skipped.
func (p *Poller) WaitReady(ctx context.Context) error {
	return p.member.WaitReady(ctx, p.hooksCaughtUp)
}

// Status says where each queue stands and, if it is not moving, why.
func (p *Poller) Status() Status { return statusOf(p.member) }

// Healthy is [PushConsumer.Healthy]. A queue whose messages are not polled counts as not moving.
func (p *Poller) Healthy() error { return p.member.Healthy() }

// Close revokes the queues, makes the last automatic commit and leaves the
// group. Closing the client does the same. Give it a context that has not ended.
func (p *Poller) Close(ctx context.Context) error { return p.member.Life.Close(ctx) }

func (p *Poller) shutDown(ctx context.Context) error {
	return p.member.Leave(ctx, func() error {
		released := p.cursors.Release(nil)
		p.mu.Lock()
		queues := slices.Clone(p.queues)
		p.mu.Unlock()
		err := p.revokeAll(ctx, queues)
		p.forget(queues) // even if a hook hangs
		return errors.Join(err, released(ctx))
	})
}
