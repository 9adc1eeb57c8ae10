package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/endpoint"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
)

// core is what every kind of consumer has.
type core struct {
	settings settings
	client   *rocketmq.Client
	hooks    *rocketmq.Hooks
	group    *group.Group
}

// newCore applies the options of one kind of consumer. Its lifetime is yet to begin.
func newCore[O any](client *rocketmq.Client, name string, options []O, apply func(O, *settings)) (*core, error) {
	c := &core{settings: defaultSettings(), client: client}
	for _, o := range options {
		if any(o) == nil {
			return nil, errors.New("consumer: an option is nil")
		}
		apply(o, &c.settings)
	}
	if client == nil {
		return nil, errors.New("consumer: the client is nil")
	}
	remote, err := transportOf(client).Group(name)
	if err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	if err := c.settings.validate(); err != nil {
		return nil, err
	}
	if err := remote.Lacks(transport.ReadingByOffset); err != nil && len(c.settings.offsetOptions) > 0 {
		return nil, fmt.Errorf("consumer: %s: %w", strings.Join(c.settings.offsetOptions, ", "), err)
	}
	owner := workpool.Owner{Client: client.ID(), Group: name}
	c.hooks = convert.Hooks(client)
	c.group = &group.Group{
		Name: name, Instance: convert.Instance(client), Transport: remote, Owner: owner, Life: group.NewLifetime(name),
		Events:  &status.Reporter{Client: client, Group: name, OnEvent: c.settings.onEvent},
		Retries: retry.Policy{Delay: c.retryDelay, Limit: c.retryLimit},
	}
	c.group.Offsets, c.group.Home = c.offsets()
	return c, nil
}

func transportOf(client *rocketmq.Client) transport.Transport { return endpoint.Transport(client) }

// needsOffsets refuses a kind of consumer that the transport cannot serve.
func (c *core) needsOffsets(constructor string) error {
	if err := c.group.Transport.Lacks(transport.ReadingByOffset); err != nil {
		return fmt.Errorf("consumer: %s: %w", constructor, err)
	}
	return nil
}

// begin has the client close the consumer, if the application does not.
func (c *core) begin(shutDown func(context.Context) error) error {
	return c.group.Life.Begin(c.group.Instance, shutDown)
}

func (c *core) offsets() (transport.Offsets, group.Home) {
	store, name := c.settings.offsetStore, c.group.Name
	if onBrokers, is := store.(*BrokerOffsetStore); is {
		if offsets, err := onBrokers.offsets(name); err == nil { // Otherwise each use of the store says why not.
			return offsets, group.OnBrokers
		}
	}
	switch {
	case store == nil && c.settings.broadcast:
		return groupStore{NewMemoryOffsetStore(), name}, group.InOwnStore
	case store == nil:
		return c.group.Transport.Queues(), group.OnBrokers
	case c.settings.broadcast:
		return groupStore{store, name}, group.InOwnStore
	}
	return groupStore{store, name}, group.InSharedStore
}

func (c *core) retryDelay(attempt int) time.Duration {
	delay := retry.DefaultDelay
	if choose := c.settings.retryDelay; choose != nil {
		c.group.Events.Guard("the function of WithRetryDelay", func() { delay = max(choose(attempt), 0) })
	}
	return delay
}

func (c *core) retryLimit(ctx context.Context, d *rocketmq.Delivery) int {
	switch {
	case c.settings.maxRetries != retriesNotSet:
		return c.settings.maxRetries
	case c.settings.ordered():
		return math.MaxInt32
	}
	return c.group.Transport.RetryLimit(ctx, d)
}

// orderKey is "" unless the order is by key, and after a panic.
func (c *core) orderKey(d *rocketmq.Delivery) (key string) {
	if c.settings.order == dispatch.ByKey {
		c.group.Events.Guard("the function of WithOrderKey", func() { key = c.settings.orderKey(d) })
	}
	return key
}

// newMember gives every kind but the poller a dispatcher.
func (c *core) newMember(kind transport.MemberKind) *group.Member {
	s := &c.settings
	config := group.MemberConfig{
		Kind: kind, Broadcast: s.broadcast, Ordered: s.ordered(), Start: s.start.plain(), Retries: s.serverRetries(), OnJoin: c.hooks.OnJoin,
		RebalanceInterval: s.rebalanceInterval, DrainTimeout: s.drainTimeout, StallThreshold: s.stallThreshold, Settings: s.reported(kind),
		Allocate:    func(a group.Allocation) ([]rocketmq.Queue, error) { return share(s.allocator, Allocation(a)) },
		Conflicting: func(conflict group.Conflict) error { return (*Conflict)(&conflict) },
	}
	if s.onAssignment != nil {
		config.OnAssignment = func(topic string, queues []rocketmq.Queue) { s.onAssignment(Assignment{Topic: topic, Queues: queues}) }
	}
	if kind != transport.Polled {
		config.Dispatcher = dispatch.New(dispatch.Config{
			Owner: c.group.Owner, MinWorkers: s.minWorkers, MaxWorkers: s.maxWorkers, Order: s.order, Key: c.orderKey,
			HandlerTimeout: s.handlerTimeout, Noticeable: s.noticeable(), RateLimit: s.rateLimit,
			Retries: c.group.Retries, Hooks: c.hooks, Events: c.group.Events,
			Panicked: func(value any, stack string) error { return &PanicError{Value: value, Stack: stack} },
		})
	}
	return group.NewMember(c.group, config)
}

type coreKey struct{}

// handlerContext lets middleware find the consumer, with coreOf.
func (c *core) handlerContext(run context.Context) context.Context {
	return context.WithValue(run, coreKey{}, c)
}

// coreOf returns nil outside a handler.
func coreOf(ctx context.Context) *core {
	c, _ := ctx.Value(coreKey{}).(*core)
	return c
}

func (c *core) readableQueues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	queues, err := c.group.Transport.Readable(ctx, topic)
	if err != nil {
		return nil, fmt.Errorf("list the queues of %s: %w", topic, err)
	}
	return queues, nil
}

func (c *core) offsetOf(ctx context.Context, q rocketmq.Queue, where Start) (int64, error) {
	offset, err := c.group.Transport.Queues().OffsetOf(ctx, q, where.plain())
	if err != nil {
		return 0, fmt.Errorf("find offset %q of %v: %w", where, q, err)
	}
	return offset, nil
}
