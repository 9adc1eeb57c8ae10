package bench

import (
	"fmt"
	"math"
	"strings"
)

// target bounds the ratio of one row's figure to the best figure among its rivals.
type target struct {
	title    string
	row      key
	rivals   []key
	metric   metric
	min, max float64
}

// flat is how much a cost may grow and still count as flat, and how far the control may differ.
const flat = 1.25

func atLeast(ratio float64, title string, row key, m metric, rivals ...key) target {
	return target{title, row, rivals, m, ratio, math.Inf(1)}
}

func atMost(ratio float64, title string, row key, m metric, rivals ...key) target {
	return target{title, row, rivals, m, 0, ratio}
}

func peers(scenario string) []key {
	return []key{{scenario, apache5, java}, {scenario, apache5, clientGo}}
}

func targets() []target {
	var all []target
	// versus adds a rate to beat, and for sends a p99 that is no worse.
	versus := func(ratio float64, title string, row key, rivals ...key) {
		all = append(all, atLeast(ratio, title, row, rate(), rivals...))
		if row.scenario != "push" {
			all = append(all, atMost(1, "", row, p99(), rivals...))
		}
	}
	add := func(t ...target) { all = append(all, t...) }

	versus(1.7, "SDK on Apache, 64 callers", key{"send-64", apache5, sdk}, peers("send-64")...)
	add(atMost(1.0/4, "", key{"send-64", apache5, sdk}, clientCPU(), peers("send-64")...))
	versus(5, "SDK on Apache, 64 callers, batching", key{"send-64", apache5, sdkBatched}, peers("send-64")...)
	versus(1.2, "SDK on Apache, 1 caller", key{"send-1", apache5, sdk}, peers("send-1")...)
	versus(1.5, "SDK on Apache, push", key{"push", apache5, sdk}, peers("push")...)
	add(atMost(1.0/3, "", key{"push", apache5, sdk}, clientCPU(), peers("push")...))

	versus(8, "SDK on bundled, 64 callers", key{"send-64", bundled, sdk}, peers("send-64")...)
	add(atLeast(0.6, "", key{"send-64", bundled, sdk}, rate(), key{"send-64", noBroker, bare}))
	versus(4, "SDK on bundled, 1 caller", key{"send-1", bundled, sdk}, peers("send-1")...)
	add(atLeast(0.7, "", key{"send-1", bundled, sdk}, rate(), key{"send-1", noBroker, bare}))
	versus(6, "SDK on bundled, 64 callers, sync flush", key{"sync-flush", bundled, sdk}, peers("sync-flush")...)
	versus(4, "SDK on bundled, push", key{"push", bundled, sdk}, peers("push")...)

	// Where the proxy is the limit, the target for CPU stands in for the one for the rate.
	for _, pairing := range []struct {
		title string
		row   key
	}{
		{"SDK over gRPC, 64 callers", key{"grpc-send", proxy, sdk}},
		{"SDK over gRPC, push", key{"grpc-push", proxy, sdk}},
	} {
		rivals := []key{{pairing.row.scenario, proxy, java}, {pairing.row.scenario, proxy, grpcGo}}
		add(atLeast(1.5, pairing.title, pairing.row, rate(), rivals...), atMost(1.0/2, "", pairing.row, clientCPU(), rivals...))
	}

	javaOnApache := key{"send-64", apache5, java}
	versus(1.7, "Java on bundled, 64 callers", key{"send-64", bundled, java}, javaOnApache)
	add(atMost(1.0/5, "", key{"send-64", bundled, java}, brokerCPU(), javaOnApache),
		atMost(1.0/250, "A whole `rmqtest` test; Apache's start", key{startUp, bundled, sdk}, duration(), key{startUp, apache5, java}),
		atMost(1.0/25, "`rmq dev`, idle", key{idle, bundled, sdk}, brokerMemory(), key{startUp, apache5, java}),
		atMost(1.0/20, "`rmq dev`, idle; Apache with its proxy", key{idle, bundled, sdk}, brokerMemory(), key{idle, proxy, java}),
		atLeast(3, "Apache's gRPC client for Go on the gateway, 64 callers", key{"grpc-send", gateway, grpcGo}, rate(), key{"grpc-send", proxy, grpcGo}))

	for _, growth := range []struct{ title, large, small string }{
		{"sends, 1,000 queues against 8", "send-queues", "send-few"},
		{"push, 1,000 queues against 8", "push-queues", "push-few"},
		{"cold push, tenfold backlog against the usual", "push-tenfold", "push-cold"},
	} {
		large, small := key{growth.large, bundled, sdk}, key{growth.small, bundled, sdk}
		add(atMost(flat, "Flat cost: "+growth.title, large, clientCPU(), small), atMost(flat, "", large, brokerCPU(), small))
	}
	return append(all, target{"Control: Java on Apache, last against first", key{"control", apache5, java}, []key{javaOnApache}, rate(), 1 / flat, flat})
}

// best returns the rival with the best figure. The figure is 0 unless all of them were measured.
func (r *Results) best(t target) (rival key, best float64) {
	for _, k := range t.rivals {
		switch value := r.median(k, t.metric); {
		case value == 0:
			return k, 0
		case best == 0 || (value > best) == t.metric.moreIsGood:
			rival, best = k, value
		}
	}
	return rival, best
}

func (r *Results) writeTargets(out *strings.Builder) {
	var rows [][]string
	title := ""
	for _, t := range targets() {
		if t.title != "" {
			title = t.title
		}
		value := r.median(t.row, t.metric)
		rival, best := r.best(t)
		if value == 0 || best == 0 {
			continue
		}
		verdict := "**missed**"
		if ratio := value / best; t.min <= ratio && ratio <= t.max {
			verdict = "met"
		}
		against := fmt.Sprintf("%s%s (%s)", figure(best), t.metric.unit, rival.title())
		rows = append(rows, []string{title, t.metric.name, figure(value) + t.metric.unit, against, t.format(value / best), t.goal(), verdict})
		title = ""
	}
	writeTable(out, "Targets", []string{"Pairing", "Figure", "Measured", "Compared with", "Ratio", "Target", "Result"}, rows)
}

func (k key) title() string {
	switch {
	case k.client == bare:
		return "bare limit"
	case k.scenario == startUp:
		return "Apache's two servers"
	}
	return k.client.title() + " on " + k.broker.title()
}

// format writes a cost that must be a fraction of its rival's as that fraction.
func (t target) format(ratio float64) string {
	if t.max < 1 {
		return "1/" + figure(1/ratio)
	}
	return figure(ratio) + "×"
}

func (t target) goal() string {
	switch {
	case t.min == 0:
		return "≤ " + t.format(t.max)
	case math.IsInf(t.max, 1):
		return "≥ " + t.format(t.min)
	}
	return t.format(t.min) + " to " + t.format(t.max)
}
