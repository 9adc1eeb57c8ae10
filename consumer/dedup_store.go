package consumer

import "context"

// A DedupStore holds the keys of messages that have been handled. It may forget
// old ones. Its methods must be safe for concurrent use. A panic counts as an error.
type DedupStore interface {
	// Seen reports whether Remember has been called for the key.
	Seen(ctx context.Context, key string) (bool, error)
	// Remember records the key.
	Remember(ctx context.Context, key string) error
}
