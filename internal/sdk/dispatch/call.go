package dispatch

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
)

// Handler is the application's code for one topic. It has either Single or Batch.
type Handler struct {
	Topic  string
	Single func(context.Context, *rocketmq.Delivery) error
	Batch  func(context.Context, []*rocketmq.Delivery) error
	Size   int           // the most messages per call
	Wait   time.Duration // for Size messages, from all of its streams; or 0
	Meters *status.Meters

	collector       *collector // set by the first stream, if it waits
	paused, removed atomic.Bool
	retriesRunning  atomic.Int64 // calls on messages that came through a retry topic
}

var (
	errExited  = errors.New("consumer: the handler called runtime.Goexit")
	errOverdue = fmt.Errorf("%w and is still running", workpool.ErrTimeout)
)

// call is one call of a handler. With one message, it is the only allocation.
type call struct {
	work       workpool.Call   // the handler's context
	parent     context.Context // of work
	dispatcher *Dispatcher
	handler    *Handler
	messages   []message
	deliveries []*rocketmq.Delivery
	outcome    chan<- transport.Handled // set by CallOnce, instead of settling the messages

	oneMessage  [1]message
	oneDelivery [1]*rocketmq.Delivery
}

func callOn(w *workpool.Worker) *call {
	if work := w.Call(); work != nil {
		return work.Subject().(*call)
	}
	return nil
}

// run returns when the handler has. The outcome is settled exactly once, and unless the order forbids it, at the timeout.
func (c *call) run(w *workpool.Worker) {
	config := &c.dispatcher.config
	c.deliveries = c.oneDelivery[:0]
	for _, m := range c.messages {
		c.deliveries = append(c.deliveries, m.delivery)
	}
	c.work.Begin(c.parent, w, c, config.Order != Unordered)
	err, stack := errExited, ""
	defer func() {
		if took, abandoned := c.work.End(); !abandoned {
			c.conclude(took, err, stack)
		}
	}()
	if config.Hooks.BeforeHandle == nil {
		stack, err = c.handle(&c.work)
		return
	}
	info := &rocketmq.HandleInfo{Group: config.Owner.Group, Deliveries: c.deliveries}
	observed := config.Hooks.BeforeHandle(&c.work, info)
	stack, err = c.handle(observed)
	took := c.work.Elapsed()
	timedOut := c.work.Abandoned() || err != nil && took >= config.HandlerTimeout
	config.Hooks.AfterHandle(observed, info, rocketmq.HandleOutcome{Elapsed: took, Err: err, TimedOut: timedOut})
}

// handle returns the handler's stack if it panicked.
func (c *call) handle(ctx context.Context) (stack string, err error) {
	defer func() {
		if value := recover(); value != nil {
			stack = string(debug.Stack())
			err = c.dispatcher.config.Panicked(value, stack)
		}
	}()
	if c.handler.Single != nil {
		err = c.handler.Single(ctx, c.deliveries[0])
	} else {
		err = c.handler.Batch(ctx, slices.Clone(c.deliveries))
	}
	if err != nil {
		// A nil pointer passed off as an error may panic when it is read. Here that counts as the handler's panic.
		_, _ = err.Error(), errors.Is(err, errExited)
	}
	return "", err
}

// Overdue implements [workpool.Subject].
func (c *call) Overdue() { c.conclude(c.work.Elapsed(), errOverdue, "") }

// Outcomes is a batch handler's error that has one outcome for each message.
type Outcomes interface {
	error
	At(i int) error
}

// outcomes returns nil if the handler's result applies to all of its messages.
func (c *call) outcomes(result error) Outcomes {
	if each, is := result.(Outcomes); is && c.handler.Batch != nil { //nolint:errorlint // One that is wrapped is about the whole call.
		return each
	}
	return nil
}

func (c *call) conclude(took time.Duration, err error, stack string) {
	var failed []*rocketmq.Delivery
	for i := 0; err != nil && i < len(c.deliveries); i++ {
		if each := c.outcomes(err); each == nil || each.At(i) != nil {
			failed = append(failed, c.deliveries[i])
		}
	}
	c.handler.Meters.AddCall(c.work.Started().Add(took), took, len(c.messages)-len(failed), len(failed))
	if len(failed) > 0 {
		config, d := &c.dispatcher.config, failed[0]
		e := status.About(d, status.EventHandlerFailed, err, fmt.Sprintf("attempt %d failed after %v", d.Attempt, took.Round(time.Microsecond)))
		e.Topic, e.Worker, e.Count = c.handler.Topic, c.work.Worker().Name(), int64(len(failed))
		if stack != "" {
			e.Kind, e.Detail = status.EventHandlerPanicked, e.Detail+"\n"+stack
		} else if took >= config.HandlerTimeout {
			e.Kind = status.EventHandlerTimedOut
		}
		config.Events.Warn(e)
	}
	if c.outcome != nil {
		c.outcome <- transport.Handled{Err: err, Panicked: stack != "", Took: took}
		return
	}
	c.settle(err)
}

// CallOnce runs h on a message that no source is waiting for. Nothing is retried.
func (d *Dispatcher) CallOnce(ctx context.Context, h *Handler, delivery *rocketmq.Delivery) (transport.Handled, error) {
	d.mu.Lock()
	parent := d.calls
	d.mu.Unlock()
	if parent == nil {
		return transport.Handled{}, errors.New("the consumer is not running")
	}
	calls, cancel := context.WithCancel(parent)
	defer cancel()
	outcome := make(chan transport.Handled, 1)
	c := &call{dispatcher: d, parent: calls, handler: h, messages: []message{{delivery: delivery}}, outcome: outcome}
	d.pool.Go(func(w *workpool.Worker) {
		if calls.Err() == nil {
			c.run(w)
		}
	})
	select {
	case handled := <-outcome:
		return handled, nil
	case <-d.pool.Closing():
		return transport.Handled{}, rocketmq.ErrClosed
	case <-ctx.Done():
		return transport.Handled{}, ctx.Err()
	}
}
