package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// flushTimeout bounds the wait for the last acks of a consumer that stops.
const flushTimeout = 5 * time.Second

// PopConsumer leases messages from the brokers one by one, so no member owns a
// queue: any number of members all get work, and a slow message holds up no
// other. A message that is not acknowledged in time is delivered again.
// It needs RocketMQ 5; on 4.9, Run and Receive fail with [rocketmq.ErrUnsupported].
//
// Either Subscribe handlers and Run, or call Receive and settle each message
// with Ack or Nack. It is safe for concurrent use.
type PopConsumer struct {
	core   *core
	runner *runner
	member *member
	leases *pop.Client
	fatal  chan error // why Run cannot go on
	// unacked counts the handlers' acks that failed while the consumer was stopping.
	unacked atomic.Int64
	// removals counts the topics that Unsubscribe is still stopping.
	removals sync.WaitGroup

	mu         sync.Mutex
	topics     map[string]*popTopic
	joined     bool
	handlerCtx context.Context // nil until Run
}

var (
	_ Subscriber = (*PopConsumer)(nil)
	_ Receiver   = (*PopConsumer)(nil)
)

// NewPop returns a pop consumer for group. It does no I/O.
func NewPop(client *rocketmq.Client, group string, options ...PopOption) (*PopConsumer, error) {
	c, err := coreFor(client, group, options, PopOption.applyPop)
	if err != nil {
		return nil, err
	}
	if err := checkInvisibleTime("WithInvisibleTime", c.invisibleTime, minInvisibleTime); err != nil {
		return nil, err
	}
	p := &PopConsumer{core: c, runner: newRunner(c), fatal: make(chan error, 1), topics: make(map[string]*popTopic)}
	p.member = newMember(c, protocol.ConsumeTypePop, p.runner, p)
	p.leases = pop.NewClient(c.in, pop.Config{
		Group: group, Invisible: c.invisibleTime, Ordered: c.ordered,
		Go: func(role string, work func()) { go c.owner.Do(role, work) },
	})
	if err := p.core.life.begin(c, p.shutDown); err != nil {
		return nil, err
	}
	return p, nil
}

// Subscribe has Run call handler for the topic's messages. Their leases are
// renewed while it runs. It may be called before Run or during it.
func (p *PopConsumer) Subscribe(topic string, filter rocketmq.Filter, handler Handler) error {
	l, err := p.core.singleListener(handler)
	if err != nil {
		return err
	}
	return p.listen(topic, filter, l)
}

// SubscribeBatch is Subscribe for a handler that takes several messages at once.
func (p *PopConsumer) SubscribeBatch(topic string, filter rocketmq.Filter, handler BatchHandler) error {
	l, err := p.core.batchListener(handler)
	if err != nil {
		return err
	}
	return p.listen(topic, filter, l)
}

func (p *PopConsumer) listen(topic string, filter rocketmq.Filter, l listener) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, err := p.addTopic(topic, filter, l)
	if err == nil && p.handlerCtx != nil {
		t.listener = startPopListener(p.handlerCtx, t)
	}
	return err
}

// addTopic needs the lock.
func (p *PopConsumer) addTopic(topic string, filter rocketmq.Filter, l listener) (*popTopic, error) {
	if p.core.life.closing() {
		return nil, rocketmq.ErrClosed
	}
	if retryTopic := protocol.PopRetryV1.Topic(p.core.wireGroup, p.core.in.Namespace().Wrap(topic)); len(retryTopic) > protocol.MaxRetryTopicLength {
		return nil, fmt.Errorf("consumer: the names of group %s and topic %s make a retry topic of %d bytes; the limit is %d",
			p.core.group, topic, len(retryTopic), protocol.MaxRetryTopicLength)
	}
	sub, err := p.member.subscribe(topic, filter, l)
	if err != nil {
		return nil, err
	}
	t := &popTopic{consumer: p, sub: sub, prepared: make(map[string]bool)}
	t.source = p.leases.NewSource(sub.topic, filter, t)
	p.topics[sub.topic] = t
	return t, nil
}

// join needs the lock.
func (p *PopConsumer) join() error {
	if p.joined {
		return nil
	}
	err := p.member.join()
	p.joined = err == nil
	return err
}

// Unsubscribe stops popping a topic that was subscribed or received from, and
// waits for its running handlers as long as ctx and [WithDrainTimeout] allow.
func (p *PopConsumer) Unsubscribe(ctx context.Context, topic string) error {
	p.mu.Lock()
	if p.core.life.closing() {
		p.mu.Unlock()
		return rocketmq.ErrClosed
	}
	sub, err := p.member.unsubscribe(topic)
	if err != nil {
		p.mu.Unlock()
		return err
	}
	t := p.topics[sub.topic]
	delete(p.topics, sub.topic)
	p.removals.Add(1)
	defer p.removals.Done()
	p.mu.Unlock()
	return t.stop(ctx)
}

// Run calls the handlers until ctx ends or the consumer is closed. It then waits
// for those that are running, hands back what they have not begun, sends the
// last acks and returns nil, or an error if some messages will be repeated.
// The consumer is closed afterwards.
func (p *PopConsumer) Run(ctx context.Context) error {
	if err := p.startHandlers(ctx); err != nil {
		return err
	}
	var fatal error
	select {
	case <-ctx.Done():
	case <-p.core.life.ctx.Done():
	case fatal = <-p.fatal:
	}
	return errors.Join(fatal, p.core.life.close(context.WithoutCancel(ctx)))
}

func (p *PopConsumer) startHandlers(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.handlerCtx != nil:
		return ErrAlreadyRun
	case p.core.life.closing():
		return rocketmq.ErrClosed
	}
	if err := p.join(); err != nil {
		return err
	}
	p.handlerCtx = p.core.handlerContext(ctx)
	p.runner.pool.Start()
	for _, t := range p.topics {
		if t.sub.size > 0 {
			t.listener = startPopListener(p.handlerCtx, t)
		}
	}
	return nil
}

// WaitReady blocks until Run has fixed the start of every subscribed topic.
// No message sent afterwards is skipped.
func (p *PopConsumer) WaitReady(ctx context.Context) error {
	return p.member.waitUntil(ctx, func() bool {
		return !slices.ContainsFunc(p.allTopics(), func(t *popTopic) bool { return !t.ready() })
	})
}

// SetWorkers changes, at any time, what [WithWorkerRange] set.
func (p *PopConsumer) SetWorkers(minimum, maximum int) error {
	return p.runner.setWorkers(minimum, maximum)
}

// Status says how popping goes. Since no member owns a queue, Queues has one
// entry for each topic and broker, with the id -1 and no offsets.
func (p *PopConsumer) Status() Status { return p.member.status() }

// Close stops the consumer as the end of Run's context does. Messages from
// Receive that are still unsettled return when their leases run out.
// Closing the client does the same. Give it a context that has not ended.
func (p *PopConsumer) Close(ctx context.Context) error { return p.core.life.close(ctx) }

func (p *PopConsumer) shutDown(ctx context.Context) error {
	topics := p.allTopics()
	errs := make([]error, len(topics))
	var stops sync.WaitGroup
	for i, t := range topics {
		stops.Go(func() { errs[i] = t.stop(ctx) })
	}
	p.member.stopRebalancing()
	stops.Wait()
	p.removals.Wait()

	flush, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	flushed := p.leases.Close(flush)
	if n := p.unacked.Load(); n > 0 {
		errs = append(errs, fmt.Errorf("consumer: %d handled messages could not be acknowledged, and will be delivered again", n))
	} else if !flushed {
		errs = append(errs, errors.New("consumer: a broker did not answer in time, so some messages return only when their leases run out"))
	}
	// A handler that ignores its context must not keep Close waiting.
	workers, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	_ = await(workers, p.runner.pool.Close())
	p.member.leave(ctx)
	return errors.Join(errs...)
}

func (p *PopConsumer) allTopics() []*popTopic {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.topics))
}

// assign implements memberDelegate.
func (p *PopConsumer) assign(_ context.Context, sub *subscription, queues []rocketmq.Queue) {
	for _, t := range p.allTopics() {
		switch origin := sub.retries.WireOrigin; {
		case t.sub == sub:
			t.setQueues(queues)
		case sub.inherited && (origin == "" || origin == t.sub.wireTopic):
			t.source.SetBrokers(sub.topic, brokersOf(queues))
		}
	}
}

// topic returns nil for one that is not being popped.
func (p *PopConsumer) topic(name string) *popTopic {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.topics[name]
}

// queueStatuses implements memberDelegate.
func (p *PopConsumer) queueStatuses() (statuses []QueueStatus) {
	for _, t := range p.allTopics() {
		statuses = append(statuses, t.statuses()...)
	}
	return statuses
}
