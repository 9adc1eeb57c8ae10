package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/pop"
)

var (
	// ErrLeaseExpired means that a popped message was settled too late. It will be delivered again.
	ErrLeaseExpired = pop.ErrExpired
	// ErrSettled means that a popped message was already acknowledged or handed back.
	ErrSettled = pop.ErrSettled
	// ErrNotLeased means that a delivery did not come from this pop consumer.
	ErrNotLeased = errors.New("consumer: the delivery did not come from this pop consumer")
)

const (
	minInvisibleTime = 100 * time.Millisecond
	// maxInvisibleTime stays within the three days that Apache's timers reach.
	maxInvisibleTime = 48 * time.Hour
)

func checkInvisibleTime(what string, d, least time.Duration) error {
	if d < least || d > maxInvisibleTime {
		return fmt.Errorf("consumer: %s(%v): want %v to %v", what, d, least, maxInvisibleTime)
	}
	return nil
}

// Receiver leases messages and settles them. [PopConsumer] implements it.
type Receiver interface {
	// Receive is [PopConsumer.Receive].
	Receive(ctx context.Context, topic string, filter rocketmq.Filter, limit int, options ...ReadOption) ([]*rocketmq.Delivery, error)
	// Ack is [PopConsumer.Ack].
	Ack(ctx context.Context, deliveries ...*rocketmq.Delivery) error
	// Nack is [PopConsumer.Nack].
	Nack(ctx context.Context, d *rocketmq.Delivery, delay time.Duration) error
	// Extend is [PopConsumer.Extend].
	Extend(ctx context.Context, d *rocketmq.Delivery, invisible time.Duration) error
}

// Receive waits for messages of the topic, from any of its brokers, and returns
// up to limit of them. Each is hidden from the group for [WithInvisibleTime],
// of which a few seconds may have passed, or with [WithOrdered] and a slow
// network up to three quarters. Nothing renews that but Extend.
//
// The first call joins the group, and fixes the topic's filter and its start.
// Receive rides out outages, and fails once every broker refuses. If ctx ends
// during an outage, the error says what is wrong.
func (p *PopConsumer) Receive(ctx context.Context, topic string, filter rocketmq.Filter, limit int, options ...ReadOption) ([]*rocketmq.Delivery, error) {
	read, err := newRead(limit, options)
	if err != nil {
		return nil, err
	}
	t, err := p.receiving(topic, filter)
	if err != nil {
		return nil, err
	}
	watch := p.core.beginReceive(ctx)
	ctx, cancel := read.bound(ctx)
	defer cancel()
	leases, err := t.source.Take(ctx, min(limit, maxPopAhead), limit)
	switch {
	case err == nil:
		t.source.Count(leases)
		deliveries := deliveriesOf(leases)
		watch.end(deliveries)
		return deliveries, nil
	case !errors.Is(err, ctx.Err()):
		return nil, err
	case waitOver(ctx):
		return nil, nil
	}
	return nil, p.member.explain(err)
}

func (p *PopConsumer) receiving(topic string, filter rocketmq.Filter) (*popTopic, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.topics[topic]
	switch {
	case p.core.life.closing():
		return nil, rocketmq.ErrClosed
	case t == nil:
		if err := p.join(); err != nil {
			return nil, err
		}
		return p.addTopic(topic, filter, listener{})
	case t.sub.size > 0:
		return nil, fmt.Errorf("%w to topic %s with a handler", ErrAlreadySubscribed, topic)
	case t.sub.filter != filter:
		return nil, errOtherFilter(t.sub, filter)
	}
	return t, nil
}

func deliveriesOf(leases []*pop.Lease) []*rocketmq.Delivery {
	deliveries := make([]*rocketmq.Delivery, len(leases))
	for i, l := range leases {
		deliveries[i] = l.Delivery
	}
	return deliveries
}

// Ack acknowledges the messages and waits for the brokers' answers. Acks of
// concurrent calls share requests. During an outage it keeps trying until the
// leases run out, also after ctx has ended. The error names each message that failed.
func (p *PopConsumer) Ack(ctx context.Context, deliveries ...*rocketmq.Delivery) error {
	leases := make([]*pop.Lease, len(deliveries))
	for i, d := range deliveries {
		var err error
		if leases[i], err = p.leaseOf(ctx, d); err != nil {
			return err
		}
	}
	outcomes := make(ackOutcomes, len(leases))
	for _, l := range leases {
		l.Ack(outcomes)
	}
	var errs []error
	for range leases {
		select {
		case err := <-outcomes:
			errs = append(errs, err)
		case <-ctx.Done():
			return errors.Join(append(errs, ctx.Err())...)
		}
	}
	return errors.Join(errs...)
}

// ackOutcomes has room for every ack that reports to it.
type ackOutcomes chan error

// Acked implements [pop.AckListener].
func (c ackOutcomes) Acked(l *pop.Lease, err error) { c <- aboutLease("acknowledge", l, err) }

func aboutLease(action string, l *pop.Lease, err error) error {
	if err == nil {
		return nil
	}
	d := l.Delivery
	return fmt.Errorf("%s message %s (%v offset %d): %w", action, d.ID, d.Queue, d.Offset, err)
}

// Nack has the message delivered again after delay, to which Apache adds two or
// three seconds. Past [WithMaxRetries], it dead-letters the message instead.
func (p *PopConsumer) Nack(ctx context.Context, d *rocketmq.Delivery, delay time.Duration) error {
	if err := checkInvisibleTime("Nack", delay, 0); err != nil {
		return err
	}
	return p.settle(ctx, "hand back", d, func(l *pop.Lease, done func(error)) {
		p.handBack(l, RetryAfter(delay, nil), done)
	})
}

// DeadLetter sends the message to the group's dead-letter queue and
// acknowledges it. The cause is reported in [EventDeadLettered] and may be nil.
func (p *PopConsumer) DeadLetter(ctx context.Context, d *rocketmq.Delivery, cause error) error {
	return p.settle(ctx, "dead-letter", d, func(l *pop.Lease, done func(error)) {
		p.handBack(l, DeadLetter(cause), done)
	})
}

// Extend keeps the message hidden for the given time from now on. The same
// delivery is then used to settle it.
func (p *PopConsumer) Extend(ctx context.Context, d *rocketmq.Delivery, invisible time.Duration) error {
	if err := checkInvisibleTime("Extend", invisible, minInvisibleTime); err != nil {
		return err
	}
	return p.settle(ctx, "extend the lease of", d, func(l *pop.Lease, done func(error)) { l.Extend(invisible, done) })
}

// settle leaves the request running if ctx ends, since its answer carries the only valid receipt.
func (p *PopConsumer) settle(ctx context.Context, action string, d *rocketmq.Delivery, begin func(*pop.Lease, func(error))) error {
	l, err := p.leaseOf(ctx, d)
	if err != nil {
		return err
	}
	outcome := make(chan error, 1)
	begin(l, func(err error) { outcome <- err })
	select {
	case err = <-outcome:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return aboutLease(action, l, err)
}

func (p *PopConsumer) leaseOf(ctx context.Context, d *rocketmq.Delivery) (*pop.Lease, error) {
	l := p.leases.LeaseOf(d)
	if l == nil {
		return nil, ErrNotLeased
	}
	return l, cmp.Or(ctx.Err(), p.leases.Err())
}
