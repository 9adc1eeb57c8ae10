package demo

import (
	"context"
	"errors"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/convert"
)

// RunWith is Run for an example whose client has options.
func RunWith(example func(ctx context.Context, client *rocketmq.Client) error, options []rocketmq.Option, serverOptions ...devserver.Option) {
	Run(func(ctx context.Context, plain *rocketmq.Client) error {
		client, err := rocketmq.NewClient("", append(options, rocketmq.WithResolver(convert.Instance(plain).NameServers))...)
		if err != nil {
			return err
		}
		return errors.Join(example(ctx, client), client.Close(context.Background()))
	}, serverOptions...)
}
