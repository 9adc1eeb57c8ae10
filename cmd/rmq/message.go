package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// tableBodyLength is how much of a body a table shows.
const tableBodyLength = 60

func newMessageCommand() *cobra.Command {
	return newParentCommand("message", "Find stored messages", newMessageGetCommand(), newMessageKeyCommand(), newMessageAtCommand(),
		newMessageListCommand(), newMessageTraceCommand(), newMessageDeliverCommand())
}

func newMessageGetCommand() *cobra.Command {
	c := newClientCommand("get TOPIC ID", "Show a message by its id or offset id", "rmq message get orders 7F00000106F24E0E2F2A7DA1D28B0000").scoped()
	return c.runs(func(ctx context.Context, args []string) error {
		copies, err := c.admin.FindByID(ctx, args[0], args[1], c.scope()...)
		return errors.Join(err, c.printInFull(copies...))
	})
}

func newMessageKeyCommand() *cobra.Command {
	c := newClientCommand("key TOPIC KEY", "List the messages that carry a key", "rmq message key orders order-1042").scoped()
	return c.runs(func(ctx context.Context, args []string) error {
		found, err := c.admin.FindByKey(ctx, args[0], args[1], c.scope()...)
		return messageList().print(c, 0, func(yield func(*rocketmq.Delivery, error) bool) {
			if err != nil && !yield(nil, err) {
				return
			}
			for i := 0; i < len(found) && yield(found[i], nil); i++ {
				continue
			}
		})
	})
}

func newMessageAtCommand() *cobra.Command {
	c := newClientCommand("at TOPIC/BROKER/QUEUE OFFSET", "Show the message at an offset of a queue", "rmq message at orders/broker-a/3 1500")
	return c.runs(func(ctx context.Context, args []string) error {
		var queue rocketmq.Queue
		if err := queue.UnmarshalText([]byte(args[0])); err != nil {
			return err
		}
		offset, err := strconv.ParseUint(args[1], 10, 62)
		if err != nil {
			return fmt.Errorf("%q is not an offset", args[1])
		}
		message, err := c.admin.FindByOffset(ctx, queue, int64(offset))
		if err != nil {
			return err
		}
		return c.printInFull(message)
	})
}

func newMessageListCommand() *cobra.Command {
	c := newClientCommand("list TOPIC", "List the messages of a time range, oldest first", "rmq message list orders --since 15m",
		"rmq message list orders --count 0 --json > orders.jsonl").scoped()
	var within timeRange
	within.addFlags(c.Command)
	limit := c.Flags().UintP("count", "c", 100, "stop after this many; 0 for all")
	return c.runs(func(ctx context.Context, args []string) error {
		return messageList().print(c, *limit, c.admin.FindByTime(ctx, args[0], within.from, within.to, c.scope()...))
	})
}

func newMessageTraceCommand() *cobra.Command {
	c := newClientCommand("trace ID|KEY", "Show a message's path from its producer to each consumer",
		"rmq message trace 7F00000106F24E0E2F2A7DA1D28B0000", "rmq message trace order-1042 --trace-topic traces").scoped()
	topic := c.Flags().String("trace-topic", protocol.TraceTopic, "the `topic` that holds the trace records")
	return c.runs(func(ctx context.Context, args []string) error {
		events, err := c.admin.Trace(ctx, args[0], append(c.scope(), admin.InTraceTopic(*topic))...)
		if err == nil && len(events) == 0 {
			return fmt.Errorf("%s has no trace of %q: the clients need tracing on, and a broker traceTopicEnable=true", *topic, args[0])
		}
		table := terminal.NewTable("TIME", "ID", "STEP", "GROUP", "CLIENT", "STATUS", "TOOK", "DETAIL")
		for i := range events {
			e := &events[i]
			table.Add(e.Time, e.MessageID, string(e.Kind), e.Group, e.ClientHost, string(e.Status), e.Elapsed.String(), traceDetail(e))
		}
		return show(c, events, err, table)
	})
}

func traceDetail(e *admin.TraceEvent) string {
	switch {
	case e.Attempt > 0:
		return fmt.Sprint("attempt ", e.Attempt)
	case e.FromCheck:
		return "on the broker's check"
	case e.Kind == admin.TraceSend && e.BrokerAddress != "":
		return e.Topic + " at " + e.BrokerAddress
	}
	return e.Topic
}

func newMessageDeliverCommand() *cobra.Command {
	c := newClientCommand("deliver TOPIC ID GROUP [CLIENT]", "Have one consumer run its handler on a message",
		"rmq message deliver orders 7F00000106F24E0E2F2A7DA1D28B0000 billing").scoped().destructive()
	return c.runs(func(ctx context.Context, args []string) error {
		copies, err := c.admin.FindByID(ctx, args[0], args[1], c.scope()...)
		if len(copies) == 0 {
			return err
		}
		if due := copies[0].DeliverAt; !due.IsZero() {
			return fmt.Errorf("%s is not due until %s", args[1], due.Format(time.RFC3339))
		}
		clientID, err := c.pickMember(ctx, args[2], strings.Join(args[3:], ""))
		if err != nil {
			return err
		}
		if err := c.confirm(nil, "%s will run its handler on %s, even if it has before.", clientID, args[1]); err != nil {
			return err
		}
		result, err := c.admin.ConsumeDirectly(ctx, args[2], clientID, copies[0], c.scope()...)
		if err == nil && !result.OK {
			return fmt.Errorf("the handler failed after %v: %s", result.Elapsed, result.Remark)
		}
		return show(c, result, err, sentence(fmt.Sprintf("The handler succeeded after %v.", result.Elapsed)))
	})
}

func (c *clientCommand) printInFull(messages ...*rocketmq.Delivery) error {
	for i, d := range messages {
		if c.json {
			if err := terminal.WriteJSON(c.OutOrStdout(), messagejson.Of(d), false); err != nil {
				return err
			}
			continue
		}
		if i > 0 {
			fmt.Fprintln(c.OutOrStdout())
		}
		table := terminal.NewTable()
		table.Add("ID", d.ID)
		table.Add("Offset ID", d.OffsetID())
		if d.DeliverAt.IsZero() {
			table.Add("Queue", fmt.Sprintf("%s, offset %d", d.Queue, d.Offset))
		} else {
			table.Add("Queue", fmt.Sprintf("%s, once it is due", d.Queue))
			table.Add("Due", d.DeliverAt)
		}
		table.Add("Tag", terminal.Exact(d.Tag))
		table.Add("Keys", exactly(d.Keys))
		table.Add("Sharding key", terminal.Exact(d.ShardingKey))
		table.Add("Properties", pairs(d.Properties))
		table.Add("Attempt", d.Attempt)
		table.Add("Sent", d.BornAt)
		table.Add("Sent from", d.BornHost)
		table.Add("Stored", d.StoredAt)
		table.Add("Body", count(len(d.Body), "byte"))
		if err := table.Write(c.OutOrStdout()); err != nil {
			return err
		}
		if _, err := fmt.Fprintf(c.OutOrStdout(), "\n%s\n", terminal.SafeLines(string(d.Body))); err != nil {
			return err
		}
	}
	return nil
}

func messageList() list[*rocketmq.Delivery] {
	return list[*rocketmq.Delivery]{newMessagesTable, addMessage, messagejson.Of}
}

func newMessagesTable() *terminal.Table {
	return terminal.NewTable("STORED", "ID", "TOPIC", "QUEUE", "OFFSET", "TAG", "KEYS", "BODY")
}

func addMessage(table *terminal.Table, d *rocketmq.Delivery) {
	start := d.Body[:min(len(d.Body), utf8.UTFMax*(tableBodyLength+1))]
	offset := fmt.Sprint(d.Offset)
	if !d.DeliverAt.IsZero() {
		offset = "due " + d.DeliverAt.Format(time.RFC3339)
	}
	table.Add(d.StoredAt, d.ID, d.Topic, fmt.Sprint(d.Queue.Broker, "/", d.Queue.ID), offset, terminal.Exact(d.Tag), exactly(d.Keys),
		terminal.Shorten(string(start), tableBodyLength))
}

func exactly(keys []string) (shown []string) {
	for _, key := range keys {
		shown = append(shown, terminal.Exact(key))
	}
	return shown
}
