// Package contract_test runs every rule for consumers against every kind of consumer, on whichever broker testbed gives it.
package contract_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// engine is a way to consume.
type engine int

const (
	push engine = iota
	poller
	popHandler
	popReceive
)

type kind struct {
	name                      string
	engine                    engine
	ordered, byKey, broadcast bool
	grpc                      bool
}

func kinds() []kind {
	return []kind{
		{name: "push", engine: push},
		{name: "ordered-push", engine: push, ordered: true},
		{name: "push-by-key", engine: push, ordered: true, byKey: true},
		{name: "broadcast-push", engine: push, broadcast: true},
		{name: "poller", engine: poller},
		{name: "broadcast-poller", engine: poller, broadcast: true},
		{name: "pop", engine: popHandler},
		{name: "ordered-pop", engine: popHandler, ordered: true},
		{name: "pop-by-key", engine: popHandler, ordered: true, byKey: true},
		{name: "pop-receive", engine: popReceive},
	}
}

// grpcKinds are fewer, since push and pop are one engine there.
func grpcKinds() []kind {
	return []kind{
		{name: "grpc-push", engine: push, grpc: true},
		{name: "grpc-push-by-key", engine: push, ordered: true, byKey: true, grpc: true},
		{name: "grpc-ordered-pop", engine: popHandler, ordered: true, grpc: true},
		{name: "grpc-pop-receive", engine: popReceive, grpc: true},
	}
}

func (k kind) pops() bool        { return k.engine == popHandler || k.engine == popReceive || k.grpc }
func (k kind) hasHandlers() bool { return k.engine == push || k.engine == popHandler }

// setup says how a member differs from the defaults.
type setup struct {
	start consumer.Start
	// handle gets each message. The default notes it as done.
	handle consumer.Handler
	// handleBatch, unless nil, takes its place for the kinds that have handlers.
	handleBatch consumer.BatchHandler
	// handlerOptions apply to the kinds that have handlers.
	handlerOptions []consumer.HandlerOption
	// onAssigned is the assignment hook, or the poller's assign hook.
	onAssigned func(context.Context, *member)
	onEvent    func(*member, rocketmq.Event)
	// These have their defaults if 0.
	stallThreshold, drainTimeout time.Duration
	// store replaces the brokers' offsets, for the kinds that can.
	store consumer.OffsetStore
}

// member is a consumer of any kind, on a client of its own.
type member struct {
	common
	client      *rocketmq.Client
	unsubscribe func(ctx context.Context, topic string) error
	loop        func(context.Context) error
}

type common interface {
	WaitReady(context.Context) error
	Status() consumer.Status
	Healthy() error
	Close(context.Context) error
}

const (
	// retryDelay is as short as a delay level of the test bed.
	retryDelay = time.Second
	// invisibleTime lets a test outwait a lease.
	invisibleTime = 4 * time.Second
	// grpcInvisibleTime is over twice the 5 s for which Apache's proxy parks a pop.
	grpcInvisibleTime = 12 * time.Second
)

// newMember does not start it.
func (s *scene) newMember(k kind, u setup) *member {
	s.T.Helper()
	m, lease := new(member), invisibleTime
	shared := []consumer.MemberOption{consumer.WithRebalanceInterval(200 * time.Millisecond)}
	if k.grpc { // Every topic here is young, so the server starts a new group at its first message.
		m.client, lease = s.NewGRPCClient(), grpcInvisibleTime
	} else {
		m.client, shared = s.NewClient(), append(shared, consumer.WithStart(u.start))
	}
	if u.handle == nil {
		u.handle = s.finish
	}
	if u.store == nil && k.broadcast {
		u.store = s.file
	}
	if u.stallThreshold > 0 {
		shared = append(shared, consumer.WithStallThreshold(u.stallThreshold))
	}
	if u.drainTimeout > 0 {
		shared = append(shared, consumer.WithDrainTimeout(u.drainTimeout))
	}
	if u.onEvent != nil {
		shared = append(shared, consumer.WithEventHandler(func(e rocketmq.Event) { u.onEvent(m, e) }))
	}
	handlers := append([]consumer.HandlerOption{consumer.WithRetryDelay(func(int) time.Duration { return retryDelay })}, u.handlerOptions...)
	if k.byKey {
		handlers = append(handlers, consumer.WithOrderedByKey())
	} else if k.ordered {
		handlers = append(handlers, consumer.WithOrdered())
	}
	if u.onAssigned != nil {
		handlers = append(handlers, consumer.WithAssignmentHook(func(consumer.Assignment) { u.onAssigned(context.Background(), m) }))
	}
	var queues []consumer.QueueOption
	if k.broadcast {
		queues = append(queues, consumer.WithBroadcast())
	}
	if u.store != nil {
		queues = append(queues, consumer.WithOffsetStore(u.store))
	}
	switch k.engine {
	case push:
		options := join(join(join([]consumer.PushOption{}, shared), handlers), queues)
		s.asPush(m, u, options)
	case poller:
		s.asPoller(m, u, join(join([]consumer.PollerOption{}, shared), queues))
	default:
		options := join(join([]consumer.PopOption{consumer.WithInvisibleTime(lease)}, shared), handlers)
		s.asPop(m, k, u, options)
	}
	return m
}

// join appends options that fit several kinds of consumer to those of one kind.
func join[One, Several any](options []One, more []Several) []One {
	for _, o := range more {
		options = append(options, any(o).(One))
	}
	return options
}

func (s *scene) asPush(m *member, u setup, options []consumer.PushOption) {
	c, err := consumer.NewPush(m.client, s.Group, options...)
	require.NoError(s.T, err)
	m.common, m.unsubscribe, m.loop = c, c.Unsubscribe, c.Run
	for _, topic := range s.topics() {
		s.subscribe(c, topic, u)
	}
}

type subscriber interface {
	consumer.Subscriber
	SubscribeBatch(string, rocketmq.Filter, consumer.BatchHandler) error
}

func (s *scene) subscribe(c subscriber, topic string, u setup) {
	if u.handleBatch != nil {
		require.NoError(s.T, c.SubscribeBatch(topic, rocketmq.All(), u.handleBatch))
	} else {
		require.NoError(s.T, c.Subscribe(topic, rocketmq.All(), u.handle))
	}
}

func (s *scene) asPoller(m *member, u setup, options []consumer.PollerOption) {
	if u.onAssigned != nil {
		options = append(options, consumer.WithOnAssign(func(ctx context.Context, _ []rocketmq.Queue) { u.onAssigned(ctx, m) }))
	}
	c, err := consumer.NewPoller(m.client, s.Group, options...)
	require.NoError(s.T, err)
	m.common, m.unsubscribe = c, func(_ context.Context, topic string) error { return c.Unsubscribe(topic) }
	for _, topic := range s.topics() {
		require.NoError(s.T, c.Subscribe(topic, rocketmq.All()))
	}
	m.loop = func(ctx context.Context) error {
		for d, err := range c.Messages(ctx) {
			if err != nil || u.handle(ctx, d) != nil {
				return err
			}
		}
		return nil
	}
}

func (s *scene) asPop(m *member, k kind, u setup, options []consumer.PopOption) {
	c, err := consumer.NewPop(m.client, s.Group, options...)
	require.NoError(s.T, err)
	m.common, m.unsubscribe, m.loop = c, c.Unsubscribe, c.Run
	topics := s.topics()
	for _, topic := range topics {
		if k.engine == popHandler {
			s.subscribe(c, topic, u)
		} else { // A call whose context has ended joins the group, and takes nothing.
			ended, cancel := context.WithCancel(context.Background())
			cancel()
			_, err := c.Receive(ended, topic, rocketmq.All(), 1)
			require.ErrorIs(s.T, err, context.Canceled)
		}
	}
	if k.engine == popReceive {
		m.loop = func(ctx context.Context) error {
			var loops sync.WaitGroup
			for _, topic := range topics {
				loops.Go(func() { receive(ctx, c, topic, u.handle) })
			}
			loops.Wait()
			return nil
		}
	}
}

func receive(ctx context.Context, c *consumer.PopConsumer, topic string, handle consumer.Handler) {
	for {
		deliveries, err := c.Receive(ctx, topic, rocketmq.All(), 1)
		if ctx.Err() != nil || errors.Is(err, rocketmq.ErrClosed) {
			return
		}
		for _, d := range deliveries {
			// A message that could not be settled returns, which the rules notice.
			if handle(ctx, d) == nil {
				_ = c.Ack(context.WithoutCancel(ctx), d)
			} else {
				_ = c.Nack(ctx, d, retryDelay)
			}
		}
	}
}
