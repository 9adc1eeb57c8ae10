package stats

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWindowsOverThreeDays(t *testing.T) {
	t.Parallel()
	var c Counter
	start := time.Date(2025, 3, 1, 0, 0, 5, 0, time.UTC)
	now := start
	for range 3 * 24 * 60 {
		now = now.Add(time.Minute)
		c.Add(60)
		c.sample(now)
	}
	require.EqualValues(t, 3*86400, c.Total())
	require.EqualValues(t, 60, c.Sum(now, time.Minute))
	require.InDelta(t, 3600, c.Sum(now, time.Hour), 60)
	require.InDelta(t, 86400, c.Sum(now, 24*time.Hour), 900)
	require.InDelta(t, 2*86400, c.TotalAt(time.Date(2025, 3, 3, 0, 0, 0, 0, time.UTC)), 60)
	require.Less(t, len(c.history), 300)

	require.Zero(t, c.Sum(now.Add(2*time.Minute), time.Minute), "an idle counter has no rate")
	c.Add(7)
	require.EqualValues(t, 7, c.Sum(now.Add(2*time.Minute), time.Minute), "a sum does not wait for a sample")
}

func TestASteadyLoadHasItsRateAtEveryMoment(t *testing.T) {
	t.Parallel()
	const perSecond, step = 1000, 100 * time.Millisecond
	var c Counter
	start := time.Date(2025, 3, 1, 0, 0, 5, 0, time.UTC)
	const idle = time.Hour // between two loads, which no sample marks
	for elapsed := step; elapsed < idle+15*time.Minute; elapsed += step {
		now := start.Add(elapsed)
		if elapsed < time.Second || elapsed > idle {
			c.Add(perSecond / 10)
		}
		if elapsed%SampleInterval == 0 {
			c.sample(now)
		}
		for _, window := range []time.Duration{RateWindow, time.Minute, 10 * time.Minute} {
			if elapsed > idle {
				want := perSecond * min(elapsed-idle, window).Seconds() / window.Seconds()
				require.InEpsilon(t, want, c.Rate(now, window), 0.02, "over %v at %v", window, elapsed)
			}
		}
	}
}

func TestOnlyApplicationsTrafficIsInTheBrokersRates(t *testing.T) {
	t.Parallel()
	var s Stats
	for _, topic := range []string{"orders", "%RETRY%g", "%DLQ%g", "%MARK%g", "RMQ_SYS_TRACE_TOPIC"} {
		s.Stored(topic, Amount{Requests: 1, Messages: 1})
		require.EqualValues(t, 1, s.Topic(topic).Messages.Total())
	}
	s.Delivered("g", "orders", 1, 10)
	s.Delivered("TOOLS_CONSUMER", "orders", 50, 500)
	require.EqualValues(t, 1, s.In.Messages.Total())
	require.EqualValues(t, 1, s.Out.Messages.Total())
}

func TestHistogramIsCumulative(t *testing.T) {
	t.Parallel()
	var h Histogram
	require.Zero(t, h.Distribution().Quantile(0.99))
	h.Observe(time.Millisecond, 98)
	h.Observe(200*time.Millisecond, 1)
	h.Observe(time.Minute, 1)
	d := h.Distribution()
	require.EqualValues(t, 100, d.Count)
	require.Equal(t, time.Minute+298*time.Millisecond, d.Sum)
	require.Equal(t, Bucket{10 * time.Second, 99}, d.Buckets[len(d.Buckets)-1])
	require.Equal(t, time.Millisecond, d.Quantile(0.5))
	require.Equal(t, 200*time.Millisecond, d.Quantile(0.99))
}

func TestForgetting(t *testing.T) {
	t.Parallel()
	var s Stats
	s.Topic("a").Add(1, 10)
	s.Delivered("g", "a", 1, 10)
	s.Delivered("g", "b", 2, 20)
	s.Delivered("h", "b", 3, 30)
	s.ForgetTopic("a")
	s.ForgetGroup("h")
	require.Empty(t, s.Topics())
	require.Len(t, s.Subscriptions(), 1)
	require.EqualValues(t, 20, s.FindConsumption("g", "b").Bytes.Total())
	require.EqualValues(t, 6, s.Out.Messages.Total())
}
