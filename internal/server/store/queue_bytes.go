package store

import (
	"context"
	"sync"
)

// Sizer measures queues from their indexes. It remembers its last answers, and reads only what has been added since,
// unless retention has moved a queue's start. The zero value is ready, and costs nothing until it is used.
type Sizer struct {
	mu    sync.Mutex
	known map[QueueID]queueSize
}

// TopicSize is what a topic's queues hold. Bytes counts log entries, and not indexes.
type TopicSize struct{ Messages, Bytes int64 }

// queueSize covers the offsets from min up to end.
type queueSize struct{ born, min, end, bytes int64 }

// Topics measures every topic that has a queue.
func (z *Sizer) Topics(ctx context.Context, s *Store) (map[string]TopicSize, error) {
	z.mu.Lock()
	defer z.mu.Unlock()
	topics, known := make(map[string]TopicSize), make(map[QueueID]queueSize)
	for _, topic := range s.Topics() {
		for _, id := range s.Queues(topic) {
			size := z.known[id]
			if err := s.withQueue(id, func(q *queue) error { return size.catchUp(ctx, s.files, q) }); err != nil {
				return nil, err
			}
			known[id] = size
			topics[topic] = TopicSize{topics[topic].Messages + size.end - size.min, topics[topic].Bytes + size.bytes}
		}
	}
	z.known = known
	return topics, nil
}

func (size *queueSize) catchUp(ctx context.Context, files *files, q *queue) error {
	if size.born != q.born || size.min != q.min || size.end > q.max() {
		*size = queueSize{born: q.born, min: q.min, end: q.min}
	}
	var r slotReader
	for size.end < q.max() && ctx.Err() == nil {
		slots, err := r.read(files, q, size.end, 4096)
		if err != nil {
			return err
		}
		for _, s := range slots {
			size.bytes += int64(s.size)
		}
		size.end += int64(len(slots))
	}
	return ctx.Err()
}
