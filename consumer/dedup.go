package consumer

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// EventNotRemembered means that a [DedupStore] did not take the key of a handled
// message. The message is acknowledged, but a duplicate of it would be handled too.
const EventNotRemembered rocketmq.EventKind = "not-remembered"

const (
	// dedupStoreTimeout bounds one call of a DedupStore.
	dedupStoreTimeout = 5 * time.Second
	// dedupPause is how long a worker rests after the store has failed.
	dedupPause = 500 * time.Millisecond
)

// DedupOption configures [Deduplicate].
type DedupOption interface{ applyDedup(*deduplicator) }

type dedupKey func(*rocketmq.Delivery) string

func (key dedupKey) applyDedup(d *deduplicator) { d.key = key }

// WithDedupKey sets what makes two messages of a topic the same, such as an
// order number. A message whose key is empty is always handled. The default
// is the message's ID together with a checksum of its content.
func WithDedupKey(key func(*rocketmq.Delivery) string) DedupOption { return dedupKey(key) }

// Deduplicate returns middleware that acknowledges, without calling the handler,
// a message that the group has already handled, or this member when broadcasting.
//
// A message counts as seen only once its handler has succeeded, so a failure or
// a crash never loses it. A copy that arrives while another is being handled
// waits for the outcome if both pass through this middleware; in two
// processes, both may run. While the store cannot be asked, messages wait
// without using up attempts, and the consumer's status gives the store's error.
func Deduplicate(store DedupStore, options ...DedupOption) Middleware {
	d := &deduplicator{store: store, key: idAndChecksum, running: make(map[string]chan struct{})}
	for _, o := range options {
		if o != nil {
			o.applyDedup(d)
		}
	}
	if store == nil || d.key == nil {
		return func(Handler) Handler { return nil } // Subscribe refuses this.
	}
	return func(next Handler) Handler {
		return func(ctx context.Context, delivery *rocketmq.Delivery) error { return d.handle(ctx, delivery, next) }
	}
}

// idAndChecksum does not trust the id alone: a 4.9 broker gives all the
// messages of a batch from a 5.x Java producer the same one.
func idAndChecksum(d *rocketmq.Delivery) string {
	if d.ID == "" {
		return ""
	}
	sum := crc32.NewIEEE()
	_, _ = sum.Write(d.Body) // A hash never fails.
	// A message that is sent again under its id, as by an outbox, has another trace context.
	properties := maps.Clone(d.Properties)
	delete(properties, "traceparent")
	delete(properties, "tracestate")
	_, _ = fmt.Fprintf(sum, "%q%q%q%q", d.Tag, d.Keys, d.ShardingKey, properties)
	return fmt.Sprintf("%s:%08x", d.ID, sum.Sum32())
}

type deduplicator struct {
	store DedupStore
	key   func(*rocketmq.Delivery) string

	mu      sync.Mutex
	running map[string]chan struct{} // closed when the key's current call ends
}

func (d *deduplicator) handle(ctx context.Context, delivery *rocketmq.Delivery, next Handler) error {
	key := d.key(delivery)
	if key == "" {
		return next(ctx, delivery)
	}
	c, group := coreOf(ctx), ""
	if c != nil {
		if group = convert.Instance(c.client).Namespace().Wrap(c.group.Name); c.settings.broadcast {
			group += "@" + c.client.ID() // Every member must handle the message, even if they share the store.
		}
	}
	key = group + ":" + delivery.Topic + ":" + key // Neither name can hold a colon.

	if err := d.enter(ctx, key); err != nil {
		return fmt.Errorf("wait for another copy of the message: %w", err)
	}
	seen, err := d.seen(ctx, c, key)
	if err != nil {
		d.leave(key)
		return postpone(ctx, c, fmt.Errorf("the deduplication store cannot be asked: %w", err))
	}
	defer d.leave(key)
	if seen {
		return nil
	}
	if err := next(ctx, delivery); err != nil {
		return err
	}

	// The work is done even if the queue was lost meanwhile, which is just when a duplicate follows.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dedupStoreTimeout)
	defer cancel()
	if err := syncx.GuardFallible(func() error { return d.store.Remember(ctx, key) }); err != nil && c != nil {
		// Failing the message now would cause the very repeat that this is to prevent.
		c.group.Events.Warn(status.About(delivery, EventNotRemembered, err, "the message was handled, but a duplicate would be handled too"))
	}
	return nil
}

// seen gives up well within the handler's timeout, which would count as an attempt.
func (d *deduplicator) seen(ctx context.Context, c *core, key string) (bool, error) {
	if c != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, min(dedupStoreTimeout, c.settings.handlerTimeout/2))
		defer cancel()
	}
	return syncx.Guarded(func() (bool, error) { return d.store.Seen(ctx, key) })
}

// postpone rests on the worker, so that the number of workers bounds the calls to a store that is down.
func postpone(ctx context.Context, c *core, cause error) error {
	if c != nil {
		_ = syncx.Sleep(ctx, min(dedupPause, c.settings.handlerTimeout/4))
	}
	return &retry.Verdict{Action: retry.Wait, Cause: cause}
}

func (d *deduplicator) enter(ctx context.Context, key string) error {
	for {
		d.mu.Lock()
		other, busy := d.running[key]
		if !busy {
			d.running[key] = make(chan struct{})
		}
		d.mu.Unlock()
		if !busy {
			return nil
		}
		awaitsAnotherCall(ctx)
		if err := syncx.Await(ctx, other); err != nil {
			return err
		}
	}
}

func (d *deduplicator) leave(key string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.running[key])
	delete(d.running, key)
}
