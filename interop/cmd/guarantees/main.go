// Command guarantees runs a workload under faults and checks the promises of docs/guarantees.md.
// Its status is 1 if one was broken, and it then keeps the logs.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

func main() {
	workload.BecomeMemberIfAsked()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "guarantees:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	scenarios := guarantees.Scenarios()
	names := strings.Join(slices.Sorted(maps.Keys(scenarios)), ", ")
	name := flag.String("scenario", "bundled", "one of "+names)
	seed := flag.Uint64("seed", 1, "fixes the faults and the messages")
	faults := flag.Uint("faults", 0, "the least number of faults (default: each kind once, and an operator's actions twice)")
	messages := flag.Uint("messages", 0, "the least number of acknowledged messages")
	rate := flag.Uint("rate", 0, "messages offered per second (default: 2000, or 300 on Apache; half that for an operator's actions)")
	only := flag.String("only", "", "the scenario's kinds of fault to keep, separated by commas (default: all)")
	flag.Parse()
	s, ok := scenarios[*name]
	if !ok {
		return fmt.Errorf("scenario %q is not one of %s", *name, names)
	}
	if *only != "" {
		if s, err = s.Only(strings.Split(*only, ",")...); err != nil {
			return err
		}
	}
	s.Seed, s.Messages, s.Faults, s.Rate = *seed, int(*messages), cmp.Or(int(*faults), s.Faults), cmp.Or(int(*rate), s.Rate)
	s.Log = os.Stderr
	if s.Dir, err = os.MkdirTemp("", "guarantees-"); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "logs are in", s.Dir)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	began := time.Now()
	report, err := s.Check(ctx)
	if report != nil {
		fmt.Printf("%s, seed %d, %v\n%v", *name, s.Seed, time.Since(began).Round(time.Second), report)
		if len(report.Findings) > 0 {
			err = errors.Join(err, errors.New("a promise was broken"))
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nthe logs stay in %s", err, s.Dir)
	}
	return os.RemoveAll(s.Dir)
}
