package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
)

// Handler processes one message. Returning nil acknowledges it; an error or a
// panic has it retried, and [RetryAfter] and [DeadLetter] say how.
//
// The context ends when the call returns or times out, when the queue is lost,
// or when a stopping consumer has waited its drain timeout; [context.Cause]
// says which. A handler may keep the delivery and its body.
type Handler func(ctx context.Context, d *rocketmq.Delivery) error

// BatchHandler processes up to [WithBatchSize] messages of one queue.
// Its result applies to all of them.
type BatchHandler func(ctx context.Context, batch []*rocketmq.Delivery) error

// Middleware wraps a [Handler].
type Middleware func(next Handler) Handler

// Subscriber is a consumer that calls handlers: a [PushConsumer] or a [PopConsumer].
type Subscriber interface {
	// Subscribe is [PushConsumer.Subscribe].
	Subscribe(topic string, filter rocketmq.Filter, handler Handler) error
	// Unsubscribe is [PushConsumer.Unsubscribe].
	Unsubscribe(ctx context.Context, topic string) error
	// Run is [PushConsumer.Run].
	Run(ctx context.Context) error
}

// WorkerName returns the name of the worker that runs the handler given ctx,
// ConsumeMessageThread_<group>_<n>, or "" outside a handler.
func WorkerName(ctx context.Context) string { return workpool.WorkerName(ctx) }

// RetryAfter returns an error that has the message retried after delay.
// A concurrent push consumer rounds the delay up to one of the broker's
// standard delay levels, 2 h at most. The retry limit still applies.
// The cause is reported in events and may be nil.
func RetryAfter(delay time.Duration, cause error) error {
	return &verdict{delay: max(delay, 0), cause: cause}
}

// DeadLetter returns an error that sends the message to the group's
// dead-letter queue with no further retry. A broadcasting consumer has no
// such queue: it raises [EventDropped]. The cause may be nil.
func DeadLetter(cause error) error {
	return &verdict{dead: true, cause: cause}
}

// verdict is what becomes of a failed message.
type verdict struct {
	dead bool
	// untried means that the handler was not called, so the message waits where it is and keeps its attempt.
	untried bool
	delay   time.Duration // defaultDelay leaves the choice to the consumer
	cause   error
}

const defaultDelay time.Duration = -1

func (v *verdict) Error() string {
	text := "dead letter"
	if v.untried {
		text = "not attempted"
	} else if !v.dead {
		text = "retry after " + v.delay.String()
	}
	if v.cause == nil {
		return text
	}
	return text + ": " + v.cause.Error()
}

func (v *verdict) Unwrap() error { return v.cause }

// untried reports whether a call failed before the handler got the message.
func untried(err error) bool {
	var v *verdict
	return errors.As(err, &v) && v.untried
}

// judge decides what follows when an attempt at d fails with err. It may ask the broker.
func (c *core) judge(ctx context.Context, err error, d *rocketmq.Delivery) verdict {
	v := verdict{delay: defaultDelay}
	var asked *verdict
	if errors.As(err, &asked) {
		v = *asked
	} else if c.retryDelay != nil {
		c.guard("the function of WithRetryDelay", func() { v.delay = max(c.retryDelay(d.Attempt), 0) })
	}
	v.dead = v.dead || !v.untried && d.Attempt > c.retryLimit(ctx, d)
	v.cause = err
	return v
}

// listener is a subscription's handler, of either kind.
type listener struct {
	single Handler
	batch  BatchHandler
	size   int // the most messages per call
}

func (s *settings) singleListener(handler Handler) (listener, error) {
	if handler == nil {
		return listener{}, errNilHandler
	}
	for i, wrap := range slices.Backward(s.middleware) {
		if handler = wrap(handler); handler == nil {
			return listener{}, fmt.Errorf("consumer: middleware %d returned a nil handler", i+1)
		}
	}
	return listener{single: handler, size: 1}, nil
}

func (s *settings) batchListener(handler BatchHandler) (listener, error) {
	if handler == nil {
		return listener{}, errNilHandler
	}
	if len(s.middleware) > 0 {
		return listener{}, errors.New("consumer: WithMiddleware cannot wrap a batch handler: drop the option and wrap each handler yourself")
	}
	return listener{batch: handler, size: s.batchSize}, nil
}
