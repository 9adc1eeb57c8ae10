package syncx

import (
	"context"
	"time"
)

// IsClosed reports, without waiting, whether done has been closed.
func IsClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Await waits for done. It prefers that to a context that has also ended.
func Await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
		if !IsClosed(done) {
			return ctx.Err()
		}
	}
	return nil
}

// AwaitFor reports whether done was closed within the limit.
func AwaitFor(limit time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return IsClosed(done)
	}
}

// Lock is a mutex that a context can wait for.
type Lock chan struct{}

func NewLock() Lock { return make(Lock, 1) }

func (l Lock) Lock(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l Lock) Unlock() { <-l }

// Broadcast wakes every goroutine that waits. Its owner's lock guards it. The zero value is ready for use.
type Broadcast struct{ raised chan struct{} }

// Next returns a channel that the next Raise closes.
func (b *Broadcast) Next() <-chan struct{} {
	if b.raised == nil {
		b.raised = make(chan struct{})
	}
	return b.raised
}

func (b *Broadcast) Raise() {
	if b.raised != nil {
		close(b.raised)
		b.raised = nil
	}
}
