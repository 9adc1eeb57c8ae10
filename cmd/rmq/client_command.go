package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

const closeTimeout = 10 * time.Second

// clientCommand is a command that works on a cluster. While it runs, client and admin are connected.
type clientCommand struct {
	*cobra.Command
	client *rocketmq.Client
	admin  *admin.Admin

	connection connection
	json, yes  bool
	cluster    string
	brokers    []string
}

// newClientCommand takes the number of arguments, and what completes each, from use: "reset GROUP TOPIC [ID...]".
func newClientCommand(use, short string, examples ...string) *clientCommand {
	c := &clientCommand{Command: &cobra.Command{Use: use, Short: short, Example: exampleText(examples)}}
	c.connection.addFlags(c.Flags())
	c.Flags().BoolVar(&c.json, "json", false, "print JSON")
	c.Args, c.ValidArgsFunction = checkArguments, c.complete
	return c
}

func exampleText(examples []string) string { return "  " + strings.Join(examples, "\n  ") }

func checkArguments(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return fmt.Errorf("%s is missing; usage: %s", names[len(args)], cmd.UseLine())
	}
	if len(args) > len(names) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("%q is one argument too many; usage: %s", args[len(names)], cmd.UseLine())
	}
	return nil
}

// newParentCommand holds others, and borrows the first example of each.
func newParentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	var examples []string
	for _, child := range children {
		first, _, _ := strings.Cut(strings.TrimSpace(child.Example), "\n")
		examples = append(examples, first)
	}
	parent.Example = exampleText(examples)
	parent.AddCommand(children...)
	return parent
}

// scoped adds the flags that narrow a command to some brokers.
func (c *clientCommand) scoped() *clientCommand {
	c.Flags().StringVar(&c.cluster, "cluster", "", "keep to the brokers of this `cluster`")
	c.Flags().StringSliceVar(&c.brokers, "broker", nil, "keep to the brokers with these `names`")
	return c
}

func (c *clientCommand) scope() []admin.Option {
	return []admin.Option{admin.InCluster(c.cluster), admin.OnBrokers(c.brokers...)}
}

// destructive adds the flag that confirm obeys.
func (c *clientCommand) destructive() *clientCommand {
	c.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	return c
}

// confirm says what is about to happen, and returns nil if the user agrees.
func (c *clientCommand) confirm(plan *terminal.Table, format string, args ...any) error {
	if plan != nil {
		if err := plan.Write(c.ErrOrStderr()); err != nil {
			return err
		}
	}
	fmt.Fprintln(c.ErrOrStderr(), terminal.Safe(fmt.Sprintf(format, args...)))
	switch {
	case c.yes:
		return nil
	case !terminal.Is(c.InOrStdin()):
		return errors.New("nothing was changed; add --yes to go ahead")
	case !terminal.Ask(c.Context(), c.InOrStdin(), c.ErrOrStderr(), "Go ahead?"):
		return errors.New("nothing was changed")
	}
	return nil
}

// checkPreview takes the error of reading what a deletion would remove. A missing broker would have it refused, and
// one that has only failed to answer may hold more than is shown.
func (c *clientCommand) checkPreview(err error) error {
	if !isPartial(err) || errors.Is(err, admin.ErrBrokerMissing) {
		return err
	}
	fmt.Fprintln(c.ErrOrStderr(), terminal.Safe(fmt.Sprintf("PARTIAL: this may delete more than is shown: %v", err)))
	return nil
}

// runs finishes the command with its work.
func (c *clientCommand) runs(work func(ctx context.Context, args []string) error) *cobra.Command {
	c.RunE = func(cmd *cobra.Command, args []string) error {
		return c.connected(cmd.Context(), cmd.ErrOrStderr(), func() error { return work(cmd.Context(), args) })
	}
	return c.Command
}

func (c *clientCommand) connected(ctx context.Context, log io.Writer, work func() error) (err error) {
	if c.client, err = c.connection.newClient(log); err != nil {
		return err
	}
	c.admin = admin.New(c.client)
	if err = work(); errors.Is(err, instance.ErrNoNameServer) {
		err = fmt.Errorf("%w\nName a NameServer with -n or $NAMESRV_ADDR, or start one with \"rmq dev\"", err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return errors.Join(err, c.client.Close(ctx))
}

// complete offers the cluster's names for the arguments called TOPIC, GROUP and BROKER.
func (c *clientCommand) complete(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	wanted := strings.Fields(c.Use)[1:]
	if len(args) >= len(wanted) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	_ = c.connected(ctx, io.Discard, func() error { // a shell can show no error; it gets whatever was found
		switch strings.Trim(wanted[len(args)], "[].") {
		case "TOPIC":
			topics, _ := c.admin.Topics(ctx)
			names = namesOf(topics, func(t admin.Topic) (string, bool) { return t.Name, !t.System })
		case "GROUP":
			groups, _ := c.admin.Groups(ctx)
			names = namesOf(groups, func(g admin.Group) (string, bool) { return g.Name, !g.System })
		case "BROKER":
			brokers, _ := c.admin.Brokers(ctx)
			names = namesOf(brokers, func(b admin.Broker) (string, bool) { return b.Name, true })
		}
		return nil
	})
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

func namesOf[T any](items []T, name func(T) (name string, offered bool)) (names []string) {
	for _, item := range items {
		if name, offered := name(item); offered {
			names = append(names, terminal.Safe(name))
		}
	}
	return names
}
