package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

func (c *clientCommand) consumeOverGRPC(ctx context.Context, topic, group string, ordered bool, filter rocketmq.Filter, limit int) error {
	switch {
	case group == "":
		return errors.New("--grpc needs --group, since gRPC reads only as a group; to look without consuming, name a NameServer instead")
	case c.Flags().Changed("from"):
		return errors.New("--from cannot go with --grpc, where the server picks the start; move the group with \"rmq group reset\" on a NameServer")
	}
	var options []consumer.PopOption
	if ordered {
		options = append(options, consumer.WithOrdered())
	}
	pop, err := consumer.NewPop(c.client, group, options...)
	if err := cmp.Or(err, c.client.Ping(ctx)); err != nil {
		return err
	}
	for limit > 0 {
		batch, err := pop.Receive(ctx, topic, filter, min(limit, pollSize))
		switch {
		case len(batch) == 0 && ctx.Err() != nil:
			return nil
		case errors.Is(err, rocketmq.ErrUnsupported):
			return fmt.Errorf("%w\nGive --ordered for a FIFO group, and for no other", err)
		case err != nil:
			return err
		}
		if err := c.printLines(batch); err != nil {
			return err
		}
		if err := pop.Ack(context.WithoutCancel(ctx), batch...); err != nil {
			return err
		}
		limit -= len(batch)
	}
	return nil
}
