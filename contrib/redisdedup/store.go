// Package redisdedup keeps the keys of handled messages in Redis, so that
// [consumer.Deduplicate] works across the members of a group and across restarts.
package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// Store is a [consumer.DedupStore] with one expiring Redis key per message.
type Store struct {
	client redis.Cmdable
	prefix string
	ttl    time.Duration
}

var _ consumer.DedupStore = (*Store)(nil)

// Option changes a setting of a [Store].
type Option interface{ apply(*Store) }

type option func(*Store)

func (o option) apply(s *Store) { o(s) }

// WithPrefix sets the text in front of every Redis key. The default is
// "rocketmq:seen:". Clusters that share a Redis and have groups
// of the same name each need their own.
func WithPrefix(prefix string) Option { return option(func(s *Store) { s.prefix = prefix }) }

// WithTTL sets how long a message is remembered. The default is 24 hours.
func WithTTL(ttl time.Duration) Option { return option(func(s *Store) { s.ttl = ttl }) }

// New returns a store on a client of any kind: single node, sentinel or cluster.
// It does no I/O, and the caller closes the client.
func New(client redis.Cmdable, options ...Option) (*Store, error) {
	s := &Store{client: client, prefix: "rocketmq:seen:", ttl: 24 * time.Hour}
	for _, o := range options {
		if o == nil {
			return nil, errors.New("redisdedup: an option is nil")
		}
		o.apply(s)
	}
	if client == nil {
		return nil, errors.New("redisdedup: the client is nil")
	}
	if s.ttl < time.Millisecond {
		return nil, fmt.Errorf("redisdedup: WithTTL needs at least 1ms, got %v", s.ttl)
	}
	return s, nil
}

// Seen implements [consumer.DedupStore].
func (s *Store) Seen(ctx context.Context, key string) (bool, error) {
	found, err := s.client.Exists(ctx, s.prefix+key).Result()
	if err != nil {
		return false, fmt.Errorf("redisdedup: look up %q: %w", key, err)
	}
	return found > 0, nil
}

// Remember implements [consumer.DedupStore].
func (s *Store) Remember(ctx context.Context, key string) error {
	if err := s.client.Set(ctx, s.prefix+key, 1, s.ttl).Err(); err != nil {
		return fmt.Errorf("redisdedup: store %q: %w", key, err)
	}
	return nil
}
