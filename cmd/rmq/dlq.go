package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

// redriveBatch is how many dead letters are held in memory at once.
const redriveBatch = 256

// plannedLetters is how many of the letters to redrive are shown first.
const plannedLetters = 20

func newDeadLetterCommand() *cobra.Command {
	return newParentCommand("dlq", "List, export and redrive a group's dead letters", newDeadLetterListCommand(), newDeadLetterExportCommand(), newRedriveCommand())
}

func newDeadLetterListCommand() *cobra.Command {
	c := newClientCommand("list GROUP", "List a group's dead letters, oldest first", "rmq dlq list billing --since 1d").scoped()
	letters := c.selectsDeadLetters()
	limit := c.Flags().UintP("count", "c", 100, "stop after this many; 0 for all")
	return c.runs(func(ctx context.Context, args []string) error {
		return c.printMessages(*limit, letters(ctx, args[0], nil))
	})
}

func newDeadLetterExportCommand() *cobra.Command {
	c := newClientCommand("export GROUP", "Write a group's dead letters as JSON Lines", "rmq dlq export billing > billing.jsonl").scoped()
	letters := c.selectsDeadLetters()
	return c.runs(func(ctx context.Context, args []string) error {
		c.json = true
		return c.printMessages(0, letters(ctx, args[0], nil))
	})
}

// selectsDeadLetters adds the flags of a time range, and returns what reads a group's letters in it: all, or those with the ids.
func (c *clientCommand) selectsDeadLetters() func(ctx context.Context, group string, ids []string) iter.Seq2[*rocketmq.Delivery, error] {
	var within timeRange
	within.addFlags(c.Command)
	return func(ctx context.Context, group string, ids []string) iter.Seq2[*rocketmq.Delivery, error] {
		return func(yield func(*rocketmq.Delivery, error) bool) {
			if err := c.requireGroup(ctx, group); err != nil {
				yield(nil, err)
				return
			}
			for d, err := range c.admin.DeadLetters(ctx, group, within.from, within.to, c.scope()...) {
				if (err != nil || len(ids) == 0 || slices.Contains(ids, d.ID)) && !yield(d, err) {
					return
				}
			}
		}
	}
}

func newRedriveCommand() *cobra.Command {
	c := newClientCommand("redrive GROUP [ID...]", "Deliver dead letters again, to their group only", "rmq dlq redrive billing --since 2h",
		"rmq dlq redrive billing 7F00000106F24E0E2F2A7DA1D28B0000 --yes").scoped().destructive()
	c.Long = c.Short + ".\n\nWithout ids it takes all in the time range. A message that died twice is sent once.\n" +
		"Dead letters stay listed after a redrive, so a second one delivers them again."
	letters := c.selectsDeadLetters()
	return c.runs(func(ctx context.Context, args []string) error {
		group, ids := args[0], args[1:]
		pending, plan := map[string]bool{}, newMessagesTable()
		for d, err := range letters(ctx, group, ids) {
			if err != nil {
				return err
			}
			if !pending[d.ID] && len(pending) < plannedLetters {
				addMessage(plan, d)
			}
			pending[d.ID] = true
		}
		for _, id := range ids {
			if !pending[id] {
				return fmt.Errorf("%s has no dead letter %s", group, id)
			}
		}
		total := len(pending)
		if total == 0 {
			return c.done(nil, "There is no dead letter to redrive.")
		}
		if err := c.confirm(plan, "This delivers %s to %s again.", count(total, "dead letter"), group); err != nil {
			return err
		}
		sent, err := c.redrive(ctx, group, letters(ctx, group, ids), pending)
		if err != nil {
			return fmt.Errorf("redrove %d of %d, oldest first: %w", sent, total, err)
		}
		return c.done(nil, "Redrove %s.", count(sent, "dead letter"))
	})
}

// redrive sends each pending letter once, and none that died after the user agreed.
func (c *clientCommand) redrive(ctx context.Context, group string, letters iter.Seq2[*rocketmq.Delivery, error], pending map[string]bool) (sent int, _ error) {
	progress := terminal.NewProgress(c.ErrOrStderr(), "redriving", int64(len(pending)))
	defer progress.Done()
	var batch []*rocketmq.Delivery
	for d, err := range letters {
		if err != nil {
			return sent, err
		}
		if pending[d.ID] {
			delete(pending, d.ID)
			batch = append(batch, d)
		}
		if len(batch) < redriveBatch && len(pending) > 0 {
			continue
		}
		n, err := c.admin.Redrive(ctx, group, batch...)
		progress.Add(n)
		if sent, batch = sent+n, nil; err != nil || len(pending) == 0 {
			return sent, err
		}
	}
	return sent, errors.New("some dead letters expired meanwhile; run the command again")
}
