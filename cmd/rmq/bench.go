package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/loadgen"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func newBenchCommand() *cobra.Command {
	c := newClientCommand("bench", "Measure acknowledged sends and consumption", "rmq bench", "rmq bench --callers 1,64,1024 --count 500000").scoped()
	c.Long = c.Short + ".\n\nEach run makes a topic and a group of its own, sends, consumes and counts every message, and deletes both."
	var load loadgen.Load
	c.Flags().IntVarP(&load.Messages, "count", "c", 100_000, "messages per run")
	c.Flags().IntVar(&load.Size, "size", 1024, "`bytes` per body")
	callers := c.Flags().IntSlice("callers", []int{64}, "goroutines that send at once; one run for each `number`")
	queues := c.Flags().IntP("queues", "q", 8, "queues per broker")
	batching := c.Flags().Bool("auto-batch", false, "join waiting sends into batches")
	return c.runs(func(ctx context.Context, _ []string) error {
		if load.Messages < 1 || load.Messages > loadgen.MaxMessages || load.Size < loadgen.MinSize || load.Size > protocol.DefaultMaxBodySize {
			return fmt.Errorf("--count is 1 to %d, and --size %d to %d", loadgen.MaxMessages, loadgen.MinSize, protocol.DefaultMaxBodySize)
		}
		if slices.Min(*callers) < 1 || slices.Max(*callers) > maxBenchCallers {
			return fmt.Errorf("--callers is 1 to %d", maxBenchCallers)
		}
		if *queues < 1 {
			return errNoQueues
		}
		var options []producer.Option
		if *batching {
			options = append(options, producer.WithAutoBatching())
		}
		sender, err := producer.New(c.client, options...)
		if err != nil {
			return err
		}
		var runs []benchRun
		table := terminal.NewTable("CALLERS", "SENT/S", "P50", "P99", "CONSUMED/S")
		for _, load.Callers = range *callers {
			run, err := c.bench(ctx, sender, load, *queues)
			if err != nil {
				return err
			}
			runs = append(runs, run)
			table.Add(run.Callers, int(run.Send.Rate), run.Send.P50.Round(time.Microsecond), run.Send.P99.Round(time.Microsecond), int(run.Consume.Rate))
		}
		return show(c, runs, nil, table)
	})
}

const maxBenchCallers = 1 << 16

type benchRun struct {
	Callers int            `json:"callers"`
	Send    loadgen.Result `json:"send"`
	Consume loadgen.Result `json:"consume"`
}

func (c *clientCommand) bench(ctx context.Context, sender producer.Sender, load loadgen.Load, queues int) (run benchRun, err error) {
	name := "rmq-bench-" + uuid.NewString()
	if err := c.admin.CreateTopic(ctx, name, admin.TopicConfig{WriteQueues: queues}, c.scope()...); err != nil {
		return run, err
	}
	defer func() { err = errors.Join(err, c.admin.DeleteTopic(context.WithoutCancel(ctx), name)) }()
	if err := c.admin.CreateGroup(ctx, name, admin.GroupConfig{}, c.scope()...); err != nil {
		return run, err
	}
	defer func() { err = errors.Join(err, c.admin.DeleteGroup(context.WithoutCancel(ctx), name)) }()
	progress := terminal.NewProgress(c.ErrOrStderr(), "sending, then consuming", 2*int64(load.Messages))
	defer progress.Done()
	load.Topic, load.Progress, run.Callers = name, progress.Add, load.Callers
	if run.Send, err = load.Send(ctx, sender); err == nil {
		run.Consume, err = load.Consume(ctx, c.client, name)
	}
	return run, err
}
