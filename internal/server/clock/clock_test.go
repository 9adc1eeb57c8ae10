package clock_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
)

func TestAdvanceCallsWhatIsDueInOrder(t *testing.T) {
	var c clock.Adjustable
	var calls []int
	for _, hours := range []int{3, 1, 9, 2} {
		timer := c.At(c.Now().Add(time.Duration(hours)*time.Hour), func() { calls = append(calls, hours) })
		defer timer.Stop()
	}
	cancelled := c.At(c.Now().Add(time.Hour), func() { calls = append(calls, -1) })
	require.True(t, cancelled.Stop())
	require.False(t, cancelled.Stop())

	c.Advance(4 * time.Hour)
	require.Equal(t, []int{1, 2, 3}, calls)
}

func TestRealTimeFinishesWhatAdvanceLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock.Adjustable
		start := time.Now()
		fired := make(chan time.Time, 2)
		timer := c.At(start.Add(time.Hour), func() { fired <- c.Now() })

		c.Advance(59 * time.Minute)
		c.Advance(-time.Hour)
		require.Equal(t, time.Hour, (<-fired).Sub(start))
		require.Equal(t, time.Minute, time.Since(start))
		require.False(t, timer.Stop())
	})
}
