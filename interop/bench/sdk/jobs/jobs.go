// Package jobs does the benchmark's jobs with this project's SDK, over either protocol.
package jobs

import (
	"context"
	"errors"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func Serve(newClient func(string, ...rocketmq.Option) (*rocketmq.Client, error)) {
	load.Serve(func(r *load.Round) error {
		client, err := newClient(r.NameServer)
		if err != nil {
			return err
		}
		work := consume
		if r.Work.Sends() {
			work = send
		}
		return errors.Join(work(r, client), client.Close(context.Background()))
	})
}

func send(r *load.Round, client *rocketmq.Client) error {
	options := []producer.Option{producer.WithCompression(producer.NoCompression, 0)}
	if r.Work == load.SendBatched {
		options = append(options, producer.WithAutoBatching())
	}
	p, err := producer.New(client, options...)
	if err != nil {
		return err
	}
	return r.Send(func(body []byte) func() error {
		return func() error {
			_, err := p.Send(context.Background(), &rocketmq.Message{Topic: r.Topic, Body: body})
			return err
		}
	})
}

type runner interface {
	Subscribe(topic string, filter rocketmq.Filter, handler consumer.Handler) error
	Run(ctx context.Context) error
}

func newConsumer(r *load.Round, client *rocketmq.Client) (runner, error) {
	if r.GRPC { // The server starts a new group at the beginning of a young topic.
		return consumer.NewPush(client, r.Group)
	}
	fromFirst := consumer.WithStart(consumer.FromFirst())
	if r.Work == load.Pop {
		return consumer.NewPop(client, r.Group, fromFirst)
	}
	return consumer.NewPush(client, r.Group, fromFirst)
}

func consume(r *load.Round, client *rocketmq.Client) error {
	c, err := newConsumer(r, client)
	if err != nil {
		return err
	}
	tally := r.NewTally()
	err = c.Subscribe(r.Topic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		tally.Count(d.Body)
		return nil
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- c.Run(ctx) }()
	err = tally.Wait()
	stop()
	return errors.Join(err, <-ended)
}
