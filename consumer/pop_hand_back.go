package consumer

import (
	"context"
	"errors"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// The events of pop consumers. They also raise [EventPullFailed] for a broker that cannot be popped.
const (
	// EventAckFailed: a handled message could not be acknowledged, so it will be delivered again.
	EventAckFailed rocketmq.EventKind = "ack-failed"
	// EventLeaseLost: the lease of a message could not be renewed, or its ordered queue was given out again.
	// Its handler's context ends with [ErrLeaseExpired]. The message will be delivered again, unless a reset has skipped it.
	EventLeaseLost rocketmq.EventKind = "lease-lost"
)

// popRetryDelay is the schedule that brokers apply to push consumers: 10 s, 30 s, 1 m and so on.
func popRetryDelay(attempt int) time.Duration {
	delays := standardDelays()
	return delays[min(max(attempt, 1)+1, len(delays)-1)]
}

// handBack deals in the background with a message that failed with cause.
func (p *PopConsumer) handBack(l *pop.Lease, cause error, done func(error)) {
	p.leases.Go(func(ctx context.Context) {
		v := p.core.judge(ctx, cause, l.Delivery)
		// A lease of an inherited retry topic closes its queue, so a failed message goes to the end of that.
		if sub := p.member.subscription(l.Topic()); !v.dead && (sub == nil || !sub.inherited) {
			if v.delay == defaultDelay {
				v.delay = popRetryDelay(l.Delivery.Attempt)
			}
			l.Nack(min(v.delay, maxInvisibleTime), done)
			return
		}
		// The ack comes second: a crash in between repeats the message rather than loses it.
		err := l.Unsettled()
		if err == nil {
			err = pop.Persist(ctx, l.Deadline(), func() error { return p.storeCopy(ctx, l, l.Delivery, v) })
		}
		if err != nil {
			done(err)
			return
		}
		l.Ack(ackFunc(done))
	})
}

type ackFunc func(error)

// Acked implements [pop.AckListener].
func (f ackFunc) Acked(_ *pop.Lease, err error) { f(err) }

// handBackOrReport is handBack for callers that cannot return an error.
func (p *PopConsumer) handBackOrReport(l *pop.Lease, cause error) {
	p.handBack(l, cause, func(err error) {
		if err != nil && !errors.Is(err, ErrSettled) {
			p.core.emit(messageEvent(EventHandBackFailed, l.Delivery, err, "the message returns when its lease runs out"))
		}
	})
}

// storeCopy puts d in the dead-letter queue, which Apache never does for a popped message, or in the group's retry topic.
func (p *PopConsumer) storeCopy(ctx context.Context, l *pop.Lease, d *rocketmq.Delivery, v verdict) error {
	// A send-back would name the pop retry topic as the message's origin.
	// It remains the way out for a copy that is refused, for its size perhaps.
	if v.dead && l.Undecodable == nil && p.sendDeadCopy(ctx, l, d) == nil {
		p.core.emit(messageEvent(EventDeadLettered, d, v.cause, "sent to the dead-letter queue after attempt %d", d.Attempt))
		return nil
	}
	return p.core.sendBack(ctx, d, v)
}

// sendDeadCopy stores d as a dead letter that names the topic that it was sent to.
func (p *PopConsumer) sendDeadCopy(ctx context.Context, l *pop.Lease, d *rocketmq.Delivery) error {
	c, from := p.core, origin.Of(d)
	wireTopic := c.in.Namespace().Wrap(l.Topic())
	firstTopic := wireTopic
	if protocol.IsRetryTopic(wireTopic) {
		firstTopic = c.in.Namespace().Wrap(d.Topic)
	}
	addr, err := c.in.Master(ctx, wireTopic, d.Queue.Broker)
	if err != nil {
		return err
	}
	stored, err := c.readStored(ctx, addr, wireTopic, from.CommitLogOffset)
	if errors.As(err, new(*rocketmq.ResponseError)) {
		// The user may lack the right to read it, or retention has taken it.
		stored = protocol.Record{Flag: from.Flag, BornTime: d.BornAt.UnixMilli(), Properties: []byte(from.Properties), Body: d.Body}
	} else if err != nil {
		return err
	}
	stored.ReconsumeTimes = int32(d.Attempt - 1) // An ordered pop's attempts are not in the record.
	return c.sendCopy(ctx, addr, &stored, &protocol.SendBackRequest{DelayLevel: levelDeadLetter, OriginTopic: firstTopic, OriginMessageID: d.ID})
}
