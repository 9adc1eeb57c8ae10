package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// A retry that has no other broker to go to first waits, longer each time, unless the route changes.
const (
	firstPause = 100 * time.Millisecond
	lastPause  = time.Second
	pauseStep  = 10 * time.Millisecond
)

// retryState is the state of one deliver call.
type retryState struct {
	deadline time.Time
	left     int      // retries that may follow this attempt
	plan     *plan    // that the last attempt went by; nil if there was none to be had
	failed   []string // broker names
}

// deliver makes attempts until one stores s, or none can. It fills in the receipt.
func (p *DefaultProducer) deliver(ctx context.Context, s *outgoing, deadline time.Time) error {
	if p.compresses(s) {
		if err := s.topic.sender.Compress(&s.Outgoing, transport.Codec(p.compression)); err != nil {
			return err
		}
	}
	j := retryState{deadline: deadline, left: p.retries}
	var unknown error // of the first attempt whose outcome is unknown
	for pause := firstPause; ; j.left-- {
		last := p.attempt(ctx, s, &j)
		if isStored(last.Err) {
			return last.Err
		}
		if last.MayHaveApplied && unknown == nil {
			unknown = last.Err
			if to := s.receipt.last; p.idempotent { // Only that broker can tell a repeat.
				s.queue, s.placement = rocketmq.Queue{Topic: s.topic.name, Broker: to.Broker, ID: to.QueueID}, fixedQueue
			}
		}
		elsewhere := j.plan != nil && s.hasAlternative(j.plan, "", j.failed)
		retry := j.left > 0 && canRetry(last, elsewhere)
		if retry && !elsewhere {
			s.topic.pause(ctx, min(pause, time.Until(deadline)/2))
			pause = min(4*pause, lastPause)
		}
		if !retry || ctx.Err() != nil || time.Until(deadline) <= 0 {
			return sendFailure(ctx, s.topic, last, unknown)
		}
		if s.placement == hashedQueue && unknown == nil {
			s.placement = anyQueue // The key is hashed again, in case the topic was resized.
		}
	}
}

func (p *DefaultProducer) compresses(s *outgoing) bool {
	return p.compression != NoCompression && s.Items == 0 && len(s.Message.Body) >= p.compressFrom
}

// canRetry reports whether another attempt can help. elsewhere says that it could go to another broker.
func canRetry(last transport.Error, elsewhere bool) bool {
	switch last.Failure {
	case transport.Refused, transport.Illegal:
		return false
	case transport.RefusedHere:
		return elsewhere
	default:
		return !errors.Is(last.Err, rocketmq.ErrClosed)
	}
}

func sendFailure(ctx context.Context, t *topic, last transport.Error, unknown error) (err error) {
	switch {
	case unknown == nil:
		err = fmt.Errorf("rocketmq: send to %s: %w", t.name, &last)
	case errors.Is(last.Err, unknown):
		err = fmt.Errorf("%w: send to %s: %w", rocketmq.ErrOutcomeUnknown, t.name, last.Err)
	case last.Failure == transport.Unreachable && !last.MayHaveApplied: // Its error may say that nothing was sent, so it must not match.
		err = fmt.Errorf("%w: send to %s: %w; then: %s", rocketmq.ErrOutcomeUnknown, t.name, unknown, last.Error())
	default:
		err = fmt.Errorf("%w: send to %s: %w; then: %w", rocketmq.ErrOutcomeUnknown, t.name, unknown, last.Err)
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w (%w)", err, cause)
	}
	return err
}

// pause waits for a new route, but no longer than limit.
func (t *topic) pause(ctx context.Context, limit time.Duration) {
	route := t.sender.CachedRoute()
	for end := time.Now().Add(limit); time.Until(end) > 0 && t.sender.CachedRoute() == route; {
		if syncx.Sleep(ctx, pauseStep) != nil {
			return
		}
	}
}

// attempt chooses a queue and sends s to it. The result's Err is nil for a success.
func (p *DefaultProducer) attempt(ctx context.Context, s *outgoing, j *retryState) transport.Error {
	var err error
	if j.plan, err = p.plan(ctx, s.topic, j.deadline); err != nil {
		if errors.Is(err, rocketmq.ErrTopicNotFound) || errors.Is(err, rocketmq.ErrUnsupported) {
			return transport.Error{Err: err}
		}
		return transport.Error{Err: err, Failure: transport.Unreachable}
	}
	start := s.BornAt.Add(time.Since(s.BornAt)) // time.Now, without the wall clock's cost
	to, err := p.choose(ctx, s, j.plan, j.failed, start)
	if errors.Is(err, rocketmq.ErrQueueUnavailable) {
		s.topic.sender.SuspectRoute()
		p.dropIfRetired(ctx, s.topic, j.plan, s.queue, j.deadline)
		return transport.Error{Err: err, Failure: transport.Misrouted}
	}
	if err != nil {
		return transport.Error{Err: err}
	}
	timeout := j.deadline.Sub(start)
	if timeout <= 0 {
		return transport.Error{Err: instance.ErrTimeout}
	}
	if j.left > 0 && (p.idempotent || s.hasAlternative(j.plan, to.Broker, j.failed)) {
		timeout /= 2
	}
	s.receipt = receipt{attempts: s.receipt.attempts + 1, last: to, stored: transport.SendReceipt{QueueID: to.QueueID}}
	result := transport.ErrorOf(s.topic.sender.Send(ctx, &s.Outgoing, to, max(min(timeout, p.attemptTimeout), 1), &s.receipt.stored))
	if result.Err == nil || ctx.Err() != nil || errors.Is(result.Err, rocketmq.ErrClosed) { // The broker is not to blame.
		p.penalize(to, penalty(transport.Error{}, time.Since(start)))
		return result
	}
	p.penalize(to, penalty(result, time.Since(start)))
	j.failed = append(j.failed, to.Broker)
	for _, b := range j.plan.open { // A proxy that is gone takes all of its brokers with it.
		if b.Addr == to.Addr && result.Failure == transport.Unreachable && !errors.Is(result.Err, context.DeadlineExceeded) {
			j.failed = append(j.failed, b.Name)
		}
	}
	if result.Failure == transport.Unreachable && !result.MayHaveApplied && s.placement != anyQueue {
		result.Err = fmt.Errorf("%w: %s: %w", rocketmq.ErrQueueUnavailable, s.queue, result.Err)
	}
	return result
}
