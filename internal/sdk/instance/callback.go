package instance

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// CallbackGrace is the longest that the SDK's goroutines wait for a callback that only informs the application.
	CallbackGrace = 500 * time.Millisecond
	// maxSlowCallbacks bounds the callbacks that are running at once.
	maxSlowCallbacks = 4096
)

// Notify runs a callback and waits for it, but only for CallbackGrace. The callback may therefore
// call a method, such as Close, that waits for the caller. A panic is logged.
func (in *MQClientInstance) Notify(callback func()) {
	if in.callbacks.Inc() > maxSlowCallbacks {
		in.callbacks.Dec()
		in.Log().Errorf("a callback is left out because %d earlier ones have not returned", maxSlowCallbacks)
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer in.callbacks.Dec()
		if err := syncx.Guard(callback); err != nil {
			in.Log().WithError(err).Error("an event callback panicked")
		}
	}()
	select {
	case <-done:
	case <-time.After(CallbackGrace):
	}
}
