package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/console/resetplan"
	"github.com/rocketmqgo/rocketmq-go/internal/console/timespec"
)

// groupFlags adds the settings that create and update share, and returns what applies those that were given.
func groupFlags(flags *pflag.FlagSet) func(*admin.GroupConfig) {
	maxRetries := flags.Uint16("max-retries", 16, "retries before a message becomes a dead letter, for members that name no limit")
	denyConsuming := flags.Bool("deny-consuming", false, "refuse the group's pulls and pops")
	denyBroadcasting := flags.Bool("deny-broadcasting", false, "refuse members in broadcast mode")
	ordered := flags.Bool("ordered", false, "make it a FIFO group, which gRPC clients consume in order")
	attributes := keyValues{}
	flags.Var(attributes, "attribute", "set an attribute, or remove it with an empty value (repeatable)")
	return func(config *admin.GroupConfig) {
		setIfGiven(flags, "max-retries", &config.MaxRetries, cmp.Or(int(*maxRetries), -1))
		setIfGiven(flags, "deny-consuming", &config.DenyConsuming, *denyConsuming)
		setIfGiven(flags, "deny-broadcasting", &config.DenyBroadcasting, *denyBroadcasting)
		setIfGiven(flags, "ordered", &config.Ordered, *ordered)
		config.Attributes = attributes.over(config.Attributes)
	}
}

func newGroupCreateCommand() *cobra.Command {
	c := newClientCommand("create GROUP", "Create a consumer group", "rmq group create billing --max-retries 5").scoped()
	apply := groupFlags(c.Flags())
	return c.runs(func(ctx context.Context, args []string) error {
		var config admin.GroupConfig
		apply(&config)
		return c.done(c.admin.CreateGroup(ctx, args[0], config, c.scope()...), "Created %s.", args[0])
	})
}

func newGroupUpdateCommand() *cobra.Command {
	c := newClientCommand("update GROUP", "Change a group's settings", "rmq group update billing --deny-consuming").scoped()
	apply := groupFlags(c.Flags())
	c.MarkFlagsOneRequired("max-retries", "deny-consuming", "deny-broadcasting", "ordered", "attribute")
	return c.runs(func(ctx context.Context, args []string) error {
		return c.done(c.admin.UpdateGroup(ctx, args[0], apply, c.scope()...), "Updated %s.", args[0])
	})
}

func newGroupModeCommand() *cobra.Command {
	c := newClientCommand("mode GROUP TOPIC pull|pop", "Set how a group's Java push consumers read a topic", "rmq group mode billing orders pop").scoped()
	return c.runs(func(ctx context.Context, args []string) error {
		err := c.admin.SetConsumeMode(ctx, args[0], args[1], admin.ConsumeMode(strings.ToUpper(args[2])), c.scope()...)
		return c.done(err, "%s now reads %s by %s.", args[0], args[1], args[2])
	})
}

func newGroupDeleteCommand() *cobra.Command {
	c := newClientCommand("delete GROUP", "Delete a group with its offsets, retries and dead letters", "rmq group delete billing --yes").scoped().destructive()
	return c.runs(func(ctx context.Context, args []string) error {
		if err := c.requireGroup(ctx, args[0]); err != nil {
			return err
		}
		lag, err := c.admin.Lag(ctx, args[0], c.scope()...)
		if err := c.checkPreview(err); err != nil {
			return err
		}
		if err := c.confirm(lagTable(lag), "This deletes %s with the offsets above, its waiting retries and its dead letters.", args[0]); err != nil {
			return err
		}
		return c.done(c.admin.DeleteGroup(ctx, args[0], c.scope()...), "Deleted %s.", args[0])
	})
}

func newGroupResetCommand() *cobra.Command {
	c := newClientCommand("reset GROUP TOPIC", "Move a group's offsets, whether it is running or not", "rmq group reset billing orders --to 2h",
		"rmq group reset billing orders --to last --yes", "rmq group reset billing orders --offset 1500 --broker broker-a --queue 3").scoped().destructive()
	to := c.Flags().String("to", "", "first, last, or a `time`: "+timespec.Forms)
	offset := c.Flags().Uint64("offset", 0, "a queue offset, or the nearest that each queue holds")
	queues := c.Flags().IntSlice("queue", nil, "keep to the queues with these `ids`")
	c.MarkFlagsOneRequired("to", "offset")
	c.MarkFlagsMutuallyExclusive("to", "offset")
	return c.runs(func(ctx context.Context, args []string) (err error) {
		position := admin.AtOffset(int64(min(*offset, math.MaxInt64)))
		if c.Flags().Changed("to") {
			if position, err = timespec.ParsePlace(*to, time.Now(), admin.AtStart(), admin.AtEnd(), admin.AtTime); err != nil {
				return fmt.Errorf("--to: %w", err)
			}
		}
		if err := c.requireGroup(ctx, args[0]); err != nil {
			return err
		}
		makePlan := func() ([]admin.OffsetChange, error) {
			plan, err := c.admin.PlanReset(ctx, args[0], args[1], position, c.scope()...)
			if isPartial(err) {
				return nil, fmt.Errorf("%w\nNothing was changed. To reset only the other brokers' queues, name them with --broker", err)
			} else if err != nil {
				return nil, err
			}
			return keepQueues(plan, args[1], *queues)
		}
		plan, err := agreeOnReset(makePlan, func(plan []admin.OffsetChange, lead string) error {
			return c.confirm(changesTable(plan), "%sThis moves %s as shown.", lead, args[0])
		}, !c.yes)
		if err != nil {
			return err
		}
		done, err := c.admin.SetOffsets(ctx, args[0], plan)
		outcome := []*terminal.Table{sentence(fmt.Sprintf("Moved %s in %s.", args[0], count(len(done), "queue")))}
		if left := slices.DeleteFunc(plan, func(o admin.OffsetChange) bool { return slices.Contains(done, o) }); len(left) > 0 {
			outcome = append(outcome, sentence("Not moved:"), changesTable(left))
		}
		return show(c, done, err, outcome...)
	})
}

// agreeOnReset plans again after a question that has waited, since the group and the topic move on meanwhile.
func agreeOnReset(makePlan func() ([]admin.OffsetChange, error), confirm func(plan []admin.OffsetChange, lead string) error, waits bool) ([]admin.OffsetChange, error) {
	plan, err := makePlan()
	for lead := ""; err == nil; lead = "Meanwhile it has become more. " {
		if err := confirm(plan, lead); err != nil || !waits {
			return plan, err
		}
		agreed := resetplan.EffectOf(plan)
		if plan, err = makePlan(); !resetplan.EffectOf(plan).Exceeds(agreed) {
			break
		}
	}
	return plan, err
}

// keepQueues narrows a plan to the queues with the ids, if there are any. Each must exist.
func keepQueues(plan []admin.OffsetChange, topic string, ids []int) ([]admin.OffsetChange, error) {
	for _, id := range ids {
		if !slices.ContainsFunc(plan, func(o admin.OffsetChange) bool { return o.Queue.ID == id }) {
			return nil, fmt.Errorf("%s has no queue %d", topic, id)
		}
	}
	return slices.DeleteFunc(plan, func(o admin.OffsetChange) bool { return len(ids) > 0 && !slices.Contains(ids, o.Queue.ID) }), nil
}

func changesTable(changes []admin.OffsetChange) *terminal.Table {
	table := terminal.NewTable("QUEUE", "FROM", "TO", "EFFECT")
	for _, o := range changes {
		switch {
		case o.From < 0:
			table.Add(o.Queue, "", o.To, "starts here")
		case o.To < o.From:
			table.Add(o.Queue, o.From, o.To, "repeats "+count(o.From-o.To, "message"))
		case o.To == o.From:
			table.Add(o.Queue, o.From, o.To, "stays")
		default:
			table.Add(o.Queue, o.From, o.To, "skips "+count(o.To-o.From, "message"))
		}
	}
	return table
}
