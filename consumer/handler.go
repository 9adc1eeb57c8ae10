package consumer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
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
// or when the consumer has waited its drain timeout for it; [context.Cause]
// says which. A handler may keep the delivery and its body.
type Handler func(ctx context.Context, d *rocketmq.Delivery) error

// BatchHandler processes up to [WithBatchSize] messages of one queue or, with [WithBatchWait],
// of one topic. Its result applies to all of them, unless it is a [*BatchError].
type BatchHandler func(ctx context.Context, batch []*rocketmq.Delivery) error

// Middleware wraps a [Handler]. Around a [BatchHandler] it sees each message on its own: next adds
// the message to the batch, and returns its outcome. The batch handler's context is not that of next.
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

// JSON returns a handler that decodes the body into a T for handle.
// A body that cannot be decoded becomes a dead letter at once, with the cause.
func JSON[T any](handle func(ctx context.Context, d *rocketmq.Delivery, body T) error) Handler {
	if handle == nil {
		return nil // Subscribe refuses this.
	}
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		var body T
		if err := json.Unmarshal(d.Body, &body); err != nil {
			return DeadLetter(fmt.Errorf("the body is not JSON for %v: %w", reflect.TypeFor[T](), err))
		}
		return handle(ctx, d, body)
	}
}

// ByTag returns a handler that passes each message to the handler of its tag, or of "" if it has none.
// Any other tag is a failure, so the message is retried and at last becomes a dead letter.
// To pass such messages over, subscribe with [rocketmq.Tags].
func ByTag(handlers map[string]Handler) Handler {
	handlers = maps.Clone(handlers)
	if len(handlers) == 0 || slices.ContainsFunc(slices.Collect(maps.Values(handlers)), func(h Handler) bool { return h == nil }) {
		return nil // Subscribe refuses this.
	}
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		if handle := handlers[d.Tag]; handle != nil {
			return handle(ctx, d)
		}
		return fmt.Errorf("consumer: no handler for the tag %.200q, only for %q", d.Tag, slices.Sorted(maps.Keys(handlers)))
	}
}

func (s *settings) wrap(handler Handler) (Handler, error) {
	for i, wrap := range slices.Backward(s.middleware) {
		if handler = wrap(handler); handler == nil {
			return nil, fmt.Errorf("consumer: middleware %d returned a nil handler", i+1)
		}
	}
	return handler, nil
}

func (c *core) single(handler Handler) (*dispatch.Handler, error) {
	if handler == nil {
		return nil, errNilHandler
	}
	handler, err := c.settings.wrap(handler)
	return &dispatch.Handler{Single: handler, Size: 1}, err
}

func (c *core) batch(handler BatchHandler) (_ *dispatch.Handler, err error) {
	if handler == nil {
		return nil, errNilHandler
	}
	if len(c.settings.middleware) > 0 {
		handler, err = c.wrapBatch(checkOutcomes(handler))
	}
	return &dispatch.Handler{Batch: checkOutcomes(handler), Size: c.settings.batchSize, Wait: c.settings.batchWait}, err
}

func setWorkers(d *dispatch.Dispatcher, least, most int) error {
	err := checkWorkerRange(least, most)
	if err == nil {
		d.SetWorkers(least, most)
	}
	return err
}
