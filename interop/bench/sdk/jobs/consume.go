package jobs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

type runner interface {
	Subscribe(topic string, filter rocketmq.Filter, handler consumer.Handler) error
	Run(ctx context.Context) error
}

func newConsumer(r *load.Round, client *rocketmq.Client, group string) (runner, error) {
	if r.GRPC { // The server starts a new group at the beginning of a young topic.
		return consumer.NewPush(client, group)
	}
	fromFirst := consumer.WithStart(consumer.FromFirst())
	pop, push := []consumer.PopOption{fromFirst}, []consumer.PushOption{fromFirst}
	if r.Ordered {
		pop, push = append(pop, consumer.WithOrdered()), append(push, consumer.WithOrdered())
	}
	if r.Work == load.Pop {
		return consumer.NewPop(client, group, pop...)
	}
	return consumer.NewPush(client, group, push...)
}

// consume runs a consumer until stop, which returns what went wrong with it.
func consume(r *load.Round, client *rocketmq.Client, group string, handle func(body []byte)) (stop func() error) {
	c, err := newConsumer(r, client, group)
	if err == nil {
		err = c.Subscribe(r.Topic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
			handle(d.Body)
			return nil
		})
	}
	if err != nil {
		return func() error { return err }
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- c.Run(ctx) }()
	return func() error {
		cancel()
		return <-ended
	}
}

func drain(r *load.Round, client *rocketmq.Client) error {
	tally := r.NewTally()
	stop := consume(r, client, r.Group, tally.Count)
	return errors.Join(tally.Wait(), stop())
}

// groupsSettle outlasts the checks that follow a group's start.
const groupsSettle = 10 * time.Second

// runGroups leaves it to the client to close them.
func runGroups(r *load.Round, client *rocketmq.Client) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	groups, served := make([]*consumer.PushConsumer, r.Groups), make(chan struct{}, r.Groups)
	for i := range groups {
		c, err := consumer.NewPush(client, fmt.Sprint(r.Group, "-", i))
		if err != nil {
			return err
		}
		note := sync.OnceFunc(func() { served <- struct{}{} })
		if err := c.Subscribe(r.Topic, rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { note(); return nil }); err != nil {
			return err
		}
		groups[i] = c
		go func() { _ = c.Run(context.Background()) }() // The client's Close returns the same.
	}
	for _, c := range groups {
		if err := c.WaitReady(ctx); err != nil {
			return err
		}
	}
	time.Sleep(min(groupsSettle, time.Duration(r.Groups)*50*time.Millisecond))
	return r.Time(r.Groups, func() error {
		if time.Sleep(r.Duration); r.Duration > 0 {
			return nil
		}
		for got := range r.Groups {
			select {
			case <-served:
			case <-ctx.Done():
				return fmt.Errorf("only %d of %d groups got a message", got, r.Groups)
			}
		}
		return nil
	})
}
