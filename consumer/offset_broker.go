package consumer

import (
	"cmp"
	"context"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// BrokerOffsetStore is the default [OffsetStore]. It keeps each offset on the
// queue's broker, where other members and admin tools see it, or on a replica
// while the master is away.
//
// A 4.9 broker reports offset 0, rather than none, for a queue whose first
// message is still in its memory. A replica without an offset may just not have
// copied it, so while the master is away none reads as the oldest message's.
type BrokerOffsetStore struct {
	transport transport.Transport
}

// NewBrokerOffsetStore returns the store of the client's cluster.
func NewBrokerOffsetStore(client *rocketmq.Client) *BrokerOffsetStore {
	return &BrokerOffsetStore{transportOf(client)}
}

// Load implements [OffsetStore].
func (s *BrokerOffsetStore) Load(ctx context.Context, group string, q rocketmq.Queue) (int64, bool, error) {
	stored, err := s.offsets(group)
	if err != nil {
		return 0, false, err
	}
	return loadOffset(ctx, stored, stored, q)
}

// loadOffset never takes doubt for absence, since its caller might then start at the end and skip a backlog.
func loadOffset(ctx context.Context, store transport.Offsets, queues transport.Queues, q rocketmq.Queue) (offset int64, found bool, _ error) {
	offset, presence, err := store.Load(ctx, q)
	if presence == transport.AbsentOnReplica {
		offset, err = queues.OffsetOf(ctx, q, transport.Start{First: true})
	}
	return offset, err == nil && presence != transport.Absent, err
}

// Save implements [OffsetStore]. It commits the queues in parallel, waits for
// the brokers' replies, and names each queue that failed.
func (s *BrokerOffsetStore) Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	stored, err := s.offsets(group)
	if err != nil {
		return err
	}
	return stored.Save(ctx, offsets)
}

func (s *BrokerOffsetStore) offsets(group string) (transport.Queues, error) {
	remote, err := s.transport.Group(group)
	if err = cmp.Or(err, s.transport.Lacks(transport.ReadingByOffset)); err != nil {
		return nil, err
	}
	return remote.Queues(), nil
}
