package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
)

// BatchError is a [BatchHandler]'s result with one outcome for each message.
//
// Under an order, the messages that follow a failed one of their key, or with [WithOrdered] of
// their queue, are delivered again after it, and that uses none of their attempts. So leave those
// undone, and give them a plain error. Only after a [DeadLetter] may the handler go on.
type BatchError struct {
	// Errors has one entry per message of the batch: what a [Handler] would
	// have returned for it. With any other length, the whole batch fails.
	Errors []error
}

// Error counts the failures and gives the first.
func (e *BatchError) Error() string {
	failures := slices.DeleteFunc(slices.Clone(e.Errors), func(err error) bool { return err == nil })
	return fmt.Sprintf("%d of %d messages of a batch failed; the first: %v", len(failures), len(e.Errors), cmp.Or(failures...))
}

// At returns the outcome of the batch's i-th message, or e if it has no such entry.
func (e *BatchError) At(i int) error {
	if i < 0 || i >= len(e.Errors) {
		return e
	}
	return e.Errors[i]
}

// Is reports whether any entry matches target. There is no Unwrap,
// which would let one entry's [DeadLetter] pass for the verdict on all.
func (e *BatchError) Is(target error) bool { return errors.Is(errors.Join(e.Errors...), target) }

// checkOutcomes returns a handler whose BatchError is bare, has the right length and holds a failure.
func checkOutcomes(handler BatchHandler) BatchHandler {
	return func(ctx context.Context, batch []*rocketmq.Delivery) error {
		result := handler(ctx, batch)
		each := outcomesIn(result)
		switch {
		case each == nil:
			return result
		case len(each.Errors) != len(batch):
			return fmt.Errorf("consumer: the BatchError has %d entries for %d messages, so all of them have failed: %v", len(each.Errors), len(batch), each) //nolint:errorlint // It must not count as outcomes.
		case !slices.ContainsFunc(each.Errors, func(err error) bool { return err != nil }):
			return nil
		}
		_ = errors.Join(each.Errors...).Error() // A nil pointer passed off as an error panics here, as the handler's fault.
		return &BatchError{Errors: slices.Clone(each.Errors)}
	}
}

// outcomesIn finds a BatchError that is only wrapped in text. One inside RetryAfter, DeadLetter or errors.Join is a mere cause.
func outcomesIn(err error) *BatchError {
	for ; err != nil; err = errors.Unwrap(err) {
		switch err := err.(type) { //nolint:errorlint // The outermost decides.
		case *BatchError:
			return err
		case *retry.Verdict:
			return nil
		}
	}
	return nil
}
