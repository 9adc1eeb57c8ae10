// Command clientgo does the benchmark's jobs with rocketmq-client-go; see package load.
package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	clientgo "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

func main() {
	load.Serve(func(r *load.Round) error {
		switch r.Work {
		case load.Send:
			return send(r)
		case load.Push:
			return consume(r)
		default:
			return fmt.Errorf("rocketmq-client-go cannot %s", r.Work)
		}
	})
}

func send(r *load.Round) error {
	p, err := clientgo.NewProducer(
		producer.WithNsResolver(primitive.NewPassthroughResolver([]string{r.NameServer})),
		producer.WithGroupName(r.Group),
		producer.WithInstanceName(r.Group),
		producer.WithSendMsgTimeout(10*time.Second),
		producer.WithCompressMsgBodyOverHowmuch(math.MaxInt32),
	)
	if err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return err
	}
	err = r.Send(func(body []byte) func() error {
		return func() error {
			result, err := p.SendSync(context.Background(), primitive.NewMessage(r.Topic, body))
			if err == nil && result.Status != primitive.SendOK {
				return fmt.Errorf("send status %d", result.Status)
			}
			return err
		}
	})
	return errors.Join(err, p.Shutdown())
}

func consume(r *load.Round) error {
	c, err := clientgo.NewPushConsumer(
		consumer.WithNsResolver(primitive.NewPassthroughResolver([]string{r.NameServer})),
		consumer.WithGroupName(r.Group),
		consumer.WithInstance(r.Group),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	)
	if err != nil {
		return err
	}
	tally := r.NewTally()
	err = c.Subscribe(r.Topic, consumer.MessageSelector{}, func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		tally.Count(messages[0].Body)
		return consumer.ConsumeSuccess, nil
	})
	if err != nil {
		return err
	}
	if err := c.Start(); err != nil {
		return err
	}
	return errors.Join(tally.Wait(), c.Shutdown())
}
