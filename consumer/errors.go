package consumer

import (
	"errors"
	"fmt"
	"runtime/debug"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
)

// Errors to test for with [errors.Is], besides those of the root package.
var (
	// ErrAlreadyRun is returned by a second call of Run. Build a new consumer instead.
	ErrAlreadyRun = errors.New("consumer: Run may be called only once")
	// ErrAlreadySubscribed is returned when a topic is subscribed twice. Unsubscribe first.
	ErrAlreadySubscribed = errors.New("consumer: already subscribed")
	// ErrNotSubscribed is returned for a topic that the consumer does not subscribe to.
	ErrNotSubscribed = errors.New("consumer: not subscribed")
	// ErrHandlerTimeout ends a handler's context after [WithHandlerTimeout].
	ErrHandlerTimeout = workpool.ErrTimeout
	// ErrQueueLost ends a handler's context when its queue goes to another
	// member, its lock cannot be renewed or its offset is reset.
	ErrQueueLost = errors.New("consumer: the queue is no longer this member's to handle")
	// ErrDrainTimeout means that handlers were still running after
	// [WithDrainTimeout]. Their messages will be delivered again.
	ErrDrainTimeout = errors.New("consumer: handlers still running after the drain timeout")

	errNilHandler = errors.New("consumer: the handler is nil")
)

// PanicError is the failure of a handler that panicked.
type PanicError struct {
	Value any    // what was passed to panic
	Stack string // the handler's stack at that moment
}

// Error gives the panic's value, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("handler panicked: %v", e.Value) }

// newPanicError must be called by the deferred function that recovered value.
func newPanicError(value any) *PanicError {
	return &PanicError{Value: value, Stack: string(debug.Stack())}
}

// errOrphan is the failure of a retried message whose topic is no longer subscribed.
func errOrphan(d *rocketmq.Delivery) error {
	return fmt.Errorf("%w to topic %s, for which a retry has come", ErrNotSubscribed, d.Topic)
}
