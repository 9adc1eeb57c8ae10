package consumer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/cursor"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
)

// Errors to test for with [errors.Is], besides those of the root package.
var (
	// ErrAlreadyRun is returned by a second call of Run. Build a new consumer instead.
	ErrAlreadyRun = group.ErrAlreadyRun
	// ErrAlreadySubscribed is returned when a topic is subscribed twice. Unsubscribe first.
	ErrAlreadySubscribed = group.ErrAlreadySubscribed
	// ErrNotSubscribed is returned for a topic that the consumer does not subscribe to.
	ErrNotSubscribed = retry.ErrNotSubscribed
	// ErrHandlerTimeout ends a handler's context after [WithHandlerTimeout].
	ErrHandlerTimeout = workpool.ErrTimeout
	// ErrQueueLost ends a handler's context when its queue's lock cannot be renewed, its
	// offset is reset, or another member has waited [WithDrainTimeout] for the queue.
	ErrQueueLost = cursor.ErrQueueLost
	// ErrDrainTimeout means that handlers were still running after
	// [WithDrainTimeout]. Their messages will be delivered again.
	ErrDrainTimeout = dispatch.ErrDrainTimeout

	errNilHandler = errors.New("consumer: the handler is nil, or ByTag or JSON was given none")
)

// PanicError is the failure of a handler that panicked.
type PanicError struct {
	Value any    // what was passed to panic
	Stack string // the handler's stack at that moment
}

// Error gives the panic's value, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("handler panicked: %v", e.Value) }

// Conflict is a topic on which two members of a group subscribe differently.
// Each then skips, or never reads, messages that the other wants.
type Conflict struct {
	// Topic has no namespace.
	Topic string
	// Member is the other's client id. It is empty if only the broker's record of the group could be read.
	Member string
	// Ours and Theirs are the filter expressions, or "" for no subscription.
	Ours, Theirs string
}

// Error names both subscriptions.
func (c *Conflict) Error() string {
	describe := func(expression string) string {
		if expression == "" {
			return "does not subscribe"
		}
		return fmt.Sprintf("subscribes to %q", expression)
	}
	return fmt.Sprintf("on topic %s this member %s but %s %s; give them the same subscriptions or separate groups",
		c.Topic, describe(c.Ours), strings.TrimSpace("member "+c.Member), describe(c.Theirs))
}
