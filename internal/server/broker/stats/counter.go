// Package stats counts a broker's traffic. Totals are exact at every moment. Where a window starts between two
// samples, the traffic between them is taken to be even.
package stats

import (
	"cmp"
	"math"
	"sort"
	"sync"
	"time"

	"go.uber.org/atomic"
)

// Counter is a total that remembers two days of its past. The zero value is ready to use.
type Counter struct {
	total atomic.Int64

	mu        sync.Mutex
	history   []sample // oldest first; nothing is added while the total stands still
	sampledAt int64    // Unix milliseconds, whether or not that added a sample
}

// sample is the total at unixMilli. It had stood at the previous sample's until grewFrom.
type sample struct {
	grewFrom  int64
	unixMilli int64
	total     int64
}

func (c *Counter) Add(n int) { c.total.Add(int64(n)) }

func (c *Counter) Total() int64 { return c.total.Load() }

// TotalAt returns the total at t, or as last sampled if t is later.
func (c *Counter) TotalAt(t time.Time) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	after := sort.Search(len(c.history), func(i int) bool { return c.history[i].unixMilli > t.UnixMilli() })
	var total int64
	if after > 0 {
		total = c.history[after-1].total
	}
	if after < len(c.history) {
		if next := c.history[after]; t.UnixMilli() > next.grewFrom {
			share := float64(t.UnixMilli()-next.grewFrom) / float64(next.unixMilli-next.grewFrom)
			total += int64(math.Round(share * float64(next.total-total)))
		}
	}
	return total
}

// Sum returns what was added in the window that ends now.
func (c *Counter) Sum(now time.Time, window time.Duration) int64 {
	before := c.TotalAt(now.Add(-window))
	return c.Total() - before
}

// Rate returns Sum per second.
func (c *Counter) Rate(now time.Time, window time.Duration) float64 {
	return float64(c.Sum(now, window)) / window.Seconds()
}

// sample records the total, and thins the history to the last sample of each period.
func (c *Counter) sample(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	total, last := c.Total(), cmp.Or(c.sampledAt, now.Add(-SampleInterval).UnixMilli())
	c.sampledAt = now.UnixMilli()
	if n := len(c.history); total == 0 || n > 0 && c.history[n-1].total == total {
		return
	}
	kept := c.history[:0]
	for i, s := range c.history {
		if i+1 == len(c.history) || !samePeriod(s, c.history[i+1], now) {
			kept = append(kept, s)
		} else {
			c.history[i+1].grewFrom = s.grewFrom
		}
	}
	kept = append(kept, sample{last, now.UnixMilli(), total})
	c.history = kept
}

func samePeriod(older, newer sample, now time.Time) bool {
	var period time.Duration
	switch age := now.Sub(time.UnixMilli(newer.unixMilli)); {
	case age > 49*time.Hour:
		return true
	case age > time.Hour:
		period = 15 * time.Minute // midnight falls on such a boundary in every time zone
	case age > time.Minute:
		period = time.Minute
	default:
		return false
	}
	return older.unixMilli/period.Milliseconds() == newer.unixMilli/period.Milliseconds()
}
