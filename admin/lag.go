package admin

import (
	"context"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Lag is how far a group is behind, by the offsets that it has committed.
// A broadcast group commits none, and a pop group's offsets move when it receives, not when it acknowledges.
type Lag struct {
	// Total is the sum over the queues.
	Total int64 `json:"total"`
	// Rate is the messages per second that the group has recently fetched.
	Rate float64 `json:"rate"`
	// Queues has the position in each queue.
	Queues []QueueLag `json:"queues"`
}

// QueueLag is a group's position in one queue.
type QueueLag struct {
	// Queue may belong to the retry topic.
	Queue rocketmq.Queue `json:"queue"`
	// Offset is the next that the group will read, and MaxOffset the next to be written.
	Offset    int64 `json:"offset"`
	MaxOffset int64 `json:"maxOffset"`
	// Lag is their difference. It counts messages that the group's filter will skip.
	Lag int64 `json:"lag"`
	// LastStoredAt is when the last message that the group consumed was stored, or zero.
	LastStoredAt time.Time `json:"lastStoredAt,omitzero"`
}

// Lag returns a group's position in every queue of its topics, the retry topic included.
// A group that has committed nothing has no queues.
func (a *Admin) Lag(ctx context.Context, group string, options ...Option) (Lag, error) {
	brokers, err := a.registered(ctx, options)
	if err != nil {
		return Lag{}, err
	}
	header := &protocol.GroupProgressRequest{Group: a.ns.Wrap(group)}
	parts, err := gather(brokers.readers(), func(b Broker) ([]protocol.GroupProgress, error) {
		return one(query[protocol.GroupProgress](ctx, a, b.Address, protocol.ReqGroupProgress, header))
	})
	var lag Lag
	for _, part := range parts {
		lag.Rate += part.ConsumeTPS
		for q, p := range part.Queues {
			behind := max(p.MaxOffset-p.Committed, 0)
			lag.Total += behind
			lag.Queues = append(lag.Queues, QueueLag{
				Queue: convert.Queue(a.ns, q), Offset: p.Committed, MaxOffset: p.MaxOffset, Lag: behind, LastStoredAt: timeOf(p.LastTime),
			})
		}
	}
	slices.SortFunc(lag.Queues, func(a, b QueueLag) int { return a.Queue.Compare(b.Queue) })
	return lag, err
}

// committed returns a group's stored offset, or noOffset.
func (a *Admin) committed(ctx context.Context, b Broker, wireGroup string, q protocol.Queue) (int64, error) {
	header := &protocol.QueryOffsetRequest{Group: wireGroup, Topic: q.Topic, QueueID: q.ID, OnlyStored: true}
	offset, err := a.offset(ctx, b, protocol.ReqQueryOffset, header)
	if hasCode(err, protocol.QueryNotFound) {
		return noOffset, nil
	}
	return offset, err
}

const noOffset = -1

// resumeAt returns where a group goes on in a queue: at its offset, or at the oldest message if the queue has no such offset.
func resumeAt(offset int64, held protocol.QueueRange) int64 {
	if offset < held.MinOffset || offset > held.MaxOffset {
		return held.MinOffset
	}
	return offset
}
