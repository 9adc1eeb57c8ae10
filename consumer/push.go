package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/cursor"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// PushConsumer reads its share of the subscribed topics and calls a handler for
// every message, at least once. Its methods are safe for concurrent use.
//
// On a client from package rmqgrpc it leases messages as a [PopConsumer] does,
// and the options about offsets and queues fail with [rocketmq.ErrUnsupported].
type PushConsumer struct {
	core       *core
	member     *group.Member
	dispatcher *dispatch.Dispatcher
	// One of these is nil. Where queues cannot be read by offset, a pop consumer does the work.
	queues *cursor.Set
	pop    *PopConsumer
}

var _ Subscriber = (*PushConsumer)(nil)

// NewPush returns a member of group. It does no I/O until [PushConsumer.Run].
func NewPush(client *rocketmq.Client, group string, options ...PushOption) (*PushConsumer, error) {
	c, err := newCore(client, group, options, PushOption.applyPush)
	if err != nil {
		return nil, err
	}
	if c.group.Transport.Lacks(transport.ReadingByOffset) != nil {
		pop, err := newPop(c)
		if err != nil {
			return nil, err
		}
		return &PushConsumer{core: c, member: pop.member, dispatcher: pop.dispatcher, pop: pop}, nil
	}
	p := &PushConsumer{core: c, member: c.newMember(transport.Pushed)}
	p.dispatcher = p.member.Config.Dispatcher
	p.queues = cursor.NewSet(p.member, c.settings.forCursor(func(q *cursor.Queue) cursor.Sink { return &pushedQueue{push: p, queue: q} }))
	if !c.settings.broadcast {
		if _, err := p.member.Subscribe(c.group.Transport.RetryTopic().Name, rocketmq.All(), nil); err != nil {
			return nil, err
		}
	}
	if err := c.begin(p.shutDown); err != nil {
		return nil, err
	}
	return p, nil
}

// Subscribe has handler called for each message of topic that passes filter.
// It may be called before or during Run and does no I/O; the topic need not
// exist yet. All members of a group must have the same subscriptions.
func (p *PushConsumer) Subscribe(topic string, filter rocketmq.Filter, handler Handler) error {
	h, err := p.core.single(handler)
	if err != nil {
		return err
	}
	return p.subscribe(topic, filter, h)
}

// SubscribeBatch is [PushConsumer.Subscribe] for a handler that takes several
// messages at a time. Messages that come back for a retry arrive one by one.
func (p *PushConsumer) SubscribeBatch(topic string, filter rocketmq.Filter, handler BatchHandler) error {
	h, err := p.core.batch(handler)
	if err != nil {
		return err
	}
	return p.subscribe(topic, filter, h)
}

func (p *PushConsumer) subscribe(topic string, filter rocketmq.Filter, h *dispatch.Handler) error {
	if p.pop != nil {
		return p.pop.listen(topic, filter, h)
	}
	_, err := p.member.Subscribe(topic, filter, h)
	return err
}

// Unsubscribe stops reading topic. It waits for the topic's running handlers,
// so one of them must not call it, and then commits and unlocks. If ctx ends
// first, that goes on in the background.
func (p *PushConsumer) Unsubscribe(ctx context.Context, topic string) error {
	if p.pop != nil {
		return p.pop.Unsubscribe(ctx, topic)
	}
	sub, err := p.member.Unsubscribe(topic)
	if err != nil {
		return err
	}
	released := p.queues.Release(sub)
	retries := p.dispatcher.Remove(ctx, sub.Handler, p.core.settings.drainTimeout)
	return cmp.Or(released(ctx), retries)
}

// Pause starts no more handler calls for the topics, or for all current ones
// if none is named. Running calls finish, and the member keeps its queues.
func (p *PushConsumer) Pause(topics ...string) error { return p.setPaused(true, topics) }

// Resume undoes [PushConsumer.Pause] for the topics, or for all if none is named.
func (p *PushConsumer) Resume(topics ...string) error { return p.setPaused(false, topics) }

func (p *PushConsumer) setPaused(paused bool, topics []string) error {
	for _, topic := range topics {
		if p.member.Subscription(topic) == nil {
			return fmt.Errorf("%w to topic %s", ErrNotSubscribed, topic)
		}
	}
	var handlers []*dispatch.Handler
	for _, sub := range p.member.Subscriptions() {
		if sub.Handler != nil && (len(topics) == 0 || slices.Contains(topics, sub.Topic.Name)) {
			handlers = append(handlers, sub.Handler)
		}
	}
	p.dispatcher.SetPaused(paused, handlers...)
	return nil
}

// SetWorkers changes the bounds of [WithWorkerRange], at any time.
// Surplus workers end after their current call.
func (p *PushConsumer) SetWorkers(minimum, maximum int) error {
	return setWorkers(p.dispatcher, minimum, maximum)
}

// Status says, per queue, how far the consumer is and what holds it up.
func (p *PushConsumer) Status() Status { return statusOf(p.member) }

// Healthy returns nil while the consumer can do its work, and otherwise says what is wrong now: it has not
// begun or is closed, a topic has no route, a broker cannot be reached or refuses it, the group does not
// exist ([rocketmq.ErrGroupNotFound]), or a queue has not moved for [WithStallThreshold]. It does no I/O.
func (p *PushConsumer) Healthy() error { return p.member.Healthy() }

// WaitReady blocks until this member has its share of every subscribed topic
// and a position in each of those queues. No message sent afterwards is
// skipped. It fails with [rocketmq.ErrClosed] if the consumer stops first.
// If ctx ends first, the error says what holds it up.
func (p *PushConsumer) WaitReady(ctx context.Context) error { return p.member.WaitReady(ctx, nil) }

// Run consumes until ctx ends or the consumer is closed. It then waits for
// running handlers, commits, unlocks, leaves the group and returns nil, or an
// error if handlers outlasted [WithDrainTimeout] or the last commit failed.
//
// Unreachable servers and missing topics do not end it: it reports them as
// events and keeps trying. Run may be called once.
func (p *PushConsumer) Run(ctx context.Context) error {
	if p.pop != nil {
		return p.pop.Run(ctx)
	}
	return p.member.Life.Run(ctx, func() error {
		p.dispatcher.Start(p.core.handlerContext(ctx))
		return p.member.Join()
	})
}

// Close stops the consumer as the end of Run's context does, and waits for
// that, so a handler must not call it. If ctx ends first, so do the handlers'
// contexts. Every call returns the outcome of the one shutdown. Closing the client does the same.
func (p *PushConsumer) Close(ctx context.Context) error { return p.member.Life.Close(ctx) }

func (p *PushConsumer) shutDown(ctx context.Context) error {
	released := p.queues.Release(nil) // first, so that no further call starts
	return p.member.Leave(ctx, func() error { return released(context.Background()) })
}

// pushedQueue joins a queue to the handlers, with a stream for each session. It implements [cursor.Sink].
type pushedQueue struct {
	push   *PushConsumer
	queue  *cursor.Queue
	stream atomic.Pointer[dispatch.Stream]
}

func (q *pushedQueue) Begin(session context.Context) {
	q.stream.Store(q.push.dispatcher.NewStream(dispatch.StreamConfig{
		Open: session, Handler: q.queue.Sub.Handler, Route: q.push.member.HandlerOf, MayStart: q.queue.MayStart,
	}))
}

func (q *pushedQueue) Add(b *cursor.Batch) { q.stream.Load().Add(b) }
func (q *pushedQueue) Abort(cause error)   { q.stream.Load().Cancel(cause) }
func (q *pushedQueue) Release()            {}

func (q *pushedQueue) End(cause error) (busy <-chan struct{}, err error) {
	stream, s := q.stream.Load(), &q.push.core.settings
	switch {
	case errors.Is(cause, cursor.ErrOffsetMoved), errors.Is(cause, cursor.ErrLockLost):
		stream.Cancel(cause)
		stream.Close()
	case errors.Is(cause, ErrQueueLost) && !s.ordered():
		stream.Drain(s.drainTimeout, cause)
	case !stream.Drain(s.drainTimeout, ErrDrainTimeout) && !errors.Is(stream.Err(), cursor.ErrLockLost):
		err = fmt.Errorf("%v: %w", q.queue.Name, ErrDrainTimeout)
		syncx.AwaitFor(dispatch.CancelGrace, stream.Idle())
	}
	if s.ordered() {
		return stream.Idle(), err
	}
	return nil, err
}

func (q *pushedQueue) Describe(s *status.Queue) {
	if stream := q.stream.Load(); stream != nil && s.State != status.LockNotHeld {
		stream.Describe(s)
	}
}
