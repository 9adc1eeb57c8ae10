package bench

import (
	"fmt"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

// table shows the scenarios that it is the first to take.
type table struct {
	title   string
	takes   func(scenario) bool
	columns []metric
}

func tables() []table {
	costs := []metric{clientCPU(), brokerCPU(), clientMemory(), brokerMemory()}
	return []table{
		{"From send to handler", func(s scenario) bool { return s.work == load.Latency }, []metric{rate(), p50(), p99(), p999()}},
		{"Handlers that take time", func(s scenario) bool { return s.handler > 0 }, []metric{rate(), busyWorkers(), clientMemory()}},
		{"Across a network", func(s scenario) bool { return s.roundTrip > 0 }, []metric{rate(), clientCPU(), clientMemory()}},
		{"Many groups in one process", func(s scenario) bool { return s.work == load.Groups }, []metric{duration(), clientLoad(), clientMemory()}},
		{"Sending on loopback", func(s scenario) bool { return s.work.Sends() }, append([]metric{rate(), p50(), p99()}, costs...)},
		{"Consuming on loopback", func(scenario) bool { return true }, append([]metric{rate()}, costs...)},
	}
}

// Markdown returns a row for everything that was measured.
func (r *Results) Markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n", r.setting)
	shown := map[string]bool{}
	for _, t := range tables() {
		var rows [][]string
		for _, s := range scenarios() {
			if !shown[s.name] && t.takes(s) {
				shown[s.name], rows = true, append(rows, r.rows(s, t.columns)...)
			}
		}
		writeTable(&out, t.title, []string{"Work", "Client", "Broker"}, t.columns, rows)
	}
	columns := []metric{duration(), brokerMemory()}
	var rows [][]string
	for _, row := range []struct {
		title string
		key   key
	}{
		{"A whole `rmqtest` test", key{startUp, bundled, sdk}},
		{"`rmq dev`, idle", key{idle, bundled, sdk}},
		{"Apache's NameServer and broker", key{startUp, apache5, java}},
		{"The same with its proxy", key{idle, proxy, java}},
	} {
		if len(r.samples[row.key]) > 0 {
			rows = append(rows, append([]string{row.title}, r.cells(row.key, columns)...))
		}
	}
	writeTable(&out, "Starting a server", []string{"Server"}, columns, rows)
	return out.String()
}

func (r *Results) rows(s scenario, columns []metric) (rows [][]string) {
	work := strings.ToUpper(s.title[:1]) + s.title[1:]
	for _, b := range brokers() {
		where := b.title()
		if s.roundTrip > 0 {
			where += fmt.Sprintf(", %d ms", s.roundTrip.Milliseconds())
		}
		for _, c := range s.clients[b] {
			if k := (key{s.name, b, c}); len(r.samples[k]) > 0 {
				rows, work = append(rows, append([]string{work, c.title(), where}, r.cells(k, columns)...)), ""
			}
		}
	}
	return rows
}

// cells leaves what does not apply empty.
func (r *Results) cells(k key, columns []metric) []string {
	cells := make([]string, len(columns))
	for i, m := range columns {
		if value := r.median(k, m); value > 0 {
			cells[i] = figure(value)
		}
	}
	return cells
}

func writeTable(out *strings.Builder, title string, header []string, columns []metric, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	for _, m := range columns {
		header = append(header, m.name)
	}
	fmt.Fprintf(out, "\n### %s\n\n| %s |\n|%s\n", title, strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
	}
}
