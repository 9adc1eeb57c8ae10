package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/server/metrics"
)

// scrapeTimeout bounds reading a request for metrics, and answering it.
const scrapeTimeout = 30 * time.Second

// maxScrapers keeps connections from taking a broker's file descriptors. Further ones wait.
const maxScrapers = 32

// newScrapeServer keeps no connection open, so that an idle scraper holds no place.
func newScrapeServer(handler http.Handler, limit time.Duration) *http.Server {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: scrapeTimeout, ReadTimeout: limit, WriteTimeout: limit, MaxHeaderBytes: 16 << 10}
	server.SetKeepAlivesEnabled(false)
	return server
}

func addBrokerMetrics(c *serverCommand) {
	addr := c.Flags().String("metrics-listen", "", "serve /metrics and /healthz, without a password, at this `host:port`")
	c.beside = func(srv *devserver.Server) (stop func() error, err error) {
		if *addr == "" {
			return nil, nil
		}
		ln, err := net.Listen("tcp", *addr)
		if err != nil {
			return nil, fmt.Errorf("--metrics-listen: %w", err)
		}
		server := newScrapeServer(metrics.Handler(srv), scrapeTimeout)
		go func() {
			if err := server.Serve(netutil.LimitListener(ln, maxScrapers)); !errors.Is(err, http.ErrServerClosed) {
				fmt.Fprintln(c.ErrOrStderr(), "The metrics are no longer served:", err)
			}
		}()
		fmt.Fprintf(c.OutOrStdout(), "Metrics     http://%s/metrics\n", ln.Addr())
		return server.Close, nil
	}
}
