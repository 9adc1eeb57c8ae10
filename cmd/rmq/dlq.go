package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
	"github.com/rocketmqgo/rocketmq-go/internal/console/timespec"
)

const (
	// plannedLetters is how many of the letters to redrive or discard are shown first.
	plannedLetters = 20
	// A table shows so much of a letter's cause and of its body.
	tableCauseLength, tableLetterLength = 80, 40
)

func newDeadLetterCommand() *cobra.Command {
	return newParentCommand("dlq", "Work through a group's dead letters", newDeadLetterCountCommand(), newDeadLetterListCommand(),
		newDeadLetterExportCommand(), newRedriveCommand(), newDiscardCommand())
}

func newDeadLetterCountCommand() *cobra.Command {
	c := newClientCommand("count", "Count every group's dead letters by state", "rmq dlq count").scoped()
	return c.runs(func(ctx context.Context, _ []string) error {
		counts, err := c.admin.CountLetters(ctx, c.scope()...)
		table := terminal.NewTable("GROUP", "OPEN", "REDRIVEN", "DISCARDED", "NEWEST")
		for _, n := range counts {
			table.Add(n.Group, n.Open, n.Redriven, n.Discarded, n.Newest)
		}
		return show(c, counts, err, table)
	})
}

// letterCommand is a command on some of a group's dead letters.
type letterCommand struct {
	*clientCommand
	within timeRange
	filter admin.LetterFilter
}

func newLetterCommand(use, short string, examples ...string) *letterCommand {
	c := &letterCommand{clientCommand: newClientCommand(use, short, examples...).scoped()}
	c.within.addFlags(c.Command)
	c.Flags().StringVar(&c.filter.Topic, "topic", "", "keep to messages that were sent to this `topic`")
	c.Flags().StringVar(&c.filter.Cause, "cause", "", "keep to letters whose last error holds this `text`, in any case")
	c.Flags().Func("state", "keep to letters in these `states`: open, redriven, discarded, or all (default open)", func(states string) error {
		for name := range strings.SplitSeq(strings.ToLower(states), ",") {
			switch state := admin.LetterState(strings.TrimSpace(name)); {
			case state == "all":
				c.filter.States = admin.LetterStates()
			case slices.Contains(admin.LetterStates(), state):
				c.filter.States = append(c.filter.States, state)
			default:
				return errors.New("want open, redriven, discarded or all")
			}
		}
		return nil
	})
	return c
}

// runs completes the filter first. The arguments are a group and any ids.
func (c *letterCommand) runs(work func(ctx context.Context, group string) error) *cobra.Command {
	return c.clientCommand.runs(func(ctx context.Context, args []string) error {
		c.filter.From, c.filter.To, c.filter.IDs = c.within.from, c.within.to, args[1:]
		if len(c.filter.States) == 0 {
			c.filter.States = []admin.LetterState{admin.LetterOpen}
		}
		if err := c.requireGroup(ctx, args[0]); err != nil {
			return err
		}
		return work(ctx, args[0])
	})
}

func newDeadLetterListCommand() *cobra.Command {
	c := newLetterCommand("list GROUP [ID...]", "List a group's open dead letters with their causes, oldest first", "rmq dlq list billing --since 1d",
		"rmq dlq list billing --topic orders --cause timeout --state all")
	limit := c.Flags().UintP("count", "c", 100, "stop after this many; 0 for all")
	return c.runs(func(ctx context.Context, group string) error { return c.print(ctx, group, *limit) })
}

func newDeadLetterExportCommand() *cobra.Command {
	c := newLetterCommand("export GROUP [ID...]", "Write a group's open dead letters as JSON Lines", "rmq dlq export billing > billing.jsonl")
	return c.runs(func(ctx context.Context, group string) error {
		c.json = true
		return c.print(ctx, group, 0)
	})
}

// print shows up to limit letters, or all for 0.
func (c *letterCommand) print(ctx context.Context, group string, limit uint) error {
	return list[*admin.Letter]{newLettersTable, addLetter, messagejson.OfLetter}.print(c.clientCommand, limit, c.admin.Letters(ctx, group, c.filter, c.scope()...))
}

func newLettersTable() *terminal.Table {
	return terminal.NewTable("FAILED", "STATE", "ID", "TOPIC", "TAG", "KEYS", "ATTEMPTS", "CAUSE", "BODY")
}

func addLetter(table *terminal.Table, l *admin.Letter) {
	body := terminal.Shorten(string(l.Body[:min(len(l.Body), utf8.UTFMax*(tableLetterLength+1))]), tableLetterLength)
	if l.Damage != nil {
		body = "(cannot be decoded)"
	}
	table.Add(l.FailedAt, string(l.State), l.ID, l.Topic, terminal.Exact(l.Tag), exactly(l.Keys), l.Attempts, terminal.Shorten(l.Cause, tableCauseLength), body)
}

func newRedriveCommand() *cobra.Command {
	c := newLetterCommand("redrive GROUP [ID...]", "Deliver open dead letters again, to their group only", "rmq dlq redrive billing --cause timeout --rate 50",
		"rmq dlq redrive billing 7F00000106F24E0E2F2A7DA1D28B0000 --again --yes")
	c.destructive()
	c.Long = c.Short + ".\n\nEach is marked as redriven, so a second run sends nothing, and an interrupted one can be run again.\n" +
		"A message that died twice is sent once. One that fails again becomes a new open letter."
	again := c.Flags().Bool("again", false, "also take letters that were redriven before")
	c.Flags().Func("marked-before", "leave out letters that were redriven or discarded from this `time` on", func(text string) (err error) {
		c.filter.MarkedBefore, err = timespec.Parse(text, time.Now())
		return err
	})
	rate := c.Flags().Float64("rate", 0, "send at most this many `letters` per second (default no limit)")
	return c.runs(func(ctx context.Context, group string) error {
		if *again {
			c.filter.States = append(c.filter.States, admin.LetterRedriven)
		}
		repeats := slices.Contains(c.filter.States, admin.LetterRedriven) && c.filter.MarkedBefore.IsZero()
		return c.work(ctx, group, letterWork{"redrive", "Redrove", "This delivers %s to %s again.", repeats, c.admin.RedriveLetters}, admin.WithRateLimit(*rate))
	})
}

func newDiscardCommand() *cobra.Command {
	c := newLetterCommand("discard GROUP [ID...]", "Take dead letters off the list without delivering them", "rmq dlq discard billing --cause 'unknown customer'")
	c.destructive()
	c.Long = c.Short + ".\n\nNothing is deleted: until retention removes them, --state discarded lists them, and can redrive them."
	return c.runs(func(ctx context.Context, group string) error {
		return c.work(ctx, group, letterWork{"discard", "Discarded", "This marks %s of %s as discarded.", false, c.admin.DiscardLetters})
	})
}

type letterWork struct {
	verb, past, warning string
	// repeats is true if the same command would send again what this run has sent.
	repeats bool
	do      func(context.Context, string, admin.LetterFilter, ...admin.Option) (int, error)
}

// work shows the letters, asks, and then deals with them, but with none that died after the user agreed.
func (c *letterCommand) work(ctx context.Context, group string, w letterWork, options ...admin.Option) error {
	plan, err := c.plan(ctx, group)
	switch {
	case err != nil:
		return err
	case plan.total == 0 && plan.passed > 0:
		return c.done(plan.unread, "There is nothing to %s: what you named has been dealt with. See --state.", w.verb)
	case plan.total == 0:
		return c.done(plan.unread, "There is no dead letter to %s.", w.verb)
	case plan.unread != nil:
		fmt.Fprintln(c.ErrOrStderr(), "This leaves out what cannot be read:", terminal.Safe(plan.unread.Error()))
		if len(c.brokers) == 0 { // If those brokers come back meanwhile, the user has not seen their letters.
			c.brokers = plan.brokers
		}
	}
	if err := c.confirm(plan.table, w.warning, count(plan.total, "dead letter"), group); err != nil {
		return err
	}
	rerun := "run this again"
	if w.repeats { // It is said now too, since a run that is killed says nothing more.
		began := slices.MaxFunc([]time.Time{time.Now(), plan.lastMarked.Add(time.Millisecond)}, time.Time.Compare)
		rerun += " with --marked-before " + began.Truncate(time.Millisecond).Format(time.RFC3339Nano)
		fmt.Fprintf(c.ErrOrStderr(), "If it is interrupted, %s.\n", rerun)
	}
	progress := terminal.NewProgress(c.ErrOrStderr(), w.verb, int64(plan.total))
	c.filter.To = plan.newest.Add(time.Millisecond)
	done, err := w.do(ctx, group, c.filter, slices.Concat(c.scope(), options, []admin.Option{admin.WithProgress(progress.Set)})...)
	progress.Done()
	if err != nil || plan.unread != nil {
		return fmt.Errorf("%s %d of the %d that were found; for the rest, %s: %w", strings.ToLower(w.past), done, plan.total, rerun, cmp.Or(err, plan.unread))
	}
	return c.done(nil, "%s %s.", w.past, count(done, "dead letter"))
}

type letterPlan struct {
	table *terminal.Table
	// total counts the letters to deal with, and passed those that were named but are in another state.
	total, passed      int
	newest, lastMarked time.Time
	brokers            []string
	unread             error
}

func (c *letterCommand) plan(ctx context.Context, group string) (letterPlan, error) {
	plan, filter, missing := letterPlan{table: newLettersTable()}, c.filter, slices.Clone(c.filter.IDs)
	if len(filter.IDs) > 0 {
		filter.States, filter.MarkedBefore = admin.LetterStates(), time.Time{}
	}
	for letter, err := range c.admin.Letters(ctx, group, filter, c.scope()...) {
		if err != nil {
			if plan.unread = errors.Join(plan.unread, err); !isPartial(err) {
				return plan, err
			}
			continue
		}
		missing = slices.DeleteFunc(missing, func(id string) bool { return strings.EqualFold(id, letter.ID) })
		if before := c.filter.MarkedBefore; !slices.Contains(c.filter.States, letter.State) || !before.IsZero() && !letter.MarkedAt.Before(before) {
			plan.passed++
			continue
		}
		if plan.total++; plan.total <= plannedLetters {
			addLetter(plan.table, letter)
		}
		if letter.StoredAt.After(plan.newest) {
			plan.newest = letter.StoredAt
		}
		if letter.MarkedAt.After(plan.lastMarked) {
			plan.lastMarked = letter.MarkedAt
		}
		if !slices.Contains(plan.brokers, letter.Queue.Broker) {
			plan.brokers = append(plan.brokers, letter.Queue.Broker)
		}
	}
	if len(missing) > 0 {
		return plan, errors.Join(fmt.Errorf("%s has no dead letter %s", group, strings.Join(missing, ", ")), plan.unread)
	}
	return plan, nil
}
