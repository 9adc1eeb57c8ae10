package consumer

import (
	"context"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// survive, when deferred, turns a panic in the application's callback into an event.
func (c *core) survive(callback string) {
	if value := recover(); value != nil {
		c.emit(rocketmq.Event{Kind: rocketmq.EventCallbackPanicked, Err: syncx.Panicked(value), Detail: callback + " panicked"})
	}
}

// guard runs the application's callback under survive.
func (c *core) guard(callback string, call func()) {
	defer c.survive(callback)
	call()
}

// guardedStore turns the panics of an application's store into errors.
type guardedStore struct{ store OffsetStore }

func (g guardedStore) Load(ctx context.Context, group string, q rocketmq.Queue) (offset int64, found bool, err error) {
	if panicked := syncx.Guard(func() { offset, found, err = g.store.Load(ctx, group, q) }); panicked != nil {
		return 0, false, panicked
	}
	return offset, found, err
}

func (g guardedStore) Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	return syncx.GuardFallible(func() error { return g.store.Save(ctx, group, offsets) })
}
