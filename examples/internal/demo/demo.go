// Package demo holds what the examples would otherwise repeat: an embedded broker, a client and some messages.
package demo

import (
	"context"
	"errors"
	"log"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const timeLimit = time.Minute

// Run calls example with a client of an embedded broker, and exits if it fails or takes over a minute.
func Run(example func(ctx context.Context, client *rocketmq.Client) error, options ...devserver.Option) {
	RunWith(example, nil, options...)
}

// RunWith is Run for an example whose client has options.
func RunWith(example func(ctx context.Context, client *rocketmq.Client) error, options []rocketmq.Option, serverOptions ...devserver.Option) {
	if err := run(example, options, serverOptions); err != nil {
		log.Fatal(err)
	}
}

func run(example func(context.Context, *rocketmq.Client) error, options []rocketmq.Option, serverOptions []devserver.Option) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	server, err := devserver.Start(ctx, serverOptions...)
	if err != nil {
		return err
	}
	// Closing gets a context of its own, because the example's may have ended.
	defer func() { err = errors.Join(err, server.Close(context.Background())) }()
	client, err := rocketmq.NewClient(server.NameServer(), options...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close(context.Background())) }()
	return errors.Join(example(ctx, client), ctx.Err())
}

// Send stores the messages one after another.
func Send(ctx context.Context, client *rocketmq.Client, messages ...*rocketmq.Message) error {
	p, err := producer.New(client)
	if err != nil {
		return err
	}
	for i := 0; i < len(messages) && err == nil; i++ {
		_, err = p.Send(ctx, messages[i])
	}
	return errors.Join(err, p.Close(ctx))
}

// Messages returns a message of the topic for each body.
func Messages(topic string, bodies ...string) []*rocketmq.Message {
	messages := make([]*rocketmq.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = &rocketmq.Message{Topic: topic, Body: []byte(body)}
	}
	return messages
}
