package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/lease"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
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
	core       *core
	member     *group.Member
	leases     *lease.Client
	dispatcher *dispatch.Dispatcher
	// removals counts the topics that Unsubscribe is still stopping.
	removals sync.WaitGroup

	mu        sync.Mutex
	listeners map[*lease.Source]*popListener
	started   bool // Run has started the listeners
}

var (
	_ Subscriber = (*PopConsumer)(nil)
	_ Receiver   = (*PopConsumer)(nil)
)

// NewPop returns a pop consumer for group. It does no I/O.
func NewPop(client *rocketmq.Client, group string, options ...PopOption) (*PopConsumer, error) {
	c, err := newCore(client, group, options, PopOption.applyPop)
	if err != nil {
		return nil, err
	}
	if err := checkInvisibleTime("WithInvisibleTime", c.settings.invisibleTime, minInvisibleTime); err != nil {
		return nil, err
	}
	return newPop(c)
}

func newPop(c *core) (*PopConsumer, error) {
	p := &PopConsumer{core: c, member: c.newMember(transport.Popped), listeners: make(map[*lease.Source]*popListener)}
	p.leases, p.dispatcher = lease.NewClient(p.member, c.settings.invisibleTime), p.member.Config.Dispatcher
	if err := c.begin(p.shutDown); err != nil {
		return nil, err
	}
	return p, nil
}

// Subscribe has Run call handler for the topic's messages. Their leases are
// renewed while it runs. It may be called before Run or during it.
func (p *PopConsumer) Subscribe(topic string, filter rocketmq.Filter, handler Handler) error {
	h, err := p.core.single(handler)
	if err != nil {
		return err
	}
	return p.listen(topic, filter, h)
}

// SubscribeBatch is Subscribe for a handler that takes several messages at once.
func (p *PopConsumer) SubscribeBatch(topic string, filter rocketmq.Filter, handler BatchHandler) error {
	h, err := p.core.batch(handler)
	if err != nil {
		return err
	}
	return p.listen(topic, filter, h)
}

func (p *PopConsumer) listen(topic string, filter rocketmq.Filter, h *dispatch.Handler) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	sub, err := p.member.Subscribe(topic, filter, h)
	if err != nil {
		return err
	}
	l := newPopListener(p, sub)
	p.listeners[l.source] = l
	if p.started {
		l.start()
	}
	return nil
}

// Unsubscribe stops popping a topic that was subscribed or received from, and
// waits for its running handlers as long as ctx and [WithDrainTimeout] allow.
func (p *PopConsumer) Unsubscribe(ctx context.Context, topic string) error {
	p.mu.Lock()
	err := p.member.Life.Err()
	var source *lease.Source
	if err == nil {
		source, err = p.leases.Unsubscribe(topic)
	}
	if err != nil {
		p.mu.Unlock()
		return err
	}
	p.removals.Add(1)
	defer p.removals.Done()
	p.mu.Unlock()
	return p.stop(ctx, source)
}

func (p *PopConsumer) stop(ctx context.Context, source *lease.Source) error {
	p.mu.Lock()
	l := p.listeners[source]
	delete(p.listeners, source)
	p.mu.Unlock()
	if l == nil {
		source.Close(ctx)
		return nil
	}
	return l.stop(ctx)
}

// Run calls the handlers until ctx ends or the consumer is closed. It then waits
// for those that are running, hands back what they have not begun, sends the
// last acks and returns nil, or an error if some messages will be repeated.
// The consumer is closed afterwards.
func (p *PopConsumer) Run(ctx context.Context) error {
	return p.member.Life.Run(ctx, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if err := p.member.Join(); err != nil {
			return err
		}
		p.dispatcher.Start(p.core.handlerContext(ctx))
		p.started = true
		for _, l := range p.listeners {
			if !l.source.Sub.Removed() {
				l.start()
			}
		}
		return nil
	})
}

// WaitReady blocks until Run has fixed the start of every subscribed topic.
// No message sent afterwards is skipped.
func (p *PopConsumer) WaitReady(ctx context.Context) error { return p.member.WaitReady(ctx, nil) }

// SetWorkers changes, at any time, what [WithWorkerRange] set.
func (p *PopConsumer) SetWorkers(minimum, maximum int) error {
	return setWorkers(p.dispatcher, minimum, maximum)
}

// Status says how popping goes. Since no member owns a queue, Queues has one
// entry for each topic and broker, with the id -1 and no offsets.
func (p *PopConsumer) Status() Status { return statusOf(p.member) }

// Healthy is [PushConsumer.Healthy]. With Receive, it goes by the latest pops.
func (p *PopConsumer) Healthy() error { return p.member.Healthy() }

// Close stops the consumer as the end of Run's context does. Messages from
// Receive that are still unsettled return when their leases run out.
// Closing the client does the same. Give it a context that has not ended.
func (p *PopConsumer) Close(ctx context.Context) error { return p.member.Life.Close(ctx) }

func (p *PopConsumer) shutDown(ctx context.Context) error {
	return p.member.Leave(ctx, func() error {
		p.mu.Lock()
		sources := p.leases.Sources()
		p.mu.Unlock()
		err := syncx.Each(len(sources), sources, func(source *lease.Source) error { return p.stop(ctx, source) })
		p.removals.Wait()
		flush, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		return errors.Join(err, p.leases.Close(flush))
	})
}
