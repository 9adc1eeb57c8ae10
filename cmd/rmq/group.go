package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

func newGroupCommand() *cobra.Command {
	return newParentCommand("group", "Inspect and manage consumer groups", newGroupListCommand(), newGroupDescribeCommand(), newGroupLagCommand(),
		newGroupClientCommand(), newGroupResetCommand(), newGroupCloneCommand(), newGroupCreateCommand(), newGroupUpdateCommand(),
		newGroupModeCommand(), newGroupDeleteCommand())
}

// requireGroup keeps a mistyped name from looking like a group with nothing to show.
// Brokers that do not answer are left for the command's own work to report.
func (c *clientCommand) requireGroup(ctx context.Context, group string) error {
	if _, err := c.admin.DescribeGroup(ctx, group, c.scope()...); !isPartial(err) {
		return err
	}
	return nil
}

func newGroupListCommand() *cobra.Command {
	c := newClientCommand("list", "List the consumer groups", "rmq group list").scoped()
	all := c.Flags().BoolP("all", "a", false, "include system groups")
	return c.runs(func(ctx context.Context, _ []string) error {
		groups, err := c.admin.Groups(ctx, c.scope()...)
		groups = slices.DeleteFunc(groups, func(g admin.Group) bool { return g.System && !*all })
		table := terminal.NewTable("GROUP", "BROKERS")
		for _, group := range groups {
			table.Add(group.Name, slices.Sorted(maps.Keys(group.Brokers)))
		}
		return show(c, groups, err, table)
	})
}

func newGroupDescribeCommand() *cobra.Command {
	c := newClientCommand("describe GROUP", "Show a group's settings, members and subscriptions", "rmq group describe billing").scoped()
	return c.runs(func(ctx context.Context, args []string) error {
		group, err := c.admin.DescribeGroup(ctx, args[0], c.scope()...)
		if group.Name == "" {
			return err
		}
		members, membersErr := c.admin.Members(ctx, args[0], c.scope()...)
		settings := terminal.NewTable("BROKER", "MAX RETRIES", "ALLOWS", "ORDERED", "ATTRIBUTES")
		for _, broker := range slices.Sorted(maps.Keys(group.Brokers)) {
			config := group.Brokers[broker]
			allows := words(map[string]bool{"consuming": !config.DenyConsuming, "broadcasting": !config.DenyBroadcasting})
			settings.Add(broker, max(config.MaxRetries, 0), allows, config.Ordered, pairs(config.Attributes))
		}
		tables := []*terminal.Table{settings, sentence("No member is connected.")}
		if len(members.Connections) > 0 {
			kind := fmt.Sprintf("%s, of type %s, broadcasting %t.", count(len(members.Connections), "member"), members.Type, members.Broadcasting)
			tables = append(tables[:1], sentence(kind), connectionsTable(members.Connections), subscriptionsTable(members.Subscriptions))
		}
		return show(c, struct {
			admin.Group
			Members admin.Members `json:"members"`
		}{group, members}, cmp.Or(membersErr, err), tables...)
	})
}

func subscriptionsTable(subscriptions []admin.Subscription) *terminal.Table {
	table := terminal.NewTable("TOPIC", "FILTER")
	for _, s := range subscriptions {
		table.Add(s.Topic, s.Expression)
	}
	return table
}

func newGroupClientCommand() *cobra.Command {
	c := newClientCommand("client GROUP [CLIENT]", "Show what one member is doing", "rmq group client billing --stacks").scoped()
	c.Long = c.Short + ".\n\nCLIENT is an id from \"rmq group describe\", and can be left out if the group has one member."
	stacks := c.Flags().Bool("stacks", false, "include the stacks")
	return c.runs(func(ctx context.Context, args []string) error {
		clientID, err := c.pickMember(ctx, args[0], strings.Join(args[1:], ""))
		if err != nil {
			return err
		}
		info, err := c.admin.RunningInfo(ctx, args[0], clientID, c.scope()...)
		if !*stacks {
			info.Stacks = ""
		}
		if err := show(c, info, err, runningInfoTables(&info)...); err != nil || c.json || info.Stacks == "" {
			return err
		}
		_, err = fmt.Fprintf(c.OutOrStdout(), "\n%s\n", terminal.SafeLines(info.Stacks))
		return err
	})
}

func (c *clientCommand) pickMember(ctx context.Context, group, clientID string) (string, error) {
	if clientID != "" {
		return clientID, nil
	}
	members, err := c.admin.Members(ctx, group, c.scope()...)
	ids := namesOf(members.Connections, func(m admin.Connection) (string, bool) { return m.ClientID, true })
	switch len(ids) {
	case 0:
		return "", cmp.Or(err, fmt.Errorf("no member of %s is connected", group))
	case 1:
		return members.Connections[0].ClientID, nil
	}
	return "", fmt.Errorf("name one of the members: %s", strings.Join(ids, ", "))
}

func runningInfoTables(info *admin.RunningInfo) []*terminal.Table {
	queues := terminal.NewTable("QUEUE", "OFFSET", "BUFFERED", "LOCKED", "LAST CONSUMED", "STALLED")
	for _, q := range info.Queues {
		queues.Add(q.Queue, q.Offset, q.Buffered, q.Locked, q.LastConsumedAt, q.Stalled)
	}
	rates := terminal.NewTable("TOPIC", "PULLED/S", "PULL TIME", "OK/S", "FAILED/S", "HANDLER TIME")
	for _, topic := range slices.Sorted(maps.Keys(info.Rates)) {
		r := info.Rates[topic]
		rates.Add(topic, r.PullRate, r.PullTime.Round(time.Microsecond), r.SuccessRate, r.FailureRate, r.HandlerTime.Round(time.Microsecond))
	}
	workers := terminal.NewTable("BUSY WORKER", "FOR", "QUEUE", "OFFSET", "MESSAGE")
	for _, w := range info.Workers {
		workers.Add(w.Name, w.Busy, w.Queue, w.Offset, w.MessageID)
	}
	return []*terminal.Table{settingsTable(info.Settings), subscriptionsTable(info.Subscriptions), queues, rates, workers}
}
