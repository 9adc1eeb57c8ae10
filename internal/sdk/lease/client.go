// Package lease is the source of messages that the broker hides from the rest of the group for a time.
// A [Source] pops one topic, and each [Lease] is then acknowledged, extended or returned in the background.
package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// requestGap is how far apart a busy target's requests are, however long each takes.
	requestGap    = time.Millisecond
	maxExtraDepth = 28
	maxRoundTrip  = time.Second
)

// Client holds a member's sources, and settles their leases. It implements [group.Source].
// It has no goroutine while it has nothing to do.
type Client struct {
	member    *group.Member
	invisible time.Duration
	ordered   bool
	// serverStarts is set if the server picks the group's start, at its first pop.
	serverStarts bool
	// withdraws is set if a parked pop can be taken back.
	withdraws bool
	ctx       context.Context
	abort     context.CancelCauseFunc
	// unacked counts the acks that failed unobserved while the member was stopping.
	unacked atomic.Int64
	// roundTrip follows the quickest recent acks, since a broker never parks those.
	roundTrip atomic.Duration
	ackedAt   atomic.Time // when the last request of acks left

	mu      sync.Mutex
	sources map[string]*Source // by topic
	acks    map[*target]*ackQueue
	running int
	idle    syncx.Broadcast // raised when running drops to 0
}

// NewClient makes itself the member's source.
func NewClient(member *group.Member, invisible time.Duration) *Client {
	c := &Client{member: member, invisible: invisible, ordered: member.Config.Ordered, sources: map[string]*Source{}, acks: map[*target]*ackQueue{}}
	c.ctx, c.abort = context.WithCancelCause(context.Background())
	c.serverStarts = member.Transport.Lacks(transport.ReadingByOffset) != nil
	c.withdraws = member.Transport.Lacks(transport.WithdrawnPops) == nil
	member.Source = c
	return c
}

// RoundTrip is how long a broker takes to answer, or 0 before the first ack.
func (c *Client) RoundTrip() time.Duration { return c.roundTrip.Load() }

// noteRoundTrip lowers the estimate at once, and raises it slowly.
func (c *Client) noteRoundTrip(took time.Duration) {
	known := cmp.Or(c.roundTrip.Load(), took)
	c.roundTrip.Store(min(took, known+(took-known)/8, maxRoundTrip))
}

// extraDepth is how many more pops, and acks, a target may have in flight to cover the round trip.
func (c *Client) extraDepth() int { return min(int(c.RoundTrip()/requestGap), maxExtraDepth) }

// Source returns nil for a topic that is not being popped.
func (c *Client) Source(topic string) *Source {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sources[topic]
}

func (c *Client) Sources() []*Source {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.sources))
}

// Assign has an inherited retry topic popped by the source of each topic that may have messages in it.
func (c *Client) Assign(sub *group.Subscription, queues []rocketmq.Queue) {
	for _, s := range c.Sources() {
		if origin := sub.Topic.Origin; s.Sub == sub || sub.Inherited && (origin == "" || origin == s.Sub.Topic.Name) {
			s.assign(sub, queues)
		}
	}
}

// ResetOffset has nothing to do, since the broker keeps a pop's position.
func (c *Client) ResetOffset(rocketmq.Queue, int64) {}

// spawn runs work that Close waits for. Its context ends when Close gives up.
func (c *Client) spawn(work func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spawnLocked(work)
}

func (c *Client) spawnLocked(work func(context.Context)) {
	c.running++
	go c.member.Owner.Do("PopSettleService", func() {
		work(c.ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.running--; c.running == 0 {
			c.idle.Raise()
		}
	})
}

// Close lets the requests under way finish until ctx ends, and then fails them. It says if messages will repeat for that.
func (c *Client) Close(ctx context.Context) error {
	late := c.awaitIdle(ctx)
	c.abort(rocketmq.ErrClosed)
	_ = c.awaitIdle(context.Background())
	if n := c.unacked.Load(); n > 0 {
		return fmt.Errorf("consumer: %d handled messages could not be acknowledged, and will be delivered again", n)
	}
	if late != nil {
		return errors.New("consumer: a broker did not answer in time, so some messages return only when their leases run out")
	}
	return nil
}

// Err is rocketmq.ErrClosed after Close, and nil before.
func (c *Client) Err() error { return context.Cause(c.ctx) }

func (c *Client) awaitIdle(ctx context.Context) error {
	c.mu.Lock()
	running, idle := c.running, c.idle.Next()
	c.mu.Unlock()
	if running == 0 {
		return nil
	}
	return syncx.Await(ctx, idle)
}

// persist repeats attempt until it succeeds, is refused for good, or the deadline or ctx ends.
func persist(ctx context.Context, deadline time.Time, attempt func() error) error {
	for {
		err := attempt()
		if err == nil || refused(err) || time.Until(deadline) < retry.Pause {
			return err
		}
		if syncx.Sleep(ctx, retry.Pause) != nil {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}

func refused(err error) bool { return err != nil && transport.FailureOf(err) == transport.Refused }
