package parking

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEachRequestLeavesOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var (
			lot   Lot[string]
			mu    sync.Mutex
			left  = map[string][]time.Duration{}
			began = time.Now()
		)
		park := func(name string, hold time.Duration, keys ...Key) *Ticket[string] {
			return lot.Park(name, time.Now().Add(hold), 6, func() {
				mu.Lock()
				defer mu.Unlock()
				left[name] = append(left[name], time.Since(began))
			}, keys...)
		}
		woken := park("queue", time.Minute, Key{"a", 1})
		park("topic and retry", time.Minute, Key{"a", AnyQueue}, Key{"a", 1}, Key{"retry", 0})
		park("other queue", time.Second, Key{"a", 2})
		park("disconnected", time.Minute, Key{"b", 0})
		park("whole topic woken", time.Minute, Key{"c", 3})
		park("at close", time.Hour, Key{"d", 0})
		require.Nil(t, park("over the limit", time.Minute, Key{"a", 1}))

		lot.Wake("a", 1)
		lot.Wake("retry", 0)
		lot.Resume(woken)
		lot.Abandon("disconnected")
		lot.Wake("c", AnyQueue)
		time.Sleep(2 * time.Minute)
		lot.Close()
		require.Nil(t, park("after close", time.Minute, Key{"a", 1}))

		require.Equal(t, map[string][]time.Duration{
			"queue": {0}, "topic and retry": {0}, "other queue": {time.Second},
			"disconnected": {0}, "whole topic woken": {0}, "at close": {2 * time.Minute},
		}, left)
		require.Zero(t, lot.Len())
		require.Empty(t, lot.byTopic)
		require.Empty(t, lot.byOwner)
	})
}
