// Command bench measures the SDK and the bundled broker side by side with Apache's, and prints Markdown tables.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/bench"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	config := bench.Config{Progress: os.Stderr}
	only := flag.String("run", "", "measure only the SCENARIO/BROKER/CLIENT names that match this `regexp`, such as 'push/bundled'")
	out := flag.String("out", "", "keep the tables so far in this `file`")
	limit := flag.Duration("limit", 50*time.Minute, "stop after this long, and print what was measured")
	flag.IntVar(&config.Rounds, "rounds", 5, "rounds to take the median of")
	flag.DurationVar(&config.Round, "round", time.Second, "length of a round of sending")
	flag.DurationVar(&config.WarmUp, "warm-up", 90*time.Second, "load for each new JVM before it is measured")
	flag.IntVar(&config.Backlog, "backlog", 400_000, "messages in the usual backlog")
	flag.BoolVar(&config.Small, "small", false, "give Apache small files and a quick start; its figures then mean nothing")
	flag.Parse()
	if config.Only, err = regexp.Compile(*only); err != nil {
		return err
	}
	config.Save = func(results *bench.Results) error {
		if *out == "" {
			return nil
		}
		return os.WriteFile(*out, []byte(results.Markdown()), 0o644)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *limit)
	defer cancel()
	results, err := bench.Run(ctx, config)
	if results != nil {
		fmt.Print(results.Markdown())
	}
	return err
}
