package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	clearScreen = "\x1b[H\x1b[2J"
	minInterval = 100 * time.Millisecond
)

func newGroupLagCommand() *cobra.Command {
	c := newClientCommand("lag [GROUP]", "Show how far a group is behind in each queue, or every group in all", "rmq group lag billing",
		"rmq group lag --all --watch").scoped()
	all := c.Flags().BoolP("all", "a", false, "show one line for each group")
	watch := c.Flags().BoolP("watch", "w", false, "show it again and again, until interrupted; with --json as JSON Lines")
	interval := c.Flags().Duration("interval", 2*time.Second, "the pause between two looks of --watch")
	return c.runs(func(ctx context.Context, args []string) error {
		switch {
		case *all == (len(args) == 1):
			return errors.New("name either a GROUP or --all")
		case *interval < minInterval:
			return fmt.Errorf("--interval must be at least %v", minInterval)
		case *all:
			return showLag(c, *watch, *interval, func() ([]admin.Backlog, *terminal.Table, error) {
				backlogs, err := c.admin.Backlogs(ctx, c.scope()...)
				return backlogs, backlogsTable(backlogs, err), err
			})
		}
		return showLag(c, *watch, *interval, func() (admin.Backlog, *terminal.Table, error) {
			backlog, err := c.admin.Backlog(ctx, args[0], c.scope()...)
			if err == nil && backlog.State == admin.GroupNeverRan {
				err = c.requireGroup(ctx, args[0])
			}
			return backlog, backlogTable(backlog), err
		})
	})
}

// showLag looks once, or with watch until it is interrupted. Then a failure is shown in place of the figures, and ends nothing.
func showLag[T any](c *clientCommand, watch bool, interval time.Duration, look func() (T, *terminal.Table, error)) error {
	for ctx, out := c.Context(), c.OutOrStdout(); ; {
		result, table, err := look()
		switch {
		case !watch:
			return show(c, result, err, table)
		case ctx.Err() != nil:
			return nil
		case c.json:
			frame := struct {
				Time  time.Time `json:"time"`
				Lag   T         `json:"lag"`
				Error string    `json:"error,omitempty"`
			}{Time: time.Now(), Lag: result}
			if err != nil {
				frame.Error = err.Error()
			}
			err = terminal.WriteJSON(out, frame, false)
		default:
			if terminal.Is(out) {
				fmt.Fprint(out, clearScreen)
			}
			fmt.Fprintln(out, time.Now().Format(time.RFC3339))
			if err := show(c, result, err, table); err != nil {
				fmt.Fprintln(out, terminal.SafeLines(err.Error()))
			}
			_, err = fmt.Fprintln(out)
		}
		if err != nil || syncx.Sleep(ctx, interval) != nil {
			return err
		}
	}
}

func backlogsTable(backlogs []admin.Backlog, failed error) *terminal.Table {
	table := terminal.NewTable("GROUP", "STATE", "MEMBERS", "LAG", "OLDEST WAITING", "CONSUMED/S")
	for _, b := range backlogs {
		switch {
		case len(b.Queues) == 0:
			table.Add(b.Group, string(b.State), b.Members, "", "", "")
		case failed != nil:
			table.Add(b.Group, string(b.State), b.Members, fmt.Sprint("at least ", b.Total), ageOf(b.WaitingSince), b.Rate)
		default:
			table.Add(b.Group, string(b.State), b.Members, b.Total, ageOf(b.WaitingSince), b.Rate)
		}
	}
	return table
}

func backlogTable(b admin.Backlog) *terminal.Table {
	if len(b.Queues) == 0 {
		return sentence(cmp.Or(map[admin.GroupState]string{
			admin.GroupNeverRan:     b.Group + " has never run, or keeps its offsets elsewhere, so its lag is not known.",
			admin.GroupBroadcasting: b.Group + " broadcasts, and its members keep their own offsets, so its lag is not known.",
		}[b.State], "The brokers that answered have no offsets of "+b.Group+", so its lag is not known."))
	}
	table := lagTable(b.Lag)
	if !b.WaitingSince.IsZero() {
		table.Add("oldest waiting", "", "", ageOf(b.WaitingSince))
	}
	return table
}

func lagTable(lag admin.Lag) *terminal.Table {
	table := terminal.NewTable("QUEUE", "OFFSET", "MAX", "LAG", "LAST CONSUMED WAS STORED", "HELD")
	for _, q := range lag.Queues {
		table.Add(q.Queue, q.Offset, q.MaxOffset, q.Lag, q.LastStoredAt, q.Held)
	}
	table.Add("total", "", "", lag.Total)
	return table
}

func ageOf(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return max(time.Since(t), 0).Round(time.Second).String()
}
