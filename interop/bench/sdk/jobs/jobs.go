// Package jobs does the benchmark's jobs with this project's SDK, over either protocol.
package jobs

import (
	"context"
	"errors"
	"strconv"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func Serve(newClient func(string, ...rocketmq.Option) (*rocketmq.Client, error)) {
	load.Serve(func(r *load.Round) error {
		client, err := newClient(r.NameServer)
		if err != nil {
			return err
		}
		work := send
		switch {
		case r.Work.Drains():
			work = drain
		case r.Work == load.Groups:
			work = runGroups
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
	switch r.Work {
	case load.SendAsync:
		return r.SendAsync(asyncSender(r, p))
	case load.Latency:
		var stop func() error
		err := r.Latency(asyncSender(r, p), func(handle func([]byte)) { stop = consume(r, client, r.Group, handle) })
		return errors.Join(err, stop())
	}
	return r.Send(func(body []byte) func() error {
		return func() error {
			_, err := p.Send(context.Background(), &rocketmq.Message{Topic: r.Topic, Body: body})
			return err
		}
	})
}

func asyncSender(r *load.Round, p *producer.DefaultProducer) load.AsyncSender {
	sent := 0
	return func(body []byte, done func(error)) error {
		m := rocketmq.Message{Topic: r.Topic, Body: body}
		if sent++; r.Keys > 0 {
			m.ShardingKey = strconv.Itoa(sent % r.Keys)
		}
		return p.SendAsync(context.Background(), &m, func(_ producer.Result, err error) { done(err) })
	}
}
