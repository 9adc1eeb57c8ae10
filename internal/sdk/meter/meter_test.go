package meter_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/meter"
)

func TestReadingCoversTheLastPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := meter.New(time.Minute)
		require.Zero(t, m.Read().Mean())
		run := func(seconds, items int, took time.Duration) {
			for range seconds {
				m.Add(time.Now(), items, took)
				time.Sleep(time.Second)
			}
		}
		run(10, 5, time.Millisecond)
		require.InDelta(t, 5, m.Read().PerSecond, 0.01, "a young meter divides by its age")
		run(100, 20, 3*time.Millisecond)
		require.InDelta(t, 20, m.Read().PerSecond, 0.01)
		require.Equal(t, 3*time.Millisecond, m.Read().Mean())
		time.Sleep(time.Minute)
		require.Zero(t, m.Read())
	})
}
