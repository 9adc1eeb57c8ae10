package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

var errNoQueues = errors.New("--queues must be at least 1")

func newTopicCommand() *cobra.Command {
	return newParentCommand("topic", "List, create, change and delete topics", newTopicListCommand(), newTopicDescribeCommand(),
		newTopicRouteCommand(), newTopicCreateCommand(), newTopicUpdateCommand(), newTopicResizeCommand(), newTopicDeleteCommand())
}

func newTopicListCommand() *cobra.Command {
	c := newClientCommand("list", "List the topics", "rmq topic list", "rmq topic list --all --json").scoped()
	all := c.Flags().BoolP("all", "a", false, "include system, retry and dead-letter topics")
	return c.runs(func(ctx context.Context, _ []string) error {
		topics, err := c.admin.Topics(ctx, c.scope()...)
		topics = slices.DeleteFunc(topics, func(t admin.Topic) bool { return t.System && !*all })
		table := terminal.NewTable("TOPIC", "QUEUES", "BROKERS")
		for _, topic := range topics {
			queues := 0
			for _, config := range topic.Brokers {
				queues += config.WriteQueues
			}
			table.Add(topic.Name, queues, slices.Sorted(maps.Keys(topic.Brokers)))
		}
		return show(c, topics, err, table)
	})
}

func newTopicDescribeCommand() *cobra.Command {
	c := newClientCommand("describe TOPIC", "Show a topic's settings, queues and groups", "rmq topic describe orders").scoped()
	return c.runs(func(ctx context.Context, args []string) error {
		topic, err := c.admin.DescribeTopic(ctx, args[0], c.scope()...)
		settings := terminal.NewTable("BROKER", "WRITE QUEUES", "READ QUEUES", "ALLOWS", "ATTRIBUTES", "ORDERED")
		for _, broker := range slices.Sorted(maps.Keys(topic.Brokers)) {
			config := topic.Brokers[broker]
			settings.Add(broker, config.WriteQueues, config.ReadQueues, permissions(config), pairs(config.Attributes), config.Ordered)
		}
		groups := terminal.NewTable()
		groups.Add("Groups:", topic.Groups)
		tables := []*terminal.Table{settings, queuesTable(topic.Queues), groups}
		if err != nil {
			return show(c, describedTopic{TopicDetail: topic}, err, tables...)
		}
		draining, err := c.admin.Draining(ctx, args[0], c.scope()...)
		return show(c, describedTopic{topic, draining}, err, append(tables, drainingTables(draining, err == nil)...)...)
	})
}

type describedTopic struct {
	admin.TopicDetail
	Draining []admin.DrainingQueue `json:"draining,omitempty"`
}

func drainingTables(draining []admin.DrainingQueue, whole bool) []*terminal.Table {
	if len(draining) == 0 {
		return nil
	}
	table, done, how := terminal.NewTable("DRAINING", "STATE"), whole, "Resize again"
	for _, q := range draining {
		table.Add(q.Queue, q.State)
		done = done && (q.State == admin.DrainRead || q.State == admin.DrainEmpty)
		if q.State == admin.DrainRead {
			how = "Resize again with --drop-read"
		}
	}
	if !done {
		return []*terminal.Table{table}
	}
	return []*terminal.Table{table, sentence("Draining is done. " + how + " to drop these queues.")}
}

func permissions(config admin.TopicConfig) []string {
	return words(map[string]bool{"read": !config.DenyReads, "write": !config.DenyWrites})
}

func queuesTable(queues []admin.QueueRange) *terminal.Table {
	table := terminal.NewTable("QUEUE", "MIN", "MAX", "MESSAGES", "LAST STORED")
	for _, q := range queues {
		table.Add(q.Queue, q.MinOffset, q.MaxOffset, q.MaxOffset-q.MinOffset, q.LastStoredAt)
	}
	return table
}

func newTopicRouteCommand() *cobra.Command {
	c := newClientCommand("route TOPIC", "Show where the NameServer sends a topic's clients", "rmq topic route orders").scoped()
	return c.runs(func(ctx context.Context, args []string) error {
		routes, err := c.admin.Routes(ctx, args[0], c.scope()...)
		table := terminal.NewTable("BROKER", "ID", "ADDRESS", "WRITE QUEUES", "READ QUEUES", "ALLOWS")
		for _, route := range routes {
			for _, b := range route.Members {
				table.Add(b.Name, b.ID, b.Address, route.Config.WriteQueues, route.Config.ReadQueues, permissions(route.Config))
			}
		}
		return show(c, routes, err, table)
	})
}

// topicFlags adds the settings that create and update share, and returns what applies those that were given.
func topicFlags(flags *pflag.FlagSet) func(*admin.TopicConfig) {
	denyWrites, denyReads := flags.Bool("deny-writes", false, "refuse sends"), flags.Bool("deny-reads", false, "refuse consumers")
	ordered := flags.Bool("ordered", false, "pin the queues, so that no sharding key moves while a broker is down")
	attributes := keyValues{}
	flags.Var(attributes, "attribute", "set an attribute, or remove it with an empty value (repeatable)")
	return func(config *admin.TopicConfig) {
		setIfGiven(flags, "deny-writes", &config.DenyWrites, *denyWrites)
		setIfGiven(flags, "deny-reads", &config.DenyReads, *denyReads)
		setIfGiven(flags, "ordered", &config.Ordered, *ordered)
		config.Attributes = attributes.over(config.Attributes)
	}
}

func newTopicCreateCommand() *cobra.Command {
	c := newClientCommand("create TOPIC", "Create a topic", "rmq topic create orders --queues 16",
		"rmq topic create jobs --attribute message.type=PRIORITY").scoped()
	queues, apply := c.Flags().IntP("queues", "q", 8, "queues per broker"), topicFlags(c.Flags())
	return c.runs(func(ctx context.Context, args []string) error {
		if *queues < 1 {
			return errNoQueues
		}
		config := admin.TopicConfig{WriteQueues: *queues}
		apply(&config)
		return c.done(c.admin.CreateTopic(ctx, args[0], config, c.scope()...), "Created %s with %s per broker.", args[0], count(*queues, "queue"))
	})
}

func newTopicUpdateCommand() *cobra.Command {
	c := newClientCommand("update TOPIC", "Change a topic's permissions and attributes", "rmq topic update orders --deny-writes",
		"rmq topic update orders --deny-writes=false").scoped()
	apply := topicFlags(c.Flags())
	c.MarkFlagsOneRequired("deny-writes", "deny-reads", "ordered", "attribute")
	return c.runs(func(ctx context.Context, args []string) error {
		return c.done(c.admin.UpdateTopic(ctx, args[0], apply, c.scope()...), "Updated %s.", args[0])
	})
}

func newTopicResizeCommand() *cobra.Command {
	c := newClientCommand("resize TOPIC QUEUES", "Change a topic's number of queues per broker", "rmq topic resize orders 16",
		"rmq topic resize orders 0 --broker broker-b").scoped().destructive()
	c.Long = c.Short + ".\n\nShrinking loses nothing: writes move at once, and the other queues stay readable while they hold anything.\n" +
		"Run it again to drop them, once retention has emptied them or with --drop-read.\n" +
		"A size of 0 retires the brokers named with --broker from the topic."
	dropRead := c.Flags().Bool("drop-read", false, "also drop queues whose messages every group with offsets has read")
	return c.runs(func(ctx context.Context, args []string) error {
		queues, err := strconv.Atoi(args[1])
		if err != nil || queues < 0 {
			return fmt.Errorf("%q is not a number of queues", args[1])
		}
		routes, err := c.admin.Routes(ctx, args[0], c.scope()...)
		if retiresAbsent := queues == 0 && (errors.Is(err, admin.ErrNotFound) || errors.Is(err, admin.ErrBrokerMissing)); err != nil && !retiresAbsent {
			return err
		}
		plan := terminal.NewTable("BROKER", "FROM", "TO")
		for _, route := range routes {
			plan.Add(route.Broker, route.Config.WriteQueues, queues)
		}
		options, warning := c.scope(), "Sharding keys of %s will move to other queues, where they can overtake their unread messages."
		if *dropRead {
			options = append(options, admin.DropReadQueues())
			warning += " Messages in dropped queues will be out of reach for broadcast members, new groups and resets."
		}
		if err := c.confirm(plan, warning, args[0]); err != nil {
			return err
		}
		kept, err := c.admin.ResizeTopic(ctx, args[0], queues, options...)
		switch {
		case len(kept) > 0 && *dropRead:
			return c.done(err, "Resized %s. Still readable, for their unread messages: %v. Run this again once they are read.", args[0], kept)
		case len(kept) > 0:
			return c.done(err, "Resized %s. Still readable, for the messages that they hold or await: %v. "+
				"Run this again once they are empty, or with --drop-read once they are read.", args[0], kept)
		}
		return c.done(err, "Resized %s to %s per broker.", args[0], count(queues, "queue"))
	})
}

func newTopicDeleteCommand() *cobra.Command {
	c := newClientCommand("delete TOPIC", "Delete a topic and its messages", "rmq topic delete orders --yes").scoped().destructive()
	return c.runs(func(ctx context.Context, args []string) error {
		topic, err := c.admin.DescribeTopic(ctx, args[0], c.scope()...)
		if err := c.checkPreview(err); err != nil {
			return err
		}
		var messages int64
		for _, q := range topic.Queues {
			messages += q.MaxOffset - q.MinOffset
		}
		err = c.confirm(queuesTable(topic.Queues), "This deletes %s with %s, read by %s.", args[0], count(messages, "message"), count(len(topic.Groups), "group"))
		if err != nil {
			return err
		}
		return c.done(c.admin.DeleteTopic(ctx, args[0], c.scope()...), "Deleted %s.", args[0])
	})
}
