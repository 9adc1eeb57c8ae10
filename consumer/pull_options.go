package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

const (
	minInvisibleTime = 100 * time.Millisecond
	// maxInvisibleTime stays within the three days that Apache's timers reach.
	maxInvisibleTime = 48 * time.Hour
)

// coreFor applies the options of one kind of consumer.
func coreFor[O any](client *rocketmq.Client, group string, options []O, apply func(O, *settings)) (*core, error) {
	s := defaultSettings()
	for _, o := range options {
		if any(o) == nil {
			return nil, errors.New("consumer: an option is nil")
		}
		apply(o, &s)
	}
	return newCore(client, group, s)
}

func checkInvisibleTime(what string, d, least time.Duration) error {
	if d < least || d > maxInvisibleTime {
		return fmt.Errorf("consumer: %s(%v): want %v to %v", what, d, least, maxInvisibleTime)
	}
	return nil
}

// WithManualCommit leaves commits to [Poller.Commit] and [Poller.CommitOffsets].
// By default a poller commits, at each [WithCommitInterval], what earlier calls
// of Poll returned once it has been polled again.
func WithManualCommit() PollerOption {
	return option(func(s *settings) { s.manualCommit = true })
}

// WithOnAssign calls fn with the queues that a subscribing poller gains. Their
// start is fixed by then, and Poll returns nothing of them before fn has
// returned, so fn can Seek. See [Poller] for when hooks run. The default is no hook.
func WithOnAssign(fn func(ctx context.Context, queues []rocketmq.Queue)) PollerOption {
	return option(func(s *settings) { s.onAssign = fn })
}

// WithOnRevoke calls fn with the queues that a subscribing poller gives up, also
// on Close. It is the last chance to Commit them. See [Poller] for when hooks
// run. The default is no hook.
func WithOnRevoke(fn func(ctx context.Context, queues []rocketmq.Queue)) PollerOption {
	return option(func(s *settings) { s.onRevoke = fn })
}

// WithInvisibleTime sets how long a popped message is hidden from the rest of
// the group, from 100 ms to 48 h. Handlers have it renewed, so for them it only
// says how soon a crashed member's messages return. The default is 1 minute.
func WithInvisibleTime(d time.Duration) PopOption {
	return option(func(s *settings) { s.invisibleTime = d })
}

// ReadOption changes one call of Pull, PullBlocking, Poll or Receive.
type ReadOption interface{ applyRead(*readSettings) }

type waitLimit time.Duration

func (d waitLimit) applyRead(s *readSettings) { s.wait, s.limited = time.Duration(d), true }

type readSettings struct {
	wait    time.Duration
	limited bool
}

// WaitAtMost ends the wait for a message after d, with an empty result instead
// of an error. By default Pull does not wait, and the other calls wait until
// their context ends.
func WaitAtMost(d time.Duration) ReadOption { return waitLimit(d) }

var errWaitOver = errors.New("consumer: no message within the time allowed")

// newRead checks the arguments that every reading call has.
func newRead(limit int, options []ReadOption) (s readSettings, err error) {
	for _, o := range options {
		if o != nil {
			o.applyRead(&s)
		}
	}
	switch {
	case limit < 1:
		err = fmt.Errorf("consumer: asked for %d messages: want 1 or more", limit)
	case s.limited && s.wait <= 0:
		err = fmt.Errorf("consumer: WaitAtMost(%v): want a value above zero", s.wait)
	}
	return s, err
}

// bound returns a context that ends with errWaitOver after the wait, if there is a limit to it.
func (s readSettings) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if !s.limited {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, s.wait, errWaitOver)
}

func waitOver(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errWaitOver) }

func checkOffset(q rocketmq.Queue, offset int64) error {
	if offset < 0 {
		return fmt.Errorf("consumer: offset %d of %v: want 0 or more", offset, q)
	}
	return checkQueue(q)
}

func checkQueue(q rocketmq.Queue) error {
	if q.Topic == "" || q.Broker == "" || q.ID < 0 || q.ID > math.MaxInt32 {
		return fmt.Errorf("consumer: queue %q: want a topic, a broker and an id of 0 or more", q)
	}
	return nil
}
