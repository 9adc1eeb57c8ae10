package consumer

import (
	"context"
	"math"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// settingsAge is how long the group's settings are trusted for a message that has failed.
	settingsAge = time.Second
	// broadcastChecks is after how many rebalance intervals a member asks again whether it may broadcast.
	broadcastChecks = 10
)

func (c *core) settingsOn(ctx context.Context, q rocketmq.Queue, maxAge time.Duration) protocol.GroupConfig {
	return c.groupSettings.On(ctx, q.Topic, q.Broker, maxAge)
}

// retryLimit is how many retries may follow the first attempt at d.
func (c *core) retryLimit(ctx context.Context, d *rocketmq.Delivery) int {
	switch {
	case c.maxRetries != retriesNotSet:
		return c.maxRetries
	case c.ordered:
		return math.MaxInt32
	}
	return max(int(c.settingsOn(ctx, routedQueue(d), settingsAge).MaxRetries), 0)
}

// routedQueue returns d's queue under a topic whose route names its broker. A pop's retry topic need not have a route.
func routedQueue(d *rocketmq.Delivery) rocketmq.Queue {
	q := d.Queue
	if lease, popped := origin.Of(d).Lease.(*pop.Lease); popped {
		q.Topic = lease.Topic()
	}
	return q
}
