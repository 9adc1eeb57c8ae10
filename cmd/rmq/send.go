package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/textlines"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func newSendCommand() *cobra.Command {
	c := newClientCommand("send TOPIC [BODY]", "Send a message, or one for each line of standard input", `rmq send orders '{"id":1}' --tag paid --key order-1`,
		"rmq send logs < app.log", "rmq dlq export billing | rmq send orders-replay --jsonl")
	c.Long = c.Short + ".\n\nLines are sent in order, and blank ones skipped. The first that fails ends the command, which names it.\n" +
		"With --jsonl each line is an object with body or bodyBase64, and optionally tag, keys, shardingKey, priority and\n" +
		"properties, as --json prints them elsewhere. Flags fill in what a line leaves out."
	var template rocketmq.Message
	properties := keyValues{}
	c.Flags().StringVarP(&template.Tag, "tag", "t", "", "the `tag`")
	c.Flags().StringArrayVarP(&template.Keys, "key", "k", nil, "a lookup `key` (repeatable)")
	c.Flags().StringVar(&template.ShardingKey, "sharding-key", "", "keep messages with this `key` on one queue, in order")
	c.Flags().VarP(properties, "property", "p", "a property (repeatable)")
	c.Flags().IntVar(&template.Priority, "priority", 0, "the priority, on a priority topic")
	c.Flags().DurationVar(&template.Delay, "delay", 0, "deliver after this long (RocketMQ 5)")
	c.Flags().IntVar(&template.DelayLevel, "delay-level", 0, "deliver after this delay `level`; brokers have 1 to 18 by default")
	jsonLines := c.Flags().Bool("jsonl", false, "read JSON Lines")
	c.connection.addGRPCFlag(c.Flags())
	return c.runs(func(ctx context.Context, args []string) error {
		sender, err := producer.New(c.client, producer.WithTimeout(c.connection.timeout))
		if err != nil {
			return err
		}
		template.Topic, template.Properties = args[0], properties
		send := func(text []byte) (producer.Result, error) {
			message, err := compose(template, text, *jsonLines)
			if err != nil {
				return producer.Result{}, err
			}
			result, err := sender.Send(ctx, &message)
			if err == nil && c.json {
				err = terminal.WriteJSON(c.OutOrStdout(), messagejson.Message{ID: result.ID, OffsetID: result.OffsetID, Queue: result.Queue, Offset: result.Offset}, false)
			}
			return result, err
		}
		if len(args) == 1 {
			return c.sendLines(ctx, send)
		}
		result, err := send([]byte(args[1]))
		if c.json {
			return err
		}
		if result.Queue.ID < 0 { // A proxy chose it.
			return c.done(err, "Sent %s to %s.", result.ID, args[0])
		}
		return c.done(err, "Sent %s to %s at offset %d.", result.ID, result.Queue, result.Offset)
	})
}

func compose(template rocketmq.Message, text []byte, isJSON bool) (rocketmq.Message, error) {
	if template.Body = text; !isJSON {
		return template, nil
	}
	message, err := messagejson.Parse(text)
	message.Topic, message.Delay, message.DelayLevel = template.Topic, template.Delay, template.DelayLevel
	message.Properties = keyValues(message.Properties).over(template.Properties)
	message.Tag, message.ShardingKey = cmp.Or(message.Tag, template.Tag), cmp.Or(message.ShardingKey, template.ShardingKey)
	message.Priority = cmp.Or(message.Priority, template.Priority)
	if message.Keys == nil {
		message.Keys = template.Keys
	}
	return message, err
}

// sendLines waits for each line's acknowledgement, so that after a failure exactly the lines before it are stored.
func (c *clientCommand) sendLines(ctx context.Context, send func([]byte) (producer.Result, error)) error {
	var progress terminal.Progress
	if terminal.Is(c.InOrStdin()) {
		fmt.Fprintln(c.ErrOrStderr(), "Type one message per line, and Ctrl-D to end.")
	} else if !c.json {
		progress = terminal.NewProgress(c.ErrOrStderr(), "sending", -1)
	}
	sent := 0
	for line, err := range textlines.Read(interruptible(ctx, c.InOrStdin())) {
		if err == nil {
			_, err = send(line.Text)
		}
		if err != nil {
			progress.Done()
			return fmt.Errorf("line %d: %w (sent %s before it)", line.Number, err, count(sent, "message"))
		}
		sent++
		progress.Add(1)
	}
	if progress.Done(); c.json {
		return nil
	}
	return c.done(nil, "Sent %s.", count(sent, "message"))
}

// interruptible returns a reader that fails when ctx ends, which a read from standard input does not.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
		stop()
	}()
	return out
}
