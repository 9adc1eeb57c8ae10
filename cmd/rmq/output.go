package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

// show prints a result as JSON or as tables, and returns err. After a partial failure it prints what there is,
// under a line that says so, since the error may go elsewhere.
func show[T any](c *clientCommand, result T, err error, tables ...*terminal.Table) error {
	if err != nil && !isPartial(err) {
		return err
	}
	if c.json {
		return errors.Join(err, terminal.WriteJSON(c.OutOrStdout(), result, true))
	}
	if without := lacking(err); without != "" {
		tables = slices.Insert(tables, 0, sentence("PARTIAL: without "+without))
	}
	return errors.Join(err, writeTables(c.OutOrStdout(), tables...))
}

func writeTables(out io.Writer, tables ...*terminal.Table) error {
	for i, table := range tables {
		if i > 0 {
			fmt.Fprintln(out)
		}
		if err := table.Write(out); err != nil {
			return err
		}
	}
	return nil
}

func isPartial(err error) bool { return errors.As(err, new(*admin.PartialError)) }

func failuresOf(err error) []admin.Failure {
	if partial := (*admin.PartialError)(nil); errors.As(err, &partial) {
		return partial.Failures
	}
	return nil
}

// lacking names the servers whose part a result lacks.
func lacking(err error) string {
	var names []string
	for _, f := range failuresOf(err) {
		names = append(names, cmp.Or(f.Broker, f.Address))
	}
	return strings.Join(slices.Compact(names), ", ")
}

// done reports a change that has no result, if it succeeded.
func (c *clientCommand) done(err error, format string, args ...any) error {
	if isPartial(err) && !errors.Is(err, admin.ErrExists) {
		return fmt.Errorf("%w\nThe change is not made on %s, and may be made elsewhere", err, lacking(err))
	} else if err != nil {
		return err
	}
	outcome := struct {
		Done string `json:"done"`
	}{fmt.Sprintf(format, args...)}
	return show(c, outcome, nil, sentence(outcome.Done))
}

func sentence(text string) *terminal.Table {
	table := terminal.NewTable()
	table.Add(text)
	return table
}

func settingsTable(settings map[string]string) *terminal.Table {
	table := terminal.NewTable("KEY", "VALUE")
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		table.Add(key, settings[key])
	}
	return table
}

func pairs(settings map[string]string) (list []string) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		list = append(list, key+"="+settings[key])
	}
	return list
}

// words returns those that apply, for a column of flags.
func words(applies map[string]bool) []string {
	maps.DeleteFunc(applies, func(_ string, on bool) bool { return !on })
	return slices.Sorted(maps.Keys(applies))
}

// count returns, for instance, "1 queue" or "2 queues".
func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
