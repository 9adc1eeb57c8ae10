package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

func newDoctorCommand() *cobra.Command {
	c := newClientCommand("doctor [GROUP]", "Look for what loses or holds up messages", "rmq doctor", "rmq doctor billing --json").scoped()
	c.Long = c.Short + ".\n\nThe exit status is 1 if a serious problem is found. Warnings do not change it."
	return c.runs(func(ctx context.Context, args []string) (err error) {
		var findings []admin.Finding
		if len(args) == 0 {
			findings, err = c.admin.Diagnose(ctx, c.scope()...)
		} else if err = c.requireGroup(ctx, args[0]); err == nil {
			findings, err = c.admin.DiagnoseGroup(ctx, args[0], c.scope()...)
		}
		table, serious := terminal.NewTable("LEVEL", "KIND", "WHERE", "DETAIL"), 0
		for _, f := range findings {
			level := "warning"
			if f.Serious {
				level = "serious"
				serious++
			}
			table.Add(level, f.Kind, cmp.Or(f.Group, f.Broker), f.Detail)
		}
		if len(findings) == 0 && err == nil {
			table = sentence("No problem found.")
		}
		if err = show(c, findings, err, table); serious > 0 {
			err = errors.Join(err, errors.New("found "+count(serious, "serious problem")))
		}
		return err
	})
}
