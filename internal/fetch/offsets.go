package fetch

import (
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Under Apache 5's ACL, the three look-ups below need the right Get, which a
// consumer need not have. They then work the answer out from pulls.

// MinOffset returns the offset of the oldest message that the queue still has.
func (r *Reader) MinOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	offset, err := r.in.MinOffset(ctx, convert.WireQueue(r.in.Namespace(), q))
	if !errors.Is(err, rocketmq.ErrPermissionDenied) {
		return offset, err
	}
	result, err := r.peek(ctx, q, 0)
	return result.Min, err
}

// MaxOffset returns the offset that the queue's next message will get.
func (r *Reader) MaxOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	offset, err := r.in.MaxOffset(ctx, convert.WireQueue(r.in.Namespace(), q))
	if !errors.Is(err, rocketmq.ErrPermissionDenied) {
		return offset, err
	}
	result, err := r.peek(ctx, q, 0)
	return result.Max, err
}

// OffsetAt returns the offset of the first message stored at or after t, or the queue's end.
func (r *Reader) OffsetAt(ctx context.Context, q rocketmq.Queue, t time.Time) (int64, error) {
	server, err := r.Server(ctx, q)
	if err != nil {
		return 0, err
	}
	t = t.Truncate(time.Millisecond)
	// Older brokers answer with the nearest message on either side, and with any one of those that share a millisecond.
	if !server.Before(protocol.Version511) {
		offset, err := r.in.OffsetAt(ctx, convert.WireQueue(r.in.Namespace(), q), t)
		if !errors.Is(err, rocketmq.ErrPermissionDenied) {
			return offset, err
		}
	}
	return r.bisect(ctx, q, t)
}

func (r *Reader) bisect(ctx context.Context, q rocketmq.Queue, t time.Time) (int64, error) {
	bounds, err := r.peek(ctx, q, 0)
	if err != nil {
		return 0, err
	}
	low, high := bounds.Min, bounds.Max
	for low < high {
		middle := low + (high-low)/2
		result, err := r.peek(ctx, q, middle)
		switch {
		case err != nil:
			return 0, err
		case result.Status == NoNew:
			return 0, fmt.Errorf("%w: %s does not serve offset %d of %v", rocketmq.ErrQueueUnavailable, result.Address, middle, q)
		case result.Status == Expired, len(result.Deliveries) > 0 && result.Deliveries[0].StoredAt.Before(t):
			low = middle + 1
		default: // A record whose time is unknown counts as late, which can repeat messages but skips none.
			high = middle
		}
	}
	return low, nil
}

func (r *Reader) peek(ctx context.Context, q rocketmq.Queue, offset int64) (Result, error) {
	return r.Pull(ctx, Request{Queue: q, Offset: offset, Max: 1})
}

// Server describes the broker that answers for a queue just now.
type Server struct {
	Replica bool
	version int16
}

// Before reports whether the broker is older than a release.
func (s Server) Before(version int16) bool { return s.version < version }

func (r *Reader) Server(ctx context.Context, q rocketmq.Queue) (Server, error) {
	addr, id, err := r.in.Reader(ctx, r.in.Namespace().Wrap(q.Topic), q.Broker, protocol.MasterID)
	if err != nil {
		return Server{}, err
	}
	version, err := r.in.BrokerVersion(ctx, addr)
	return Server{Replica: id != protocol.MasterID, version: version}, err
}

// Queues lists a topic's readable queues, as a NameServer has them just now.
func (r *Reader) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	ns := r.in.Namespace()
	route, err := r.in.RefreshRoute(ctx, ns.Wrap(topic))
	if err != nil {
		return nil, fmt.Errorf("list the queues of %s: %w", topic, err)
	}
	return convert.Queues(ns, route.Readable), nil
}
