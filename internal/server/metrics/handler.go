// Package metrics serves a bundled broker's figures to Prometheus. Only the rmq program links it.
package metrics

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
)

// maxScrapes bounds the scrapes served at once. Further ones get 503.
const maxScrapes = 4

type source interface {
	Snapshot() broker.Snapshot
	Health() error
}

// Handler serves GET /metrics and /healthz for the server's brokers.
func Handler(server *devserver.Server) http.Handler {
	return handlerFor(broker.Observed(server)...)
}

func handlerFor[S source](brokers ...S) http.Handler {
	registry := prometheus.NewRegistry()
	for i, b := range brokers {
		var labels prometheus.Labels
		if len(brokers) > 1 { // The replicas of a group share a name, and here an instance too.
			labels = prometheus.Labels{"replica": strconv.Itoa(i)}
		}
		prometheus.WrapRegistererWith(labels, registry).MustRegister(newCollector(b.Snapshot, maxSeries))
	}
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		for _, b := range brokers {
			if err := b.Health(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
