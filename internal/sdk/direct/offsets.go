package direct

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// maxCommitsInFlight bounds the requests of one Save.
const maxCommitsInFlight = 256

// queueServer is the broker that answers for a queue just now.
type queueServer struct {
	addr    string
	replica bool
	version int16
}

func (g *consumerGroup) serverOf(ctx context.Context, q protocol.Queue) (queueServer, error) {
	addr, id, err := g.in.Reader(ctx, q)
	if err != nil {
		return queueServer{}, err
	}
	version, err := g.in.BrokerVersion(ctx, addr)
	return queueServer{addr, id != protocol.MasterID, version}, err
}

func (r *queueReader) HasMaster(q rocketmq.Queue) bool {
	b := r.routedBroker(r.wireQueue(q))
	return b == nil || b.Master != "" // A route that is not known yet is asked for next.
}

func (r *queueReader) Load(ctx context.Context, q rocketmq.Queue) (int64, transport.Presence, error) {
	offset, found, err := r.in.ConsumerOffset(ctx, r.name, r.wireQueue(q))
	var server queueServer
	if err == nil && offset == 0 {
		server, err = r.serverOf(ctx, r.wireQueue(q))
	}
	switch {
	case err != nil:
		return 0, transport.Absent, classify(fmt.Errorf("load the offset of %v: %w", q, err))
	case found && offset == 0 && server.version < protocol.Version500:
		return 0, transport.ZeroOrAbsent, nil
	case found:
		return offset, transport.Present, nil
	case server.replica:
		return 0, transport.AbsentOnReplica, nil
	}
	return 0, transport.Absent, nil
}

func (r *queueReader) Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	return syncx.Each(maxCommitsInFlight, slices.Collect(maps.Keys(offsets)), func(q rocketmq.Queue) error {
		if err := r.commit(ctx, q, offsets[q]); err != nil {
			return classify(fmt.Errorf("commit offset %d of %v: %w", offsets[q], q, err))
		}
		return nil
	})
}

func (r *queueReader) commit(ctx context.Context, q rocketmq.Queue, offset int64) error {
	if offset < 0 {
		return errors.New("an offset must not be negative")
	}
	err := r.in.CommitOffset(ctx, r.name, r.wireQueue(q), offset)
	if !errors.Is(err, &remoting.ResponseError{Code: protocol.GroupNotExist}) {
		return err
	}
	// A commit does not create the group on 5.x, but a pull does.
	if _, err := r.peek(ctx, q, offset); err != nil {
		return err
	}
	return r.in.CommitOffset(ctx, r.name, r.wireQueue(q), offset)
}

// OffsetOf works the answer out from pulls where it must. Under Apache 5's ACL,
// the requests for offsets need the right Get, which a consumer need not have.
func (r *queueReader) OffsetOf(ctx context.Context, q rocketmq.Queue, start transport.Start) (offset int64, err error) {
	wire, at := r.wireQueue(q), start.Time.Truncate(time.Millisecond)
	var server queueServer
	switch {
	case start.First:
		offset, err = r.in.MinOffset(ctx, wire)
	case at.IsZero():
		offset, err = r.in.MaxOffset(ctx, wire)
	default:
		// Older brokers answer with the nearest message on either side, and with any one of those that share a millisecond.
		if server, err = r.serverOf(ctx, wire); err == nil && server.version < protocol.Version511 {
			return r.bisect(ctx, q, at)
		} else if err == nil {
			offset, err = r.in.OffsetAt(ctx, wire, at)
		}
	}
	if !errors.Is(err, rocketmq.ErrPermissionDenied) {
		return offset, classify(err)
	}
	if !at.IsZero() {
		return r.bisect(ctx, q, at)
	}
	bounds, err := r.peek(ctx, q, 0)
	if start.First {
		return bounds.Min, err
	}
	return bounds.Max, err
}

func (r *queueReader) bisect(ctx context.Context, q rocketmq.Queue, t time.Time) (int64, error) {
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
		case result.Status == transport.NoNew:
			return 0, classify(fmt.Errorf("%w: %s does not serve offset %d of %v", rocketmq.ErrQueueUnavailable, result.Server, middle, q))
		case result.Status == transport.Expired, len(result.Deliveries) > 0 && result.Deliveries[0].StoredAt.Before(t):
			low = middle + 1
		default: // A record whose time is unknown counts as late, which can repeat messages but skips none.
			high = middle
		}
	}
	return low, nil
}

func (r *queueReader) peek(ctx context.Context, q rocketmq.Queue, offset int64) (pullResult, error) {
	return r.pull(ctx, pullRequest{PullRequest: transport.PullRequest{Queue: q, PullRange: transport.PullRange{Offset: offset, Max: 1}}})
}
