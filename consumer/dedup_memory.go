package consumer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
)

// MemoryDedupStore is a [DedupStore] for one process. It remembers a fixed
// number of keys and forgets the oldest first.
type MemoryDedupStore struct {
	capacity int

	mu     sync.Mutex
	seen   map[keyDigest]struct{}
	ring   []keyDigest
	oldest int
}

// keyDigest stands in for a key, so that memory does not depend on its length.
type keyDigest [16]byte

func digestOf(key string) keyDigest {
	sum := sha256.Sum256([]byte(key))
	return keyDigest(sum[:16])
}

// NewMemoryDedupStore returns a store for up to capacity keys. It grows as it
// fills, to under 100 bytes a key.
func NewMemoryDedupStore(capacity int) (*MemoryDedupStore, error) {
	if capacity < 1 {
		return nil, fmt.Errorf("consumer: NewMemoryDedupStore(%d): want a capacity of 1 or more", capacity)
	}
	return &MemoryDedupStore{capacity: capacity, seen: make(map[keyDigest]struct{})}, nil
}

// Seen implements [DedupStore].
func (s *MemoryDedupStore) Seen(_ context.Context, key string) (bool, error) {
	digest := digestOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	_, seen := s.seen[digest]
	return seen, nil
}

// Remember implements [DedupStore].
func (s *MemoryDedupStore) Remember(_ context.Context, key string) error {
	digest := digestOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, seen := s.seen[digest]; seen {
		return nil
	}
	if len(s.ring) < s.capacity {
		s.ring = append(s.ring, digest)
	} else {
		delete(s.seen, s.ring[s.oldest])
		s.ring[s.oldest], s.oldest = digest, (s.oldest+1)%s.capacity
	}
	s.seen[digest] = struct{}{}
	return nil
}
