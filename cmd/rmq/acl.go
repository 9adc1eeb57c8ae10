package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

func newAccessCommand() *cobra.Command {
	return newParentCommand("acl", "Manage the users and access rules of Apache RocketMQ 5", newAccessListCommand(), newUserPutCommand(),
		newUserDeleteCommand(), newRuleCommand("allow", false), newRuleCommand("deny", true), newRevokeCommand())
}

func newAccessListCommand() *cobra.Command {
	c := newClientCommand("list", "List users and rules", "rmq acl list").scoped()
	return c.runs(func(ctx context.Context, _ []string) error {
		users, usersErr := c.admin.Users(ctx, c.scope()...)
		rules, rulesErr := c.admin.Rules(ctx, c.scope()...)
		usersTable, rulesTable := terminal.NewTable("USER", "FLAGS"), terminal.NewTable("USER", "RESOURCE", "DECISION", "ACTIONS", "SOURCES")
		for _, u := range users {
			usersTable.Add(u.Name, words(map[string]bool{"admin": u.Admin, "disabled": u.Disabled}))
		}
		for _, r := range rules {
			rulesTable.Add(r.User, r.Resource, words(map[string]bool{"allow": !r.Deny, "deny": r.Deny}), r.Actions, r.SourceIPs)
		}
		return show(c, struct {
			Users []admin.User `json:"users"`
			Rules []admin.Rule `json:"rules"`
		}{users, rules}, cmp.Or(usersErr, rulesErr), usersTable, rulesTable)
	})
}

func newUserPutCommand() *cobra.Command {
	c := newClientCommand("put-user USER", "Create a user, or replace its flags", "rmq acl put-user billing --password-stdin < password.txt").scoped()
	var user admin.User
	c.Flags().BoolVar(&user.Admin, "admin", false, "allow everything")
	c.Flags().BoolVar(&user.Disabled, "disabled", false, "refuse everything")
	fromStdin := c.Flags().Bool("password-stdin", false, "set the password to the first line of standard input")
	return c.runs(func(ctx context.Context, args []string) (err error) {
		var password string
		if user.Name = args[0]; *fromStdin {
			if password, err = readPassword(c.InOrStdin(), "standard input"); err != nil {
				return err
			}
		}
		return c.done(c.admin.PutUser(ctx, user, password, c.scope()...), "Stored %s.", user.Name)
	})
}

func newUserDeleteCommand() *cobra.Command {
	c := newClientCommand("delete-user USER", "Delete a user and its rules", "rmq acl delete-user billing").scoped().destructive()
	return c.runs(func(ctx context.Context, args []string) error {
		if err := c.confirm(nil, "This deletes %s and its rules. Its clients will be refused.", args[0]); err != nil {
			return err
		}
		return c.done(c.admin.DeleteUser(ctx, args[0], c.scope()...), "Deleted %s.", args[0])
	})
}

func newRuleCommand(verb string, deny bool) *cobra.Command {
	c := newClientCommand(verb+" USER RESOURCE ACTION...", "Set a user's rule for a resource to "+verb+" some actions",
		"rmq acl "+verb+" billing Topic:orders Pub Sub").scoped()
	sources := c.Flags().StringSlice("source", nil, "apply only to clients at these `addresses` or CIDR ranges")
	return c.runs(func(ctx context.Context, args []string) error {
		rule := admin.Rule{User: args[0], Resource: args[1], Actions: args[2:], SourceIPs: *sources, Deny: deny}
		return c.done(c.admin.PutRule(ctx, rule, c.scope()...), "Stored the rule of %s for %s.", args[0], args[1])
	})
}

func newRevokeCommand() *cobra.Command {
	c := newClientCommand("revoke USER RESOURCE", "Delete a user's rule for a resource", "rmq acl revoke billing Topic:orders").scoped().destructive()
	return c.runs(func(ctx context.Context, args []string) error {
		if err := c.confirm(nil, "This deletes the rule of %s for %s.", args[0], args[1]); err != nil {
			return err
		}
		return c.done(c.admin.DeleteRule(ctx, args[0], args[1], c.scope()...), "Deleted the rule of %s for %s.", args[0], args[1])
	})
}
