// Package group is a consumer's place in its group, whatever its kind: its lifetime, its subscriptions,
// its share of the queues, where it starts in them, and whether it is healthy.
package group

import (
	"context"
	"errors"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
)

// Group is what the parts of one consumer share.
type Group struct {
	Name      string
	Instance  *instance.MQClientInstance
	Transport transport.Group
	Events    *status.Reporter
	Owner     workpool.Owner
	Retries   retry.Policy
	// Offsets and Home say where the group's offsets are kept.
	Offsets transport.Offsets
	Home    Home
	Life    *Lifetime
}

// Redeliver has the broker keep a failed message for a retry or as a dead letter.
func (g *Group) Redeliver(ctx context.Context, d *rocketmq.Delivery, v retry.Verdict) error {
	err := g.Transport.Redeliver(ctx, d, v)
	if err == nil && v.Action == retry.DeadLetter {
		g.Events.Warn(status.About(d, status.EventDeadLettered, v.Cause, fmt.Sprintf("sent to the dead-letter queue after attempt %d", d.Attempt)))
	}
	return err
}

// StateOf names the kind of a failure, which may be nil.
func StateOf(err error) status.State {
	switch {
	case err == nil:
		return status.Running
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		return status.TopicMissing
	case transport.FailureOf(err) == transport.Unreachable, errors.Is(err, context.DeadlineExceeded):
		return status.BrokerUnreachable
	}
	return status.Refused
}
