package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

func newClusterCommand() *cobra.Command {
	c := newClientCommand("cluster", "List the brokers with their roles, rates and disk use", "rmq cluster", "rmq cluster -n 'ns1:9876;ns2:9876' --json").scoped()
	c.AddCommand(newProducersCommand(), newParentCommand("kv", "Read and change the NameServers' key-value settings",
		newKVListCommand(), newKVPutCommand(), newKVDeleteCommand()))
	return c.runs(func(ctx context.Context, _ []string) error {
		stats, err := c.admin.BrokerStats(ctx, c.scope()...)
		return show(c, stats, err, clusterTables(stats, err)...)
	})
}

func clusterTables(stats []admin.BrokerStats, err error) []*terminal.Table {
	table := terminal.NewTable("CLUSTER", "BROKER", "ID", "ROLE", "LAG", "ADDRESS", "VERSION", "SENT/S", "CONSUMED/S", "DISK")
	for _, s := range stats {
		role, lag := "replica", "-"
		if r := s.Replication; r != nil {
			role, lag = r.Role, fmt.Sprintf("%d B", r.Lag)
		} else if s.Broker.ID == 0 {
			role = "master"
		}
		table.Add(s.Broker.Cluster, s.Broker.Name, s.Broker.ID, role, lag, s.Broker.Address, s.Version, s.SendRate, s.ConsumeRate,
			fmt.Sprintf("%.0f%%", 100*s.DiskUsed))
	}
	for _, f := range failuresOf(err) {
		role := "no answer"
		if errors.Is(f.Err, admin.ErrBrokerMissing) {
			role = "missing"
		}
		table.Add("", f.Broker, "", role, "", f.Address)
	}
	if slices.ContainsFunc(stats, func(s admin.BrokerStats) bool { return s.CountsAll }) {
		return []*terminal.Table{table, sentence("Apache's brokers count retries and their own work as sends, and browsing as consumption.")}
	}
	return []*terminal.Table{table}
}

func newProducersCommand() *cobra.Command {
	c := newClientCommand("producers", "List the connected producers", "rmq cluster producers").scoped()
	return c.runs(func(ctx context.Context, _ []string) error {
		producers, err := c.admin.Producers(ctx, c.scope()...)
		return show(c, producers, err, connectionsTable(producers))
	})
}

func connectionsTable(connections []admin.Connection) *terminal.Table {
	table := terminal.NewTable("GROUP", "CLIENT", "ADDRESS", "LANGUAGE", "VERSION")
	for _, c := range connections {
		table.Add(c.Group, c.ClientID, c.Address, c.Language, c.Version)
	}
	return table
}

func newKVListCommand() *cobra.Command {
	c := newClientCommand("list NAMESPACE", "List a namespace's keys and values", "rmq cluster kv list ORDER_TOPIC_CONFIG")
	return c.runs(func(ctx context.Context, args []string) error {
		values, err := c.admin.KV(ctx, args[0])
		return show(c, values, err, settingsTable(values))
	})
}

func newKVPutCommand() *cobra.Command {
	c := newClientCommand("put NAMESPACE KEY VALUE", "Set a key on every NameServer", "rmq cluster kv put ORDER_TOPIC_CONFIG orders broker-a:8")
	return c.runs(func(ctx context.Context, args []string) error {
		return c.done(c.admin.PutKV(ctx, args[0], args[1], args[2]), "Set %s in %s.", args[1], args[0])
	})
}

func newKVDeleteCommand() *cobra.Command {
	c := newClientCommand("delete NAMESPACE KEY", "Delete a key from every NameServer", "rmq cluster kv delete ORDER_TOPIC_CONFIG orders").destructive()
	return c.runs(func(ctx context.Context, args []string) error {
		if err := c.confirm(nil, "This deletes %s from %s on every NameServer.", args[1], args[0]); err != nil {
			return err
		}
		return c.done(c.admin.DeleteKV(ctx, args[0], args[1]), "Deleted %s from %s.", args[1], args[0])
	})
}
