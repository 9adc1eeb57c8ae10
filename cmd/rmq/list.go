package main

import (
	"errors"
	"fmt"
	"iter"

	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
)

// maxTableRows bounds what a table holds back for alignment.
const maxTableRows = 1000

// list is how messages, or dead letters, are printed as they are read.
type list[T any] struct {
	newTable func() *terminal.Table
	addRow   func(*terminal.Table, T)
	toJSON   func(T) messagejson.Message
}

// print prints up to limit messages, or all for 0, as JSON Lines or in tables. It goes on past what cannot be read.
func (l list[T]) print(c *clientCommand, limit uint, messages iter.Seq2[T, error]) (failed error) {
	var progress terminal.Progress
	if !terminal.Is(c.OutOrStdout()) {
		progress = terminal.NewProgress(c.ErrOrStderr(), "messages", -1)
	}
	defer progress.Done()
	table, printed := l.newTable(), uint(0)
	for d, err := range messages {
		if err != nil {
			if failed = errors.Join(failed, err); c.Context().Err() != nil {
				break
			}
			continue
		}
		if printed == limit && limit > 0 {
			fmt.Fprintf(c.ErrOrStderr(), "There are more than %d; --count 0 lists all.\n", limit)
			break
		}
		progress.Add(1)
		if printed++; c.json {
			err = terminal.WriteJSON(c.OutOrStdout(), l.toJSON(d), false)
		} else if l.addRow(table, d); printed%maxTableRows == 0 {
			table, err = terminal.NewTable(), table.Write(c.OutOrStdout())
		}
		if err != nil {
			return err
		}
	}
	if c.json || printed == 0 && failed != nil {
		return failed
	}
	if without := lacking(failed); without != "" {
		return errors.Join(failed, writeTables(c.OutOrStdout(), table, sentence("PARTIAL: "+without+" may hold more")))
	}
	return errors.Join(failed, table.Write(c.OutOrStdout()))
}
