package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

// brokerAdminCommands go under "rmq broker", which by itself runs one.
func brokerAdminCommands() []*cobra.Command {
	return []*cobra.Command{
		newBrokerStatusCommand(), newBrokerConfigCommand(), newBrokerSetCommand(), newWipeWriteCommand(), newRestoreWriteCommand(),
		newRememberCommand(), newForgetCommand(),
	}
}

func newBrokerStatusCommand() *cobra.Command {
	c := newClientCommand("status [BROKER...]", "Show every figure that brokers report", "rmq broker status broker-a").scoped()
	return c.runs(func(ctx context.Context, args []string) error {
		stats, err := c.admin.BrokerStats(ctx, append(c.scope(), admin.OnBrokers(args...))...)
		var tables []*terminal.Table
		for _, s := range stats {
			tables = append(tables, brokerHeading(s.Broker), settingsTable(s.Figures))
		}
		return show(c, stats, err, tables...)
	})
}

func newBrokerConfigCommand() *cobra.Command {
	c := newClientCommand("config [BROKER...]", "Show the configuration that brokers run with", "rmq broker config broker-a").scoped()
	return c.runs(func(ctx context.Context, args []string) error {
		configs, err := c.admin.BrokerConfigs(ctx, append(c.scope(), admin.OnBrokers(args...))...)
		var tables []*terminal.Table
		for _, config := range configs {
			tables = append(tables, brokerHeading(config.Broker), settingsTable(config.Settings))
		}
		return show(c, configs, err, tables...)
	})
}

func brokerHeading(b admin.Broker) *terminal.Table {
	return sentence(fmt.Sprintf("# %s, id %d, at %s", b.Name, b.ID, b.Address))
}

func newBrokerSetCommand() *cobra.Command {
	c := newClientCommand("set KEY=VALUE...", "Change settings on running brokers", "rmq broker set autoCreateTopicEnable=false --broker broker-a").scoped().destructive()
	return c.runs(func(ctx context.Context, args []string) error {
		settings := keyValues{}
		for _, pair := range args {
			if err := settings.Set(pair); err != nil {
				return err
			}
		}
		configs, err := c.admin.BrokerConfigs(ctx, c.scope()...)
		if err != nil {
			return err
		}
		plan := terminal.NewTable("BROKER", "ID", "KEY", "FROM", "TO")
		for _, config := range configs {
			for _, key := range slices.Sorted(maps.Keys(settings)) {
				plan.Add(config.Broker.Name, config.Broker.ID, key, config.Settings[key], settings[key])
			}
		}
		if err := c.confirm(plan, "This changes the settings above."); err != nil {
			return err
		}
		return c.done(c.admin.UpdateBrokerConfig(ctx, settings, c.scope()...), "Updated %s.", count(len(configs), "broker"))
	})
}

func newWipeWriteCommand() *cobra.Command {
	c := newClientCommand("wipe-write BROKER", "Take a broker out of the producers' routes", "rmq broker wipe-write broker-a").destructive()
	return c.runs(func(ctx context.Context, args []string) error {
		if err := c.confirm(nil, "Producers will stop sending to %s. Consumers go on.", args[0]); err != nil {
			return err
		}
		return c.done(c.admin.WipeWritePermission(ctx, args[0]), "Wiped the write permission of %s.", args[0])
	})
}

func newRestoreWriteCommand() *cobra.Command {
	c := newClientCommand("restore-write BROKER", "Put a broker back in the producers' routes", "rmq broker restore-write broker-a")
	return c.runs(func(ctx context.Context, args []string) error {
		return c.done(c.admin.RestoreWritePermission(ctx, args[0]), "Restored the write permission of %s.", args[0])
	})
}

func newRememberCommand() *cobra.Command {
	c := newClientCommand("remember", "Note the brokers in the NameServers, so that one which stops is reported", "rmq broker remember")
	c.Long = c.Short + ".\n\nApache's NameServers keep no sign of a stopped broker. Commands that change topics, groups or offsets\n" +
		"note the brokers too, and commands that read never do."
	return c.runs(func(ctx context.Context, _ []string) error {
		return c.done(c.admin.RememberBrokers(ctx), "The registered brokers are noted.")
	})
}

func newForgetCommand() *cobra.Command {
	c := newClientCommand("forget BROKER", "Stop reporting a broker that is gone for good", "rmq broker forget broker-b")
	return c.runs(func(ctx context.Context, args []string) error {
		return c.done(c.admin.ForgetBroker(ctx, args[0]), "Forgot %s.", args[0])
	})
}
