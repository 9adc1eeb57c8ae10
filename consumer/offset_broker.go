package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// maxCommitsInFlight bounds the requests of one Save.
const maxCommitsInFlight = 256

// BrokerOffsetStore is the default [OffsetStore]. It keeps each offset on the
// queue's broker, where other members and admin tools see it, or on a replica
// while the master is away.
//
// A 4.9 broker reports offset 0, rather than none, for a queue whose first
// message is still in its memory.
type BrokerOffsetStore struct {
	in *instance.MQClientInstance
}

// NewBrokerOffsetStore returns the store of the client's cluster.
func NewBrokerOffsetStore(client *rocketmq.Client) *BrokerOffsetStore {
	return &BrokerOffsetStore{in: convert.Instance(client)}
}

// Load implements [OffsetStore].
func (s *BrokerOffsetStore) Load(ctx context.Context, group string, q rocketmq.Queue) (int64, bool, error) {
	ns := s.in.Namespace()
	offset, found, err := s.in.ConsumerOffset(ctx, ns.Wrap(group), convert.WireQueue(ns, q))
	if err != nil {
		return 0, false, fmt.Errorf("load the offset of %v: %w", q, err)
	}
	return offset, found, nil
}

// Save implements [OffsetStore]. It commits the queues in parallel, waits for
// the brokers' replies, and names each queue that failed.
func (s *BrokerOffsetStore) Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	var (
		commits errgroup.Group
		mu      sync.Mutex
		errs    []error
	)
	commits.SetLimit(maxCommitsInFlight)
	for q, offset := range offsets {
		commits.Go(func() error {
			if err := s.commit(ctx, group, q, offset); err != nil {
				mu.Lock()
				defer mu.Unlock()
				errs = append(errs, fmt.Errorf("commit offset %d of %v: %w", offset, q, err))
			}
			return nil
		})
	}
	return errors.Join(commits.Wait(), errors.Join(errs...))
}

func (s *BrokerOffsetStore) commit(ctx context.Context, group string, q rocketmq.Queue, offset int64) error {
	if offset < 0 {
		return errors.New("an offset must not be negative")
	}
	ns := s.in.Namespace()
	err := s.in.CommitOffset(ctx, ns.Wrap(group), convert.WireQueue(ns, q), offset)
	if !errors.Is(err, &remoting.ResponseError{Code: protocol.GroupNotExist}) {
		return err
	}
	// A commit does not create the group on 5.x, but a pull does.
	if _, err := fetch.NewReader(s.in, group).Pull(ctx, fetch.Request{Queue: q, Offset: offset, Max: 1}); err != nil {
		return err
	}
	return s.in.CommitOffset(ctx, ns.Wrap(group), convert.WireQueue(ns, q), offset)
}
