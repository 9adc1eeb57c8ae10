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
			lot  Lot[string]
			mu   sync.Mutex
			left = map[string][]Reason{}
		)
		park := func(name string, hold time.Duration, keys ...Key) *Ticket[string] {
			return lot.Park(name, time.Now().Add(hold), 6, func(why Reason) {
				mu.Lock()
				defer mu.Unlock()
				left[name] = append(left[name], why)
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
		lot.Resume(woken, Woken)
		lot.Abandon("disconnected")
		lot.Wake("c", AnyQueue)
		time.Sleep(2 * time.Minute)
		lot.Close()
		require.Nil(t, park("after close", time.Minute, Key{"a", 1}))

		require.Equal(t, map[string][]Reason{
			"queue": {Woken}, "topic and retry": {Woken}, "other queue": {Expired},
			"disconnected": {Abandoned}, "whole topic woken": {Woken}, "at close": {Abandoned},
		}, left)
		require.Zero(t, lot.Len())
		require.Empty(t, lot.byTopic)
		require.Empty(t, lot.byOwner)
	})
}
