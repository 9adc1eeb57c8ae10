package consumer

import (
	"context"
	"fmt"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// An OffsetStore keeps a group's progress: for each queue, the offset to read
// next. Its methods must be safe for concurrent use. A panic counts as an error.
type OffsetStore interface {
	// Load returns the stored offset. It reports found as false only when it
	// knows that there is none, since the consumer then starts afresh. When in
	// doubt it returns an error, and the consumer asks again.
	Load(ctx context.Context, group string, q rocketmq.Queue) (offset int64, found bool, err error)
	// Save stores the offsets, also ones that move back, and leaves other
	// queues alone. After an error any of them may have been stored.
	Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error
}

// groupStore is one group's part of an application's store, whose panics it turns into errors.
type groupStore struct {
	store OffsetStore
	group string
}

func (g groupStore) Load(ctx context.Context, q rocketmq.Queue) (offset int64, _ transport.Presence, _ error) {
	var found bool
	err := syncx.GuardFallible(func() (err error) {
		offset, found, err = g.store.Load(ctx, g.group, q)
		return err
	})
	switch {
	case err != nil || !found:
		return 0, transport.Absent, err
	case offset < 0:
		return 0, transport.Absent, fmt.Errorf("the offset store holds the negative offset %d for %v", offset, q)
	}
	return offset, transport.Present, nil
}

func (g groupStore) Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	return syncx.GuardFallible(func() error { return g.store.Save(ctx, g.group, offsets) })
}

// MemoryOffsetStore is an [OffsetStore] that lasts as long as the process.
type MemoryOffsetStore struct {
	mu     sync.Mutex
	groups map[string]*OffsetTable
}

// NewMemoryOffsetStore returns an empty store.
func NewMemoryOffsetStore() *MemoryOffsetStore { return &MemoryOffsetStore{} }

// Load implements [OffsetStore].
func (s *MemoryOffsetStore) Load(_ context.Context, group string, q rocketmq.Queue) (int64, bool, error) {
	offset, found := s.table(group).Get(q)
	return offset, found, nil
}

// Save implements [OffsetStore].
func (s *MemoryOffsetStore) Save(_ context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	table := s.table(group)
	for q, offset := range offsets {
		table.Set(q, offset)
	}
	return nil
}

func (s *MemoryOffsetStore) table(group string) *OffsetTable {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.groups == nil {
		s.groups = make(map[string]*OffsetTable)
	}
	if s.groups[group] == nil {
		s.groups[group] = new(OffsetTable)
	}
	return s.groups[group]
}
