package bench

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

// sample is one round.
type sample struct {
	messages                            int
	elapsed, inHandlers, p50, p99, p999 time.Duration
	rate                                float64 // messages per second
	clientCPU, brokerCPU                float64 // µs per message
	clientMemory, brokerMemory          float64 // bytes at the peak
}

func sampleOf(report load.Report, client, broker meter) sample {
	n := float64(report.Messages)
	return sample{
		messages: report.Messages, elapsed: report.Elapsed, p50: report.P50, p99: report.P99, p999: report.P999, inHandlers: report.InHandlers,
		rate:      n / report.Elapsed.Seconds(),
		clientCPU: micros(client.cpu) / n, brokerCPU: micros(broker.cpu) / n,
		clientMemory: client.peak, brokerMemory: broker.peak,
	}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// metric is one figure of a sample. Its name heads a column.
type metric struct {
	name string
	of   func(sample) float64
}

// workers is every client's default.
const workers = 20

func rate() metric { return metric{"Messages/s", func(s sample) float64 { return s.rate }} }
func p50() metric  { return metric{"p50, µs", func(s sample) float64 { return micros(s.p50) }} }
func p99() metric  { return metric{"p99, µs", func(s sample) float64 { return micros(s.p99) }} }
func p999() metric { return metric{"p99.9, µs", func(s sample) float64 { return micros(s.p999) }} }
func clientCPU() metric {
	return metric{"Client CPU, µs", func(s sample) float64 { return s.clientCPU }}
}
func brokerCPU() metric {
	return metric{"Broker CPU, µs", func(s sample) float64 { return s.brokerCPU }}
}
func duration() metric {
	return metric{"Time, ms", func(s sample) float64 { return micros(s.elapsed) / 1000 }}
}

func clientMemory() metric {
	return metric{"Client, MiB", func(s sample) float64 { return s.clientMemory / (1 << 20) }}
}

func brokerMemory() metric {
	return metric{"Broker, MiB", func(s sample) float64 { return s.brokerMemory / (1 << 20) }}
}

func busyWorkers() metric {
	return metric{"Workers busy, %", func(s sample) float64 { return 100 * s.inHandlers.Seconds() / s.elapsed.Seconds() / workers }}
}

func clientLoad() metric {
	return metric{"Client, % of a core", func(s sample) float64 { return s.clientCPU * s.rate / 1e4 }}
}

// Results are the rounds of a run.
type Results struct {
	setting string
	samples map[key][]sample
}

func (r *Results) sorted(k key, m metric) []float64 {
	var values []float64
	for _, s := range r.samples[k] {
		values = append(values, m.of(s))
	}
	slices.Sort(values)
	return values
}

// median is 0 for what was not measured.
func (r *Results) median(k key, m metric) float64 {
	values := r.sorted(k, m)
	if len(values) == 0 {
		return 0
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (r *Results) spread(k key) string {
	rates := r.sorted(k, rate())
	return figure(rates[0]) + "–" + figure(rates[len(rates)-1])
}

func (r *Results) summary(k key) string {
	text := r.spread(k) + "/s"
	for _, m := range []metric{p50(), p99(), p999(), busyWorkers(), clientCPU(), brokerCPU(), clientMemory()} {
		if value := r.median(k, m); value > 0 {
			text += fmt.Sprintf("; %s: %s", m.name, figure(value))
		}
	}
	return text
}

func (c client) title() string {
	return map[client]string{sdk: "SDK", sdkBatched: "SDK, batching", java: "Java", javaTuned: "Java, tuned", clientGo: "client-go", grpcGo: "Apache's gRPC Go", bare: "Bare limit"}[c]
}

func (b broker) title() string {
	return map[broker]string{apache5: "Apache", distant: "Apache", proxy: "Apache's proxy", gateway: "bundled gateway", bundled: "bundled", noBroker: "none"}[b]
}

// figure rounds to three digits, and groups thousands.
func figure(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64) // reads whatever FormatFloat writes
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	if rounded >= 1000 {
		for i := len(text) - 3; i > 0; i -= 3 {
			text = text[:i] + "," + text[i:]
		}
	}
	return text
}
