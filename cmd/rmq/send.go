package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func newSendCommand() *cobra.Command {
	c := newClientCommand("send TOPIC [BODY]", "Send a message, or one for each line of standard input", `rmq send orders '{"id":1}' --tag paid --key order-1`,
		"rmq send logs < app.log", "rmq dlq export billing | rmq send orders-replay --jsonl")
	c.Long = c.Short + ".\n\nBlank lines are skipped. Lines of one sharding key keep their order, as do all on a topic with one queue.\n" +
		"A bad line ends the command, with exactly the lines before it stored. If a broker fails, it lists those that are not.\n" +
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
		if len(args) == 1 {
			return (&lineSender{clientCommand: c, sender: sender, template: template, jsonLines: *jsonLines}).run(ctx)
		}
		message, err := compose(template, []byte(args[1]), *jsonLines)
		if err != nil {
			return err
		}
		result, err := sender.Send(ctx, &message)
		if err == nil && c.json {
			return writeResult(c.OutOrStdout(), result)
		}
		if result.Queue.ID < 0 { // A proxy chose it.
			return c.done(err, "Sent %s to %s.", result.ID, args[0])
		}
		return c.done(err, "Sent %s to %s at offset %d.", result.ID, result.Queue, result.Offset)
	})
}

func writeResult(out io.Writer, result producer.Result) error {
	return terminal.WriteJSON(out, messagejson.Message{ID: result.ID, OffsetID: result.OffsetID, Queue: result.Queue, Offset: result.Offset}, false)
}

// compose does not keep text.
func compose(template rocketmq.Message, text []byte, isJSON bool) (rocketmq.Message, error) {
	if !isJSON {
		template.Body = bytes.Clone(text)
		return template, nil
	}
	message, err := messagejson.Parse(text)
	switch {
	case err != nil && bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")):
		return message, errors.New("it begins a JSON array, and --jsonl wants one object on each line; convert it with jq -c '.[]'")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return message, errors.New("the line ends inside its object, and --jsonl wants a whole one on each line; if it is pretty-printed, convert it with jq -c")
	}
	message.Topic, message.Delay, message.DelayLevel = template.Topic, template.Delay, template.DelayLevel
	if len(template.Properties) > 0 {
		message.Properties = keyValues(message.Properties).over(template.Properties)
	}
	message.Tag, message.ShardingKey = cmp.Or(message.Tag, template.Tag), cmp.Or(message.ShardingKey, template.ShardingKey)
	message.Priority = cmp.Or(message.Priority, template.Priority)
	if message.Keys == nil {
		message.Keys = template.Keys
	}
	return message, err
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
