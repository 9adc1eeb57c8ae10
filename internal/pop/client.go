// Package pop speaks the pop requests for one group: a Source leases the
// messages of a topic, and the Client acknowledges, extends and returns them.
// It takes and returns plain names, without the client's namespace.
package pop

import (
	"context"
	"errors"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// retryPause follows a failure. It is short enough to follow a failover within a second.
const retryPause = 200 * time.Millisecond

// Config describes a group's use of pop.
type Config struct {
	Group     string
	Invisible time.Duration
	Ordered   bool
	// Go starts a goroutine under the group's profile labels.
	Go func(role string, work func())
}

// Client settles leases in the background. It has no goroutine while it has nothing to do.
type Client struct {
	config Config
	in     *instance.MQClientInstance
	group  string // wire name
	ctx    context.Context
	abort  context.CancelCauseFunc

	mu      sync.Mutex
	acks    map[master]*ackQueue
	running int
	idle    chan struct{} // closed when running drops to 0
}

// master names the broker that answers for a lease.
type master struct{ wireTopic, broker string }

func NewClient(in *instance.MQClientInstance, config Config) *Client {
	c := &Client{config: config, in: in, group: in.Namespace().Wrap(config.Group), acks: make(map[master]*ackQueue)}
	c.ctx, c.abort = context.WithCancelCause(context.Background())
	return c
}

// Go runs work that Close waits for. Its context ends when Close gives up.
func (c *Client) Go(work func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.goLocked(work)
}

func (c *Client) goLocked(work func(context.Context)) {
	if c.running++; c.running == 1 {
		c.idle = make(chan struct{})
	}
	c.config.Go("PopSettleService", func() {
		defer func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.running--; c.running == 0 {
				close(c.idle)
			}
		}()
		work(c.ctx)
	})
}

// Close lets the requests under way finish until ctx ends, and then fails them.
// It reports whether they all finished.
func (c *Client) Close(ctx context.Context) (flushed bool) {
	flushed = c.waitIdle(ctx)
	c.abort(rocketmq.ErrClosed)
	c.waitIdle(context.Background())
	return flushed
}

// Err is rocketmq.ErrClosed after Close, and nil before.
func (c *Client) Err() error { return context.Cause(c.ctx) }

func (c *Client) waitIdle(ctx context.Context) bool {
	c.mu.Lock()
	running, idle := c.running, c.idle
	c.mu.Unlock()
	if running == 0 {
		return true
	}
	select {
	case <-idle:
		return true
	case <-ctx.Done():
		return false
	}
}

// onMaster runs call on the master's address, and cuts it short if the route names another meanwhile.
func (c *Client) onMaster(ctx context.Context, m master, call func(ctx context.Context, addr string) error) error {
	addr, err := c.in.Master(ctx, m.wireTopic, m.broker)
	if err != nil {
		c.in.Suspect(m.wireTopic)
		return err
	}
	routed, stop := fetch.WhileRouted(ctx, c.in, m.wireTopic, func(route *instance.Route) bool {
		current, _ := route.Master(m.broker)
		return current == addr
	})
	defer stop()
	err = call(routed, addr)
	switch {
	case err == nil || ctx.Err() != nil:
	case routed.Err() != nil:
		return errors.Join(rocketmq.ErrQueueUnavailable, errors.New("the master "+addr+" has left the route"))
	case !refused(err):
		c.in.Suspect(m.wireTopic)
	}
	return err
}

// Persist repeats attempt until it succeeds, is refused for good, or the deadline or ctx ends.
func Persist(ctx context.Context, deadline time.Time, attempt func() error) error {
	for {
		err := attempt()
		if err == nil || refused(err) || time.Until(deadline) < retryPause {
			return err
		}
		if syncx.Sleep(ctx, retryPause) != nil {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}

// refused reports whether asking again soon, or asking a new master, cannot help.
func refused(err error) bool {
	var refusal *remoting.ResponseError
	if !errors.As(err, &refusal) {
		return errors.Is(err, rocketmq.ErrClosed) || errors.Is(err, rocketmq.ErrUnsupported)
	}
	switch refusal.Code {
	case protocol.SystemError, protocol.SystemBusy, protocol.ServiceNotAvailable, protocol.SlaveNotAvailable,
		protocol.GoAway, protocol.FlowControl, protocol.PollingFull, protocol.TopicNotExist:
		return false
	}
	return true
}
