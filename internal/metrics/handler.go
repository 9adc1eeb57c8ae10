// Package metrics serves a bundled broker's figures to Prometheus. Only the rmq program links it.
package metrics

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/broker"
)

// maxScrapes bounds the scrapes served at once. Further ones get 503.
const maxScrapes = 4

type source interface {
	Snapshot() broker.Snapshot
	Health() error
}

// Handler serves GET /metrics and /healthz for the server's broker. Without a broker it serves nothing.
func Handler(server *devserver.Server) http.Handler {
	b := broker.Observed(server)
	if b == nil {
		return http.NotFoundHandler()
	}
	return handlerFor(b)
}

func handlerFor(b source) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(newCollector(b.Snapshot, maxSeries),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if err := b.Health(); err != nil {
			http.Error(w, "sends are refused: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
