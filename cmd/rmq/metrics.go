package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/server/metrics"
)

// scrapeTimeout bounds reading a request for metrics, and answering it.
const scrapeTimeout = 30 * time.Second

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
		server := &http.Server{
			Handler: metrics.Handler(srv), ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout,
			IdleTimeout: 4 * scrapeTimeout, MaxHeaderBytes: 16 << 10,
		}
		go func() {
			if err := server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
				fmt.Fprintln(c.ErrOrStderr(), "The metrics are no longer served:", err)
			}
		}()
		fmt.Fprintf(c.OutOrStdout(), "Metrics     http://%s/metrics\n", ln.Addr())
		return server.Close, nil
	}
}
