package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
	"github.com/rocketmqgo/rocketmq-go/internal/console/timespec"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const pollSize = 256

func newConsumeCommand() *cobra.Command {
	c := newClientCommand("consume TOPIC", "Print a topic's messages as they arrive", "rmq consume orders", "rmq consume orders --from first --count 10 --json",
		`rmq consume orders --group audit --sql "region = 'eu'"`)
	c.Long = c.Short + ".\n\nIt prints one body per line, with control characters escaped; --json gives every field and the exact bytes.\n" +
		"Without --group it reads the queues that the topic has at the start, and commits nothing.\nWith a group, a stored offset wins over --from.\n" +
		"With --grpc it needs --group, and the server picks the group's start."
	from := c.Flags().String("from", "last", "first, last, or a `time`: "+timespec.Forms)
	limit := c.Flags().UintP("count", "c", 0, "stop after this many (default: run until interrupted)")
	group := c.Flags().StringP("group", "g", "", "join this consumer `group`, and commit what is printed")
	tags := c.Flags().StringSliceP("tag", "t", nil, "keep to these `tags`")
	sql := c.Flags().String("sql", "", "keep to messages that match an SQL92 `expression`")
	c.MarkFlagsMutuallyExclusive("tag", "sql")
	c.connection.addGRPCFlag(c.Flags())
	ordered := c.Flags().Bool("ordered", false, "with --grpc: the group is a FIFO one")
	return c.runs(func(ctx context.Context, args []string) error {
		start, err := timespec.ParsePlace(*from, time.Now(), consumer.FromFirst(), consumer.FromLast(), consumer.FromTime)
		if err != nil {
			return fmt.Errorf("--from: %w", err)
		}
		if err := protocol.CheckTopic(args[0]); err != nil {
			return err // or it would wait for a topic that cannot exist
		}
		filter := rocketmq.Tags(*tags...)
		if *sql != "" {
			filter = rocketmq.SQL(*sql)
		}
		most := int(min(cmp.Or(*limit, math.MaxInt), math.MaxInt))
		if c.connection.grpc {
			return c.consumeOverGRPC(ctx, args[0], *group, *ordered, filter, most)
		}
		if *ordered {
			return errors.New("--ordered needs --grpc; without that, each queue is always printed in order")
		}
		if err := c.client.Ping(ctx); err != nil {
			return err
		}
		poller, err := c.openPoller(ctx, args[0], *group, filter, start)
		if errors.Is(err, context.Canceled) {
			return nil // Ctrl-C is the usual end
		} else if err != nil {
			return err
		}
		if err := c.printPolled(ctx, poller, most); err != nil {
			return err
		}
		if *group != "" && ctx.Err() == nil {
			c.awaitStarts(ctx, poller)
		}
		return nil
	})
}

// awaitStarts lets the poller store its start in the queues that had no turn before the count was reached.
// Otherwise the group's next run would choose a later start there, and skip what came between.
func (c *clientCommand) awaitStarts(ctx context.Context, poller *consumer.Poller) {
	ctx, cancel := context.WithTimeout(ctx, c.connection.timeout)
	defer cancel()
	if err := poller.WaitReady(ctx); err != nil {
		fmt.Fprintln(c.ErrOrStderr(), "rmq: the group may lack an offset in some queues:", terminal.Safe(err.Error()))
	}
}

func (c *clientCommand) openPoller(ctx context.Context, topic, group string, filter rocketmq.Filter, start consumer.Start) (*consumer.Poller, error) {
	options := []consumer.PollerOption{consumer.WithStart(start), consumer.WithManualCommit()}
	if group == "" {
		// The brokers' own group for tools exists everywhere, and offsets kept in memory leave no trace in it.
		options = append(options, consumer.WithOffsetStore(consumer.NewMemoryOffsetStore()))
	}
	poller, err := consumer.NewPoller(c.client, cmp.Or(group, protocol.ToolsConsumerGroup), options...)
	if err != nil {
		return nil, err
	}
	if group != "" {
		return poller, poller.Subscribe(topic, filter)
	}
	queues, err := poller.Queues(ctx, topic)
	for said := false; errors.Is(err, rocketmq.ErrTopicNotFound); said = true {
		if !said {
			fmt.Fprintf(c.ErrOrStderr(), "Waiting for %s, which does not exist yet.\n", terminal.Safe(topic))
		}
		if err := syncx.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
		if _, err = poller.Queues(ctx, topic); err == nil {
			// Whatever a new topic holds arrived after this command began.
			return c.openPoller(ctx, topic, group, filter, consumer.FromFirst())
		}
	}
	if err != nil {
		return nil, err
	}
	return poller, poller.Assign(filter, queues...)
}

func (c *clientCommand) printPolled(ctx context.Context, poller *consumer.Poller, limit int) error {
	for limit > 0 {
		batch, err := poller.Poll(ctx, min(limit, pollSize))
		if len(batch) == 0 && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if err := c.printLines(batch); err != nil {
			return err
		}
		if err := poller.Commit(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		limit -= len(batch)
	}
	return nil
}

func (c *clientCommand) printLines(batch []*rocketmq.Delivery) (err error) {
	out := bufio.NewWriter(c.OutOrStdout())
	for _, d := range batch {
		if c.json {
			err = cmp.Or(err, terminal.WriteJSON(out, messagejson.Of(d), false))
		} else {
			fmt.Fprintln(out, terminal.Safe(string(d.Body)))
		}
	}
	return cmp.Or(err, out.Flush())
}
