package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

func newGroupCloneCommand() *cobra.Command {
	c := newClientCommand("clone GROUP TARGET", "Give another group the offsets of a group", "rmq group clone billing billing-v2",
		"rmq group clone billing audit --topic orders --yes").scoped().destructive()
	c.Long = c.Short + ".\n\nThe target is created if it is new, and then nothing is asked. Retries and dead letters stay with the first group."
	topic := c.Flags().String("topic", "", "keep to this `topic`")
	return c.runs(func(ctx context.Context, args []string) error {
		from, to := args[0], args[1]
		if err := c.requireGroup(ctx, from); err != nil {
			return err
		}
		plan, err := c.admin.PlanClone(ctx, from, to, c.scope()...)
		if isPartial(err) {
			return fmt.Errorf("%w\nNothing was changed. To clone only the other brokers' offsets, name them with --broker", err)
		} else if err != nil {
			return err
		}
		if plan = slices.DeleteFunc(plan, func(o admin.OffsetChange) bool { return *topic != "" && o.Queue.Topic != *topic }); len(plan) == 0 {
			return fmt.Errorf("%s has no offsets in %s", from, *topic)
		}
		if slices.ContainsFunc(plan, func(o admin.OffsetChange) bool { return o.From >= 0 && o.From != o.To }) {
			if err := c.confirm(changesTable(plan), "This moves %s as shown.", to); err != nil {
				return err
			}
		}
		if err := c.admin.EnsureGroup(ctx, to, admin.GroupConfig{}, c.scope()...); err != nil {
			return err
		}
		done, err := c.admin.SetOffsets(ctx, to, plan)
		return show(c, done, err, changesTable(done), sentence(fmt.Sprintf("%s is where %s was in %d of %s.", to, from, len(done), count(len(plan), "queue"))))
	})
}
