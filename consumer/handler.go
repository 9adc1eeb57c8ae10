package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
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
	return &retry.Verdict{Delay: max(delay, 0), Cause: cause}
}

// DeadLetter returns an error that sends the message to the group's
// dead-letter queue with no further retry. A broadcasting consumer has no
// such queue: it raises [EventDropped]. The cause may be nil.
func DeadLetter(cause error) error {
	return &retry.Verdict{Action: retry.DeadLetter, Cause: cause}
}

func (s *settings) single(handler Handler) (*dispatch.Handler, error) {
	if handler == nil {
		return nil, errNilHandler
	}
	for i, wrap := range slices.Backward(s.middleware) {
		if handler = wrap(handler); handler == nil {
			return nil, fmt.Errorf("consumer: middleware %d returned a nil handler", i+1)
		}
	}
	return &dispatch.Handler{Single: handler, Size: 1}, nil
}

func (s *settings) batch(handler BatchHandler) (*dispatch.Handler, error) {
	if handler == nil {
		return nil, errNilHandler
	}
	if len(s.middleware) > 0 {
		return nil, errors.New("consumer: WithMiddleware cannot wrap a batch handler: drop the option and wrap each handler yourself")
	}
	return &dispatch.Handler{Batch: handler, Size: s.batchSize}, nil
}

func setWorkers(d *dispatch.Dispatcher, least, most int) error {
	err := checkWorkerRange(least, most)
	if err == nil {
		d.SetWorkers(least, most)
	}
	return err
}
