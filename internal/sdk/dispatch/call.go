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
	Size   int // the most messages per call
	Meters *status.Meters

	paused, removed atomic.Bool
	retriesRunning  atomic.Int64 // calls on messages that came through a retry topic
}

var (
	errExited  = errors.New("consumer: the handler called runtime.Goexit")
	errOverdue = fmt.Errorf("%w and is still running", workpool.ErrTimeout)
)

// call is one call of a handler. With one message, it is the only allocation.
type call struct {
	work       workpool.Call // the handler's context
	stream     *Stream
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
	config := &c.stream.dispatcher.config
	c.deliveries = c.oneDelivery[:0]
	for _, m := range c.messages {
		c.deliveries = append(c.deliveries, m.delivery)
	}
	c.work.Begin(c.stream.calls, w, c, config.Order.waitsForOverdueCalls())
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
			err = c.stream.dispatcher.config.Panicked(value, stack)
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

func (c *call) conclude(took time.Duration, err error, stack string) {
	c.handler.Meters.AddCall(c.work.Started().Add(took), len(c.messages), took, err)
	if err != nil {
		config, d := &c.stream.dispatcher.config, c.deliveries[0]
		e := status.About(d, status.EventHandlerFailed, err, fmt.Sprintf("attempt %d failed after %v", d.Attempt, took.Round(time.Microsecond)))
		e.Topic, e.Worker, e.Count = c.handler.Topic, c.work.Worker().Name(), int64(len(c.messages))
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
	c.stream.settle(c.messages, err)
}

func (c *call) status() status.Worker {
	d := c.deliveries[0]
	return status.Worker{
		Name: c.work.Worker().Name(), Messages: len(c.deliveries), MessageID: d.ID,
		Queue: d.Queue, Offset: d.Offset, Attempt: d.Attempt, Elapsed: c.work.Elapsed(),
	}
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
	c := &call{stream: &Stream{dispatcher: d, calls: calls}, handler: h, messages: []message{{delivery: delivery}}, outcome: outcome}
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
