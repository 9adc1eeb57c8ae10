package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// A push consumer never extends a lease, so the gateway does.
const (
	renewedTerm = time.Minute
	renewAfter  = 40 * time.Second
	// renewPause follows a renewal that failed.
	renewPause = 2 * time.Second
	// maxRenewal is how long a handler may take.
	maxRenewal = 3 * time.Hour
)

// leaseKey holds the handle that the client was given, which it goes on using.
type leaseKey struct{ group, topic, handle string }

// lease is a message that stays hidden until its push consumer settles it.
type lease struct {
	client *client
	key    leaseKey
	since  time.Time

	mu      sync.Mutex
	latest  direct.Handle
	timer   *time.Timer
	settled bool // The client has asked to end it, and may ask again.
}

// hasRoomToRenew is a check before a pop. Pops that are under way can pass the client's limit by what they bring.
func (c *client) hasRoomToRenew() bool {
	if !c.gateway.renewed.TryAcquire(transport.MaxPop) {
		return false
	}
	c.gateway.renewed.Release(transport.MaxPop)
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.leases) < maxRenewedPerClient
}

// keepRenewing leaves a lease to run out if the gateway has no room for it.
func (c *client) keepRenewing(key leaseKey, handle direct.Handle) {
	l := &lease{client: c, key: key, since: time.Now(), latest: handle}
	l.mu.Lock()
	defer l.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil && c.leases[key] == nil && c.gateway.renewed.TryAcquire(1) {
		c.leases[key], l.timer = l, time.AfterFunc(renewAfter, c.gateway.config.OnPanic.Wrap(l.renew))
	}
}

func (l *lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.client
	if c.ctx.Err() != nil {
		return // returnLeases has it.
	}
	if l.settled {
		l.forget()
		return
	}
	err := errors.New("the client has held it for " + maxRenewal.String())
	if time.Since(l.since) < maxRenewal {
		if err = l.latest.Change(c.ctx, renewedTerm, false); err == nil {
			l.timer.Reset(renewAfter)
			return
		}
		if !errors.Is(err, transport.ErrLeaseEnded) && !c.gateway.expired(&l.latest) {
			l.timer.Reset(renewPause)
			return
		}
	}
	c.log.WithError(err).WithField("group", l.key.group).WithField("topic", l.key.topic).Warn("a push consumer's message is no longer kept hidden, and will be delivered again")
	l.forget()
}

// forget needs l.mu.
func (l *lease) forget() {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leases[l.key] == l {
		delete(c.leases, l.key)
		c.gateway.renewed.Release(1)
	}
	l.timer.Stop()
}

func (c *client) lease(key leaseKey) *lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leases[key]
}

// latestHandle ends a lease's renewal, and returns the handle that has replaced the client's, or nil.
func (c *client) latestHandle(key leaseKey) *direct.Handle {
	l := c.lease(key)
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settled = true
	l.timer.Reset(renewedTerm)
	latest := l.latest
	return &latest
}

func (c *client) stopRenewing(key leaseKey) {
	if l := c.lease(key); l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.settled = true
		l.forget()
	}
}

// returnLeases makes a client's messages visible again. They keep their attempt if it stopped in an orderly way.
func (c *client) returnLeases(ctx context.Context) {
	c.mu.Lock()
	leases := slices.Collect(maps.Values(c.leases))
	c.mu.Unlock()
	_ = syncx.Each(transport.MaxPop, leases, func(l *lease) error { // One that fails runs out.
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.forget(); l.settled || ctx.Err() != nil {
			return nil
		}
		return l.latest.Change(ctx, 0, c.terminated.Load())
	})
}
