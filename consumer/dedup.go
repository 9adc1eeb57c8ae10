package consumer

import (
	"context"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/instance"
)

// EventNotRemembered means that a [DedupStore] did not take the key of a handled
// message. The message is acknowledged, but a duplicate of it would be handled too.
const EventNotRemembered rocketmq.EventKind = "not-remembered"

// rememberTimeout bounds DedupStore.Remember, which outlives the handler's context.
const rememberTimeout = 5 * time.Second

// DedupOption configures [Deduplicate].
type DedupOption interface{ applyDedup(*deduplicator) }

type dedupKey func(*rocketmq.Delivery) string

func (key dedupKey) applyDedup(d *deduplicator) { d.key = key }

// WithDedupKey sets what makes two messages of a topic the same, such as an
// order number. A message whose key is empty is always handled. The default
// is the message's ID together with a checksum of its body.
func WithDedupKey(key func(*rocketmq.Delivery) string) DedupOption { return dedupKey(key) }

// Deduplicate returns middleware that acknowledges, without calling the handler,
// a message that the group has already handled, or this member when broadcasting.
//
// A message counts as seen only once its handler has succeeded, so a failure or
// a crash never loses it. A copy that arrives while another is being handled
// waits for the outcome if both pass through this middleware; in two
// processes, both may run. If the store cannot be asked, the message is retried.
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
	return fmt.Sprintf("%s:%08x", d.ID, crc32.ChecksumIEEE(d.Body))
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
		if group = c.wireGroup; c.broadcast {
			group += "@" + c.in.ClientID() // Every member must handle the message, even if they share the store.
		}
	}
	key = group + ":" + delivery.Topic + ":" + key // Neither name can hold a colon.

	if err := d.enter(ctx, key); err != nil {
		return fmt.Errorf("wait for another copy of the message: %w", err)
	}
	defer d.leave(key)
	if seen, err := d.store.Seen(ctx, key); err != nil {
		return fmt.Errorf("check for a duplicate: %w", err)
	} else if seen {
		return nil
	}
	if err := next(ctx, delivery); err != nil {
		return err
	}

	// The work is done even if the queue was lost meanwhile, which is just when a duplicate follows.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rememberTimeout)
	defer cancel()
	if err := instance.GuardFallible(func() error { return d.store.Remember(ctx, key) }); err != nil && c != nil {
		// Failing the message now would cause the very repeat that this is to prevent.
		c.emit(messageEvent(EventNotRemembered, delivery, err, "the message was handled, but a duplicate would be handled too"))
	}
	return nil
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
		if err := await(ctx, other); err != nil {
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
