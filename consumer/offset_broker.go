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
// message is still in its memory.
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
	offset, presence, err := stored.Load(ctx, q)
	return offset, isFound(presence), err
}

func isFound(p transport.Presence) bool { return p == transport.Present || p == transport.ZeroOrAbsent }

// Save implements [OffsetStore]. It commits the queues in parallel, waits for
// the brokers' replies, and names each queue that failed.
func (s *BrokerOffsetStore) Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	stored, err := s.offsets(group)
	if err != nil {
		return err
	}
	return stored.Save(ctx, offsets)
}

func (s *BrokerOffsetStore) offsets(group string) (transport.Offsets, error) {
	remote, err := s.transport.Group(group)
	if err = cmp.Or(err, s.transport.Lacks(transport.ReadingByOffset)); err != nil {
		return nil, err
	}
	return remote.Queues(), nil
}
