package consumer

import (
	"context"
	"fmt"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// PushConsumer reads its share of the subscribed topics and calls a handler for
// every message, at least once. Its methods are safe for concurrent use.
type PushConsumer struct {
	runner *runner
	member *member
	queues *ownedQueues

	mu    sync.Mutex
	abort context.CancelCauseFunc // ends the handlers' contexts; nil until Run
}

var _ Subscriber = (*PushConsumer)(nil)

// NewPush returns a member of group. It does no I/O until [PushConsumer.Run].
func NewPush(client *rocketmq.Client, group string, options ...PushOption) (*PushConsumer, error) {
	core, err := coreFor(client, group, options, PushOption.applyPush)
	if err != nil {
		return nil, err
	}
	p := &PushConsumer{runner: newRunner(core)}
	p.queues = newOwnedQueues(p.runner)
	p.member = newMember(core, protocol.ConsumeTypePush, p.runner, p.queues)
	p.queues.member = p.member
	if err := core.life.begin(core, p.shutDown); err != nil {
		return nil, err
	}
	if !core.broadcast {
		if _, err := p.member.subscribe(protocol.RetryTopic(group), rocketmq.All(), listener{}); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Subscribe has handler called for each message of topic that passes filter.
// It may be called before or during Run and does no I/O; the topic need not
// exist yet. All members of a group must have the same subscriptions.
func (p *PushConsumer) Subscribe(topic string, filter rocketmq.Filter, handler Handler) error {
	l, err := p.runner.singleListener(handler)
	if err == nil {
		_, err = p.member.subscribe(topic, filter, l)
	}
	return err
}

// SubscribeBatch is [PushConsumer.Subscribe] for a handler that takes several
// messages at a time. Messages that come back for a retry arrive one by one.
func (p *PushConsumer) SubscribeBatch(topic string, filter rocketmq.Filter, handler BatchHandler) error {
	l, err := p.runner.batchListener(handler)
	if err == nil {
		_, err = p.member.subscribe(topic, filter, l)
	}
	return err
}

// Unsubscribe stops reading topic. It waits for the topic's running handlers,
// so one of them must not call it, and then commits and unlocks. If ctx ends
// first, that goes on in the background.
func (p *PushConsumer) Unsubscribe(ctx context.Context, topic string) error {
	sub, err := p.member.unsubscribe(topic)
	if err != nil {
		return err
	}
	return p.queues.remove(ctx, sub)
}

// Pause starts no more handler calls for the topics, or for all current ones
// if none is named. Running calls finish, and the member keeps its queues.
func (p *PushConsumer) Pause(topics ...string) error { return p.setPaused(true, topics) }

// Resume undoes [PushConsumer.Pause] for the topics, or for all if none is named.
func (p *PushConsumer) Resume(topics ...string) error { return p.setPaused(false, topics) }

func (p *PushConsumer) setPaused(paused bool, topics []string) error {
	var subs []*subscription
	if len(topics) == 0 {
		subs = p.member.subscriptions()
	}
	for _, topic := range topics {
		sub := p.member.subscription(topic)
		if sub == nil {
			return fmt.Errorf("%w to topic %s", ErrNotSubscribed, topic)
		}
		subs = append(subs, sub)
	}
	for _, sub := range subs {
		// A retried message goes by its own topic's state.
		sub.paused.Store(paused && !sub.retry)
	}
	p.queues.dispatch()
	return nil
}

// SetWorkers changes the bounds of [WithWorkerRange], at any time.
// Surplus workers end after their current call.
func (p *PushConsumer) SetWorkers(minimum, maximum int) error {
	return p.runner.setWorkers(minimum, maximum)
}

// Status says, per queue, how far the consumer is and what holds it up.
func (p *PushConsumer) Status() Status { return p.member.status() }

// WaitReady blocks until this member has its share of every subscribed topic
// and a position in each of those queues. No message sent afterwards is
// skipped. It fails with [rocketmq.ErrClosed] if the consumer stops first.
// If ctx ends first, the error says what holds it up.
func (p *PushConsumer) WaitReady(ctx context.Context) error {
	return p.member.waitUntil(ctx, p.queues.ready)
}

// Run consumes until ctx ends or the consumer is closed. It then waits for
// running handlers, commits, unlocks, leaves the group and returns nil, or an
// error if handlers outlasted [WithDrainTimeout] or the last commit failed.
//
// Unreachable servers and missing topics do not end it: it reports them as
// events and keeps trying. Run may be called once.
func (p *PushConsumer) Run(ctx context.Context) error {
	if err := p.start(ctx); err != nil {
		return err
	}
	life := &p.runner.life
	_ = await(ctx, life.ctx.Done()) // Either end calls for the same.
	return life.close(context.WithoutCancel(ctx))
}

func (p *PushConsumer) start(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.abort != nil:
		return ErrAlreadyRun
	case p.runner.life.closing():
		return rocketmq.ErrClosed
	}
	p.queues.handlers, p.abort = context.WithCancelCause(p.runner.handlerContext(ctx))
	if err := p.member.join(); err != nil {
		p.runner.life.beginShutDown(context.Background())
		return err
	}
	p.runner.pool.Start()
	return nil
}

// Close stops the consumer as the end of Run's context does, and waits for
// that, so a handler must not call it. If ctx ends first, so do the handlers'
// contexts. Every call returns the outcome of the one shutdown. Closing the client does the same.
func (p *PushConsumer) Close(ctx context.Context) error { return p.runner.life.close(ctx) }

func (p *PushConsumer) shutDown(ctx context.Context) error {
	p.mu.Lock()
	abort := p.abort
	p.mu.Unlock()
	if abort != nil {
		defer abort(rocketmq.ErrClosed)
		defer context.AfterFunc(ctx, func() { abort(ErrDrainTimeout) })()
	}
	p.member.stopRebalancing()
	err := p.queues.releaseAll()
	leaving, cancel := context.WithTimeout(context.Background(), p.runner.in.RequestTimeout())
	defer cancel()
	p.member.leave(leaving)
	waitFor(p.runner.pool.Close(), cancelGrace) // A handler that ignores its context cannot be ended.
	return err
}
