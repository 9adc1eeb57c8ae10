package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/lease"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
)

var (
	// ErrLeaseExpired means that a popped message was settled too late. It will be delivered again.
	ErrLeaseExpired = lease.ErrExpired
	// ErrSettled means that a popped message was already acknowledged or handed back.
	ErrSettled = lease.ErrSettled
	// ErrNotLeased means that a delivery did not come from this pop consumer.
	ErrNotLeased = errors.New("consumer: the delivery did not come from this pop consumer")
)

const minInvisibleTime = 100 * time.Millisecond

func checkInvisibleTime(what string, d, least time.Duration) error {
	if d < least || d > lease.MaxInvisible {
		return fmt.Errorf("consumer: %s(%v): want %v to %v", what, d, least, lease.MaxInvisible)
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
	return p.core.read(ctx, p.member, limit, options, func(ctx context.Context) ([]*rocketmq.Delivery, error) {
		source, err := p.receiving(topic, filter)
		if err != nil {
			return nil, err
		}
		leases, err := source.Take(ctx, min(limit, maxPopAhead), limit)
		deliveries := make([]*rocketmq.Delivery, len(leases))
		for i, l := range leases {
			deliveries[i] = l.Delivery
		}
		return deliveries, err
	})
}

func (p *PopConsumer) receiving(topic string, filter rocketmq.Filter) (*lease.Source, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.member.Join(); err != nil {
		return nil, err
	}
	source := p.leases.Source(topic)
	switch {
	case source == nil:
		sub, err := p.member.Subscribe(topic, filter, nil)
		if err != nil {
			return nil, err
		}
		return p.leases.NewSource(sub, nil), nil
	case source.Sub.Handler != nil:
		return nil, fmt.Errorf("%w to topic %s with a handler", ErrAlreadySubscribed, topic)
	case source.Sub.Filter != filter:
		return nil, errOtherFilter(source.Sub, filter)
	}
	return source, nil
}

// Ack acknowledges the messages and waits for the brokers' answers. Acks of
// concurrent calls share requests. During an outage it keeps trying until the
// leases run out, also after ctx has ended. The error names each message that failed.
func (p *PopConsumer) Ack(ctx context.Context, deliveries ...*rocketmq.Delivery) error {
	leases := make([]*lease.Lease, len(deliveries))
	for i, d := range deliveries {
		var err error
		if leases[i], err = p.leaseOf(ctx, d); err != nil {
			return err
		}
	}
	outcomes := make(chan error, len(leases))
	done := func(l *lease.Lease, err error) { outcomes <- aboutLease("acknowledge", l, err) }
	for _, l := range leases {
		l.Ack(done)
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

func aboutLease(action string, l *lease.Lease, err error) error {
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
	return p.settle(ctx, "hand back", d, func(l *lease.Lease, done func(*lease.Lease, error)) {
		l.Redeliver(d, p.member.Retries.Judge(ctx, d, RetryAfter(delay, nil)), done)
	})
}

// DeadLetter sends the message to the group's dead-letter queue and
// acknowledges it. The cause is reported in [EventDeadLettered] and may be nil.
func (p *PopConsumer) DeadLetter(ctx context.Context, d *rocketmq.Delivery, cause error) error {
	return p.settle(ctx, "dead-letter", d, func(l *lease.Lease, done func(*lease.Lease, error)) {
		l.Redeliver(d, retry.Verdict{Action: retry.DeadLetter, Cause: cause}, done)
	})
}

// Extend keeps the message hidden for the given time from now on. The same
// delivery is then used to settle it.
func (p *PopConsumer) Extend(ctx context.Context, d *rocketmq.Delivery, invisible time.Duration) error {
	if err := checkInvisibleTime("Extend", invisible, minInvisibleTime); err != nil {
		return err
	}
	return p.settle(ctx, "extend the lease of", d, func(l *lease.Lease, done func(*lease.Lease, error)) { l.Extend(invisible, done) })
}

// settle leaves the request running if ctx ends, since its answer carries the only valid receipt.
func (p *PopConsumer) settle(ctx context.Context, action string, d *rocketmq.Delivery, begin func(*lease.Lease, func(*lease.Lease, error))) error {
	l, err := p.leaseOf(ctx, d)
	if err != nil {
		return err
	}
	outcome := make(chan error, 1)
	begin(l, func(_ *lease.Lease, err error) { outcome <- err })
	select {
	case err = <-outcome:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return aboutLease(action, l, err)
}

func (p *PopConsumer) leaseOf(ctx context.Context, d *rocketmq.Delivery) (*lease.Lease, error) {
	l := p.leases.LeaseOf(d)
	if l == nil {
		return nil, ErrNotLeased
	}
	return l, cmp.Or(ctx.Err(), p.leases.Err())
}
