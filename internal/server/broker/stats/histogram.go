package stats

import (
	"time"

	"go.uber.org/atomic"
)

const bucketCount = 19

// bounds includes every bound of Apache's put latency histogram.
func bounds() [bucketCount]time.Duration {
	const us, ms = time.Microsecond, time.Millisecond
	return [...]time.Duration{
		100 * us, 300 * us, ms, 3 * ms, 5 * ms, 7 * ms, 10 * ms, 30 * ms, 50 * ms, 100 * ms,
		200 * ms, 250 * ms, 500 * ms, 1000 * ms, 2000 * ms, 3000 * ms, 4000 * ms, 5000 * ms, 10000 * ms,
	}
}

// Histogram counts durations. The zero value is ready to use.
type Histogram struct {
	counts [bucketCount + 1]atomic.Uint64
	sum    atomic.Duration
	max    Longest
}

// Observe counts n events that each took d.
func (h *Histogram) Observe(d time.Duration, n int) {
	i, limits := 0, bounds()
	for i < bucketCount && d > limits[i] {
		i++
	}
	h.counts[i].Add(uint64(n))
	h.sum.Add(d * time.Duration(n))
	h.max.Observe(d)
}

// Distribution is a Histogram at one moment.
type Distribution struct {
	Count    uint64
	Sum, Max time.Duration
	Buckets  []Bucket
}

// Bucket counts every event that took no longer than UpTo, as Prometheus does.
type Bucket struct {
	UpTo  time.Duration
	Count uint64
}

func (h *Histogram) Distribution() Distribution {
	d := Distribution{Sum: h.sum.Load(), Max: h.max.Load()}
	for i, limit := range bounds() {
		d.Count += h.counts[i].Load()
		d.Buckets = append(d.Buckets, Bucket{limit, d.Count})
	}
	d.Count += h.counts[bucketCount].Load()
	return d
}

// Quantile returns the bound of the bucket that holds quantile q, the last bound if it lies beyond, or 0 with no events.
func (d Distribution) Quantile(q float64) time.Duration {
	if d.Count == 0 {
		return 0
	}
	for _, b := range d.Buckets {
		if float64(b.Count) >= q*float64(d.Count) {
			return b.UpTo
		}
	}
	return d.Buckets[len(d.Buckets)-1].UpTo
}

// Longest keeps the longest duration that it has seen.
type Longest struct{ atomic.Duration }

func (l *Longest) Observe(d time.Duration) {
	for seen := l.Load(); d > seen && !l.CompareAndSwap(seen, d); {
		seen = l.Load()
	}
}
