package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"

	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/exporter"
)

func newExporterCommand() *cobra.Command {
	c := newClientCommand("exporter", "Serve a cluster's lag, rates and dead letters to Prometheus", "rmq exporter -n 10.0.0.5:9876",
		"rmq exporter --listen 0.0.0.0:5558").scoped()
	c.Long = c.Short + ".\n\nIt asks the cluster at each scrape, and works with Apache's brokers as with the bundled one."
	addr := c.Flags().String("listen", "127.0.0.1:5558", "serve /metrics, without a password, at this `host:port`")
	return c.runs(func(ctx context.Context, _ []string) error {
		ln, err := net.Listen("tcp", *addr)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		log := newLogger(c.ErrOrStderr(), logrus.WarnLevel, false)
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", exporter.Handler(c.admin, func(err error) { log.WithError(err).Warn("a scrape is not complete") }, c.scope()...))
		mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
		server := newScrapeServer(mux, exporter.MaxTime+scrapeTimeout)
		defer context.AfterFunc(ctx, func() { server.Close() })()
		fmt.Fprintf(c.OutOrStdout(), "Metrics     http://%s/metrics\n", ln.Addr())
		if err := server.Serve(netutil.LimitListener(ln, maxScrapers)); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
