package consumer

import (
	"context"
	"fmt"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/offsetfile"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// FileOffsetStore is an [OffsetStore] in one JSON file of at most 16 MiB.
//
// Save replaces the file atomically and syncs it, so a crash leaves either the
// old offsets or the new ones. Groups and processes may share a file: they take
// turns by locking a second one, whose name ends in ".lock". A file that cannot
// be understood is an error, and is never overwritten.
type FileOffsetStore struct {
	path    string
	writing syncx.Lock

	mu   sync.Mutex
	next *fileWrite
}

// fileWrite gathers the saves that arrive while the file is being written.
type fileWrite struct {
	changes offsetfile.Offsets
	err     error // guarded by writing
}

// NewFileOffsetStore returns the store at path. The first Save creates the file
// and its directory.
func NewFileOffsetStore(path string) *FileOffsetStore {
	return &FileOffsetStore{path: path, writing: syncx.NewLock()}
}

// Load implements [OffsetStore].
func (s *FileOffsetStore) Load(_ context.Context, group string, q rocketmq.Queue) (int64, bool, error) {
	offsets, err := offsetfile.Read(s.path)
	if err != nil {
		return 0, false, fmt.Errorf("load offsets from %s: %w", s.path, err)
	}
	offset, found := offsets[fileKey(group, q)]
	return offset, found, nil
}

// Save implements [OffsetStore]. Concurrent calls share one write.
func (s *FileOffsetStore) Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	s.mu.Lock()
	if s.next == nil {
		s.next = &fileWrite{changes: make(offsetfile.Offsets, len(offsets))}
	}
	write := s.next
	for q, offset := range offsets {
		write.changes[fileKey(group, q)] = offset
	}
	s.mu.Unlock()

	if err := s.await(ctx, write); err != nil {
		return fmt.Errorf("save offsets to %s: %w", s.path, err)
	}
	return nil
}

// await makes the write, unless another Save gets to it first.
func (s *FileOffsetStore) await(ctx context.Context, write *fileWrite) error {
	if err := s.writing.Lock(ctx); err != nil {
		return err
	}
	defer s.writing.Unlock()
	s.mu.Lock()
	due := s.next == write
	if due {
		s.next = nil
	}
	s.mu.Unlock()
	if due {
		write.err = offsetfile.Update(ctx, s.path, write.changes)
	}
	return write.err
}

func fileKey(group string, q rocketmq.Queue) offsetfile.Key {
	return offsetfile.Key{Group: group, Topic: q.Topic, Broker: q.Broker, Queue: q.ID}
}
