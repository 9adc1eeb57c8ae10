package bench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

// sample is one round.
type sample struct {
	messages                   int
	elapsed, p50, p99          time.Duration
	rate                       float64 // messages per second
	clientCPU, brokerCPU       float64 // µs per message
	clientMemory, brokerMemory float64 // bytes at the peak
}

func sampleOf(report load.Report, client, broker meter) sample {
	n := float64(report.Messages)
	return sample{
		messages: report.Messages, elapsed: report.Elapsed, p50: report.P50, p99: report.P99,
		rate:      n / report.Elapsed.Seconds(),
		clientCPU: micros(client.cpu) / n, brokerCPU: micros(broker.cpu) / n,
		clientMemory: client.peak, brokerMemory: broker.peak,
	}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// metric is one figure of a sample.
type metric struct {
	name, unit string
	of         func(sample) float64
	moreIsGood bool
}

func rate() metric {
	return metric{"rate", "/s", func(s sample) float64 { return s.rate }, true}
}

func cost(name, unit string, of func(sample) float64) metric {
	return metric{name, " " + unit, of, false}
}

func p50() metric { return cost("p50", "µs", func(s sample) float64 { return micros(s.p50) }) }
func p99() metric { return cost("p99", "µs", func(s sample) float64 { return micros(s.p99) }) }
func clientCPU() metric {
	return cost("client CPU", "µs", func(s sample) float64 { return s.clientCPU })
}
func brokerCPU() metric {
	return cost("broker CPU", "µs", func(s sample) float64 { return s.brokerCPU })
}
func clientMemory() metric {
	return cost("memory", "MiB", func(s sample) float64 { return s.clientMemory / (1 << 20) })
}
func brokerMemory() metric {
	return cost("memory", "MiB", func(s sample) float64 { return s.brokerMemory / (1 << 20) })
}
func duration() metric {
	return cost("time", "ms", func(s sample) float64 { return micros(s.elapsed) / 1000 })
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
	for _, m := range []metric{p99(), clientCPU(), brokerCPU()} {
		if value := r.median(k, m); value > 0 {
			text += fmt.Sprintf(", %s %s%s", m.name, figure(value), m.unit)
		}
	}
	return text
}

// Markdown returns the tables: the targets, and then every row that was measured.
func (r *Results) Markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n", r.setting)
	r.writeTargets(&out)
	r.writeRows(&out, "Sending", true, p50(), p99())
	r.writeRows(&out, "Consuming", false)
	return out.String()
}

func (r *Results) writeRows(out *strings.Builder, title string, sends bool, latencies ...metric) {
	header := []string{"Work", "Client", "Broker", "Messages/s", "Slowest–fastest round"}
	for _, m := range latencies {
		header = append(header, m.name+", µs")
	}
	header = append(header, "Client CPU, µs", "Broker CPU, µs", "Client, MiB", "Broker, MiB")
	var rows [][]string
	for _, s := range scenarios() {
		work := s.title
		for _, b := range []broker{apache5, proxy, gateway, bundled, noBroker} {
			for _, c := range s.clients[b] {
				k := key{s.name, b, c}
				if s.work.Sends() != sends || len(r.samples[k]) == 0 {
					continue
				}
				row := []string{work, c.title(), b.title(), figure(r.median(k, rate())), r.spread(k)}
				for _, m := range slices.Concat(latencies, []metric{clientCPU(), brokerCPU(), clientMemory(), brokerMemory()}) {
					row = append(row, figure(r.median(k, m)))
				}
				rows, work = append(rows, row), ""
			}
		}
	}
	writeTable(out, title, header, rows)
}

func writeTable(out *strings.Builder, title string, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n### %s\n\n| %s |\n|%s\n", title, strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
	}
}

func (c client) title() string {
	return map[client]string{sdk: "SDK", sdkBatched: "SDK, batching", java: "Java", clientGo: "client-go", grpcGo: "Apache's gRPC Go", bare: "Bare limit"}[c]
}

func (b broker) title() string {
	return map[broker]string{apache5: "Apache", proxy: "Apache's proxy", gateway: "bundled gateway", bundled: "bundled", noBroker: "none"}[b]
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
