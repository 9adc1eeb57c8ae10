package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/layoutfile"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

func newExportCommand() *cobra.Command {
	c := newClientCommand("export", "Print the topics and groups as YAML, for apply", "rmq export > cluster.yaml").scoped()
	c.Long = c.Short + ".\n\nOne on which the brokers disagree has an entry for each variant. If a broker fails, nothing is printed."
	return c.runs(func(ctx context.Context, _ []string) error {
		layout, err := c.admin.ExportLayout(ctx, c.scope()...)
		if isPartial(err) {
			return fmt.Errorf("%w\nNothing was exported. To export only the other brokers, name them with --broker", err)
		} else if err != nil {
			return err
		}
		uneven := slices.Concat(
			namesOf(layout.Topics, func(t admin.TopicLayout) (string, bool) { return "topic " + t.Name, len(t.Brokers) > 0 }),
			namesOf(layout.Groups, func(g admin.GroupLayout) (string, bool) { return "group " + g.Name, len(g.Brokers) > 0 }))
		if len(uneven) > 0 {
			fmt.Fprintf(c.ErrOrStderr(), "The brokers disagree on, or do not all have: %s.\n", strings.Join(slices.Compact(uneven), ", "))
		}
		if c.json {
			return terminal.WriteJSON(c.OutOrStdout(), layout, true)
		}
		return layoutfile.Write(c.OutOrStdout(), layout)
	})
}

func newApplyCommand() *cobra.Command {
	c := newClientCommand("apply", "Make the topics and groups as a file says", "rmq apply -f cluster.yaml --dry-run",
		"rmq apply -f cluster.yaml --shrink --prune").scoped().destructive()
	c.Long = c.Short + ".\n\nIt shows the differences and makes them, so a second run changes nothing. A setting that the file leaves out stays\n" +
		"as it is. It asks only before it shrinks or deletes, and does neither without its flag. \"rmq export\" shows the file's form."
	file := c.Flags().StringP("file", "f", "", "the YAML or JSON `file`, or - for standard input")
	dryRun := c.Flags().Bool("dry-run", false, "only show the differences")
	shrink := c.Flags().Bool("shrink", false, "lower the number of queues where the file has fewer")
	prune := c.Flags().Bool("prune", false, "delete the topics and groups that the file does not name, with their messages")
	_ = c.MarkFlagRequired("file") // It was added just above.
	return c.runs(func(ctx context.Context, _ []string) error {
		layout, err := c.readLayout(*file)
		if err != nil {
			return err
		}
		options := c.scope()
		if *shrink {
			options = append(options, admin.Shrink())
		}
		if *prune {
			options = append(options, admin.Prune())
		}
		plan, unread := c.admin.PlanLayout(ctx, layout, options...)
		if unread != nil && !isPartial(unread) {
			return unread
		}
		if *dryRun || countChanges(plan) == 0 {
			return show(c, plan, unread, planTables(plan, unread, "%s to make.")...)
		}
		return c.apply(ctx, plan, unread)
	})
}

func (c *clientCommand) readLayout(path string) (admin.Layout, error) {
	var in io.Reader
	if path == "-" {
		in, path = interruptible(c.Context(), c.InOrStdin()), "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return admin.Layout{}, err
		}
		defer file.Close()
		in = file
	}
	layout, err := layoutfile.Read(in)
	if err != nil {
		return layout, fmt.Errorf("%s: %w", path, err)
	}
	return layout, nil
}

func (c *clientCommand) apply(ctx context.Context, plan []admin.Change, unread error) error {
	if n := countChanges(plan, admin.ActionShrink, admin.ActionDelete); n > 0 {
		warning := "Of these changes, %d shrink or delete. Shrinking moves sharding keys, and what is deleted takes its messages, offsets and dead letters along."
		if err := c.confirm(planTable(plan), warning, n); err != nil {
			return err
		}
	}
	progress := terminal.NewProgress(c.ErrOrStderr(), "applying", int64(countChanges(plan)))
	done, err := c.admin.ApplyChanges(ctx, plan, admin.WithProgress(progress.Set))
	progress.Done()
	outcome := slices.Concat(done, slices.DeleteFunc(slices.Clone(plan), func(c admin.Change) bool { return !c.Skipped }))
	if err == nil {
		return show(c, outcome, unread, planTables(outcome, unread, "%s made.")...)
	}
	failed := fmt.Errorf("%d of %s failed:\n%w", countChanges(plan)-len(done), count(countChanges(plan), "change"), err)
	return errors.Join(show(c, outcome, unread, planTables(outcome, failed, "%s made.")...), failed)
}

// countChanges counts those that are not skipped, of any action if none is named.
func countChanges(plan []admin.Change, actions ...admin.Action) (n int) {
	for _, c := range plan {
		if !c.Skipped && (len(actions) == 0 || slices.Contains(actions, c.Action)) {
			n++
		}
	}
	return n
}

func isUnlisted(c admin.Change) bool { return c.Skipped && c.Action == admin.ActionDelete }

// planTable leaves out what the file does not name, since one file often covers one team's part of a cluster.
func planTable(plan []admin.Change) *terminal.Table {
	table := terminal.NewTable("ACTION", "WHAT", "BROKERS", "DETAIL")
	for _, c := range plan {
		what := "topic " + c.Topic
		if c.Group != "" {
			what = "group " + c.Group
		}
		switch {
		case isUnlisted(c):
		case c.Skipped && c.Action == admin.ActionShrink:
			table.Add("keep", what, c.Brokers, c.Detail+" needs --shrink")
		default:
			table.Add(string(c.Action), what, c.Brokers, c.Detail)
		}
	}
	return table
}

func planTables(plan []admin.Change, failed error, outcome string) (tables []*terminal.Table) {
	unlisted := len(plan) - len(slices.DeleteFunc(slices.Clone(plan), isUnlisted))
	if unlisted < len(plan) {
		tables = append(tables, planTable(plan))
	}
	summary := sentence(fmt.Sprintf(outcome, count(countChanges(plan), "change")))
	if countChanges(plan) == 0 && failed == nil {
		summary = sentence("Nothing to change.")
	}
	if unlisted > 0 {
		summary.Add(fmt.Sprintf("Topics and groups that are not in the file, and stay: %d. --prune deletes them, while every broker answers.", unlisted))
	}
	return append(tables, summary)
}
