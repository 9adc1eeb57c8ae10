package fetch

import (
	"context"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
)

// MinOffset returns the offset of the oldest message that the queue still has.
func (r *Reader) MinOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	return r.in.MinOffset(ctx, convert.WireQueue(r.in.Namespace(), q))
}

// MaxOffset returns the offset that the queue's next message will get.
func (r *Reader) MaxOffset(ctx context.Context, q rocketmq.Queue) (int64, error) {
	return r.in.MaxOffset(ctx, convert.WireQueue(r.in.Namespace(), q))
}

// OffsetAt returns the offset of the first message stored at or after t, or the queue's end.
func (r *Reader) OffsetAt(ctx context.Context, q rocketmq.Queue, t time.Time) (int64, error) {
	t = t.Truncate(time.Millisecond)
	server, err := r.Server(ctx, q)
	if err != nil {
		return 0, err
	}
	wire := convert.WireQueue(r.in.Namespace(), q)
	if !server.Before5 {
		return r.in.OffsetAt(ctx, wire, t)
	}
	// 4.9 answers with the nearest message on either side, and with any one of
	// those that share a millisecond. So aim just short and walk forward.
	offset, err := r.in.OffsetAt(ctx, wire, t.Add(-time.Millisecond))
	if err != nil {
		return 0, err
	}
	for {
		result, err := r.Pull(ctx, Request{Queue: q, Offset: offset, Max: 32})
		if err != nil {
			return 0, err
		}
		for i := range result.Deliveries {
			if d := &result.Deliveries[i]; !d.StoredAt.Before(t) {
				return d.Offset, nil
			}
		}
		if result.Next <= offset || result.Next >= result.Max {
			return result.Next, nil
		}
		offset = result.Next
	}
}

// Server describes the broker that answers for a queue just now.
type Server struct {
	Replica bool
	Before5 bool
}

func (r *Reader) Server(ctx context.Context, q rocketmq.Queue) (Server, error) {
	addr, id, err := r.in.Reader(ctx, r.in.Namespace().Wrap(q.Topic), q.Broker, protocol.MasterID)
	if err != nil {
		return Server{}, err
	}
	version, err := r.in.BrokerVersion(ctx, addr)
	return Server{Replica: id != protocol.MasterID, Before5: version < protocol.Version500}, err
}

// Rejoin returns where a reader at offset should go on, in a queue that may have
// lost its tail and filled the same offsets again. last and storedAt describe
// the newest message that it has read.
func (r *Reader) Rejoin(ctx context.Context, q rocketmq.Queue, offset, last int64, storedAt time.Time) (int64, error) {
	unseen, err := r.OffsetAt(ctx, q, storedAt.Add(time.Millisecond))
	if err != nil || unseen > last {
		// The message is still in its place, so the log is the same at least up to there.
		return offset, err
	}
	return min(offset, unseen), nil
}
