package consumer

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/offsetfile"
)

// FileOffsetStore is an [OffsetStore] in one JSON file of at most 16 MiB.
//
// Save replaces the file atomically and syncs it, so a crash leaves either the
// old offsets or the new ones. Groups and processes may share a file: they take
// turns by locking a second one, whose name ends in ".lock". A file that cannot
// be understood is an error, and is never overwritten.
type FileOffsetStore struct {
	path string
}

// NewFileOffsetStore returns the store at path. The first Save creates the file
// and its directory.
func NewFileOffsetStore(path string) *FileOffsetStore { return &FileOffsetStore{path: path} }

// Load implements [OffsetStore].
func (s *FileOffsetStore) Load(_ context.Context, group string, q rocketmq.Queue) (int64, bool, error) {
	offsets, err := offsetfile.Read(s.path)
	if err != nil {
		return 0, false, fmt.Errorf("load offsets from %s: %w", s.path, err)
	}
	offset, found := offsets[fileKey(group, q)]
	return offset, found, nil
}

// Save implements [OffsetStore].
func (s *FileOffsetStore) Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	changes := make(offsetfile.Offsets, len(offsets))
	for q, offset := range offsets {
		changes[fileKey(group, q)] = offset
	}
	if err := offsetfile.Update(ctx, s.path, changes); err != nil {
		return fmt.Errorf("save offsets to %s: %w", s.path, err)
	}
	return nil
}

func fileKey(group string, q rocketmq.Queue) offsetfile.Key {
	return offsetfile.Key{Group: group, Topic: q.Topic, Broker: q.Broker, Queue: q.ID}
}
