package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/endpoint"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// Sender is what code that only sends needs of a [DefaultProducer].
type Sender interface {
	// Send is [DefaultProducer.Send].
	Send(ctx context.Context, message *rocketmq.Message, options ...SendOption) (Result, error)
}

// Result says where a message was stored. After a failure only ID is set, if
// the message got that far.
type Result struct {
	// ID is the message's id, which consumers see as [rocketmq.Delivery.ID].
	ID string
	// OffsetID is the broker's id for the stored copy. It is empty over gRPC.
	OffsetID string
	// Queue is the queue that has the message, or will once its delay is over.
	// A proxy does not say which it chose, so over gRPC the id is -1.
	Queue rocketmq.Queue
	// Offset is the position in Queue. For a delayed or transactional message
	// it is a position in the broker's own waiting queue instead.
	Offset int64
	// RecallHandle is for [DefaultProducer.Recall]. Only a message with Delay
	// or DeliverAt has one.
	RecallHandle string
}

// DefaultProducer sends messages to any topic. It is safe for concurrent use.
type DefaultProducer struct {
	settings
	client     *rocketmq.Client
	sender     transport.Sender
	hooks      *rocketmq.Hooks
	unregister func() // from the client's Close

	singles   sync.Pool // of *outgoing
	batches   sync.Pool // of *outgoing too, with far larger buffers
	topics    sync.Map  // name → *topic
	sweeping  sync.Once // starts sweepTopics
	queues    sendQueues
	penalties sync.Map // master → the time.Time until which it is avoided
	async     asyncBuffer

	ctx     context.Context // of the sends that no caller waits for; ends with Close
	abort   context.CancelCauseFunc
	busy    atomic.Int64 // calls and background sends under way
	closing atomic.Bool
	idle    syncx.Signal // raised when busy falls to 0 while closing
	closed  chan struct{}
}

// New returns a producer on the client. It does no I/O and needs no start.
// Closing the client closes it too.
func New(client *rocketmq.Client, options ...Option) (*DefaultProducer, error) {
	p := new(DefaultProducer)
	if err := p.open(client, options, transport.SenderConfig{}); err != nil {
		return nil, err
	}
	return p, nil
}

// open adds what the options say to config.
func (p *DefaultProducer) open(client *rocketmq.Client, options []Option, config transport.SenderConfig) (err error) {
	if client == nil {
		return errors.New("rocketmq: a producer needs a Client")
	}
	if p.settings, err = newSettings(options); err != nil {
		return err
	}
	remote := endpoint.Transport(client)
	if err := p.fitTo(remote); err != nil {
		return err
	}
	p.client, p.hooks = client, convert.Hooks(client)
	p.singles.New = func() any { return new(outgoing) }
	p.batches.New = p.singles.New
	p.queues.send, p.queues.queues = p.sendQueued, make(map[topicKey]sendQueue)
	p.async.init(p.asyncCount, p.asyncBytes)
	p.idle, p.closed = syncx.NewSignal(), make(chan struct{})
	p.ctx, p.abort = context.WithCancelCause(context.Background())

	config.Group, config.Idempotent, config.ClientGoKeys = p.group, p.idempotent, p.keyHash == ClientGoHash
	if p.sender, err = remote.NewSender(config); err != nil {
		return err
	}
	if p.unregister, err = convert.Instance(client).OnClose(instance.StageProducers, p.closeWithClient); err != nil {
		p.sender.Leave(p.ctx)
	}
	return err
}

// Send sends a message and waits until a broker has stored it. See the package
// documentation for what an error says about the message.
func (p *DefaultProducer) Send(ctx context.Context, message *rocketmq.Message, options ...SendOption) (Result, error) {
	return p.send(ctx, message, options, transport.SendPurpose{})
}

// SendOneway queues a message for the socket and returns. No answer comes, so
// a nil error does not mean that it was stored, and no order is promised.
func (p *DefaultProducer) SendOneway(ctx context.Context, message *rocketmq.Message, options ...SendOption) error {
	_, err := p.send(ctx, message, options, transport.SendPurpose{Kind: transport.SendOneway})
	return err
}

func (p *DefaultProducer) send(ctx context.Context, message *rocketmq.Message, options []SendOption, why transport.SendPurpose) (Result, error) {
	if !p.enter() {
		return Result{}, rocketmq.ErrClosed
	}
	defer p.leave()
	s := p.newOutgoing(options, why)
	defer p.recycle(s)
	if err := p.prepare(ctx, s, message); err != nil {
		return Result{}, err
	}
	deadline := p.deadline(ctx, s.BornAt)
	if why.Kind == transport.SendRequest {
		if err := p.announce(ctx, s.topic, deadline); err != nil {
			return p.finish(s, err)
		}
	}
	if err := p.queues.acquire(ctx, s.topicKey(), deadline); err != nil {
		return p.finish(s, err)
	}
	err := p.dispatch(ctx, s, deadline)
	p.queues.release(s.topicKey())
	return p.finish(s, err)
}

// dispatch sends a message, in a batch with others if it can. The caller holds its sharding key, if it has one.
func (p *DefaultProducer) dispatch(ctx context.Context, s *outgoing, deadline time.Time) error {
	for p.isJoinable(s) {
		// Each refusal halves the size of batches, so at worst the message ends up going alone.
		err := p.deliverJoined(ctx, s, deadline)
		if !errors.Is(err, errBatchRefused) {
			return err
		}
		if time.Until(deadline) <= 0 {
			break
		}
	}
	return p.deliver(ctx, s, deadline)
}

func (p *DefaultProducer) deadline(ctx context.Context, start time.Time) time.Time {
	deadline := start.Add(p.timeout)
	if sooner, ok := ctx.Deadline(); ok && sooner.Before(deadline) {
		return sooner
	}
	return deadline
}

// Queues returns the queues of a topic that sharding keys and selectors choose from.
// It includes those of a broker that takes no sends for now.
func (p *DefaultProducer) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	if p.noChoice != nil {
		return nil, p.noChoice
	}
	t, err := p.topic(topic)
	if err != nil {
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	plan, err := p.plan(ctx, t, p.deadline(ctx, time.Now()))
	if err != nil {
		return nil, err
	}
	if err := plan.route.PinnedErr; err != nil {
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	return slices.Clone(plan.keyQueues), nil
}

// Recall cancels a message with a Delay or DeliverAt that is not due yet,
// given its [Result.RecallHandle]. Any producer of the cluster can do that.
// Apache's brokers need release 5.3.2 and recallMessageEnable=true.
func (p *DefaultProducer) Recall(ctx context.Context, handle string) error {
	if !p.enter() {
		return rocketmq.ErrClosed
	}
	defer p.leave()
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	if err := p.sender.Recall(ctx, handle); err != nil {
		return fmt.Errorf("rocketmq: recall: %w", err)
	}
	return nil
}

func (p *DefaultProducer) enter() bool {
	p.busy.Inc()
	if p.closing.Load() {
		p.leave()
		return false
	}
	return true
}

func (p *DefaultProducer) leave() {
	if p.busy.Dec() == 0 && p.closing.Load() {
		p.idle.Raise()
	}
}

// abortGrace is how long Close waits for the callbacks of the sends that it cut short.
const abortGrace = time.Second

// Close refuses new sends, waits for those under way and their callbacks, and
// leaves the group. If ctx ends first, the asynchronous sends that are left
// fail, and their callbacks are told. Closing again does nothing.
func (p *DefaultProducer) Close(ctx context.Context) error {
	defer p.unregister()
	return p.closeWithClient(ctx)
}

func (p *DefaultProducer) closeWithClient(ctx context.Context) error {
	if p.closing.Swap(true) {
		_ = syncx.Await(ctx, p.closed)
		return nil
	}
	defer close(p.closed)
	err := p.awaitIdle(ctx)
	p.abort(rocketmq.ErrClosed)
	if err != nil {
		grace, cancel := context.WithTimeout(context.Background(), abortGrace)
		defer cancel()
		_ = p.awaitIdle(grace)
		err = fmt.Errorf("rocketmq: the producer closed with sends under way: %w", err)
	} else {
		err = p.sender.Flush(ctx)
	}
	p.sender.Leave(ctx)
	return err
}

func (p *DefaultProducer) awaitIdle(ctx context.Context) error {
	for p.busy.Load() > 0 {
		select {
		case <-p.idle:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// guard runs a callback of the application's, and reports its panic.
func (p *DefaultProducer) guard(what, topic string, call func()) error {
	err := syncx.Guard(call)
	if err != nil {
		convert.Emit(p.client, rocketmq.Event{Kind: rocketmq.EventCallbackPanicked, Group: p.group, Topic: topic, Err: err, Detail: what + " panicked"})
	}
	return err
}
