// Package meter keeps rates and mean times over a sliding period, without a goroutine.
package meter

import (
	"sync"
	"time"
)

const slots = 60

// Meter sums the samples of the last period, in 60 steps.
type Meter struct {
	epoch time.Time
	step  time.Duration

	mu    sync.Mutex
	slots []slot // nil until the first sample
}

type slot struct {
	step    int64
	samples int64
	items   int64
	took    time.Duration
}

// Reading covers the last period, or the meter's life if that is shorter.
type Reading struct {
	Samples   int64
	Items     int64
	Took      time.Duration // in all
	PerSecond float64       // items
}

// Mean is the time per sample.
func (r Reading) Mean() time.Duration { return r.Took / time.Duration(max(r.Samples, 1)) }

func New(period time.Duration) *Meter { return &Meter{epoch: time.Now(), step: period / slots} }

// Add records one sample that handled items and ended at the given time.
func (m *Meter) Add(at time.Time, items int, took time.Duration) {
	step := max(int64(at.Sub(m.epoch)/m.step), 0)
	m.mu.Lock()
	if m.slots == nil {
		m.slots = make([]slot, slots)
	}
	s := &m.slots[step%slots]
	if s.step < step {
		*s = slot{step: step}
	}
	s.samples++
	s.items += int64(items)
	s.took += took
	m.mu.Unlock()
}

func (m *Meter) Read() Reading {
	age := time.Since(m.epoch)
	oldest := max(int64(age/m.step)-slots+1, 0)
	var r Reading
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.slots {
		if s.step >= oldest {
			r.Samples += s.samples
			r.Items += s.items
			r.Took += s.took
		}
	}
	r.PerSecond = float64(r.Items) / max(age-time.Duration(oldest)*m.step, time.Second).Seconds()
	return r
}
