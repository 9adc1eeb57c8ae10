package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
)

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

// read is what Poll and Receive share: their limit on waiting, their hook, and an error that says what held them up.
func (c *core) read(ctx context.Context, m *group.Member, limit int, options []ReadOption, take func(context.Context) ([]*rocketmq.Delivery, error)) ([]*rocketmq.Delivery, error) {
	read, err := newRead(limit, options)
	if err != nil {
		return nil, err
	}
	watch := c.beginReceive(ctx)
	ctx, cancel := read.bound(ctx)
	defer cancel()
	deliveries, err := take(ctx)
	switch {
	case err == nil:
		watch.end(deliveries)
		return deliveries, nil
	case !errors.Is(err, ctx.Err()):
		return nil, err
	case waitOver(ctx):
		return nil, nil
	}
	return nil, m.Explain(err)
}

// receiveWatch times a call that returns messages, for the AfterReceive hook. It is zero if there is no hook.
type receiveWatch struct {
	core  *core
	ctx   context.Context
	began time.Time
}

func (c *core) beginReceive(ctx context.Context) receiveWatch {
	if c.hooks.AfterReceive == nil {
		return receiveWatch{}
	}
	return receiveWatch{c, ctx, time.Now()}
}

// end survives the hook's panic, because the messages have been taken and must reach the caller.
func (w receiveWatch) end(deliveries []*rocketmq.Delivery) {
	if c := w.core; c != nil && len(deliveries) > 0 {
		info := &rocketmq.ReceiveInfo{Group: c.group.Name, Deliveries: slices.Clone(deliveries), Elapsed: time.Since(w.began)}
		c.group.Events.Guard("an AfterReceive hook", func() { c.hooks.AfterReceive(w.ctx, info) })
	}
}
