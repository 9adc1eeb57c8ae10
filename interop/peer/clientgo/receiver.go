package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	clientgo "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

type subscription struct {
	peer.ConsumerConfig
	events func(peer.Report)
}

type shutdownFunc func() error

func (f shutdownFunc) Shutdown() error { return f() }

func (s subscription) start() (client, error) {
	switch s.Kind {
	case peer.Push:
		return s.startPush()
	case peer.Poll:
		return s.startPull(s.poll)
	case peer.Manual:
		offsets := map[primitive.MessageQueue]int64{}
		return s.startPull(func(c clientgo.PullConsumer) error { return s.pullEachQueue(c, offsets) })
	default:
		return nil, fmt.Errorf("rocketmq-client-go has no %s consumer", s.Kind)
	}
}

func (s subscription) options() []consumer.Option {
	options := []consumer.Option{
		consumer.WithNsResolver(resolver(s.Connection)),
		consumer.WithNamespace(s.Namespace),
		consumer.WithCredentials(credentials(s.Connection)),
		consumer.WithTls(s.TLS),
		consumer.WithGroupName(s.Group),
		consumer.WithInstance(rand.Text()),
		consumer.WithConsumerOrder(s.Ordered),
		consumer.WithSuspendCurrentQueueTimeMillis(50 * time.Millisecond),
		consumer.WithStrategy(s.allocate),
	}
	if !s.FromLast {
		options = append(options, consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	}
	if s.Broadcast {
		options = append(options, consumer.WithConsumerModel(consumer.BroadCasting))
	}
	if s.MaxRetries > 0 {
		options = append(options, consumer.WithMaxReconsumeTimes(int32(s.MaxRetries)))
	}
	if s.Trace {
		options = append(options, consumer.WithTrace(traceConfig(s.Connection, s.Group)))
	}
	return options
}

func (s subscription) selector() consumer.MessageSelector {
	if s.SQL != "" {
		return consumer.MessageSelector{Type: consumer.SQL92, Expression: s.SQL}
	}
	return consumer.MessageSelector{Type: consumer.TAG, Expression: cmp.Or(s.Tags, "*")}
}

// allocate is the default strategy, with its results reported.
func (s subscription) allocate(group, member string, queues []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
	share := consumer.AllocateByAveragely(group, member, queues, members)
	if len(queues) > 0 && !strings.HasPrefix(queues[0].Topic, "%RETRY%") {
		event := peer.Report{Event: peer.Assigned}
		for _, q := range share {
			event.Queues = append(event.Queues, queueOf(q))
		}
		s.events(event)
	}
	return share
}

// deliver reports a message and returns the listener's answer.
func (s subscription) deliver(m *primitive.MessageExt) consumer.ConsumeResult {
	d := deliveryOf(m)
	d.Failed = d.Retries < s.Failures
	s.events(peer.Report{Event: peer.Delivered, Delivery: d})
	switch {
	case !d.Failed:
		return consumer.ConsumeSuccess
	case s.Ordered:
		return consumer.SuspendCurrentQueueAMoment
	default:
		return consumer.ConsumeRetryLater
	}
}

func (s subscription) startPush() (client, error) {
	c, err := clientgo.NewPushConsumer(s.options()...)
	if err != nil {
		return nil, err
	}
	var replier *sender
	if s.Reply {
		if replier, err = startSender(peer.ProducerConfig{Connection: s.Connection, Group: s.Group + "-replies"}, nil); err != nil {
			return nil, err
		}
	}
	err = c.Subscribe(s.Topic, s.selector(), func(ctx context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		if replier != nil {
			if err := reply(ctx, replier.plain, messages[0]); err != nil {
				return consumer.ConsumeRetryLater, err
			}
		}
		return s.deliver(messages[0]), nil
	})
	if err != nil {
		return nil, err
	}
	if replier == nil {
		return c, c.Start()
	}
	return shutdownFunc(func() error { return errors.Join(c.Shutdown(), replier.Shutdown()) }), c.Start()
}

func reply(ctx context.Context, p clientgo.Producer, request *primitive.MessageExt) error {
	body := append([]byte("re: "), request.Body...)
	m, err := consumer.CreateReplyMessage(request, body)
	if err != nil {
		return err
	}
	m.Body = body // CreateReplyMessage leaves it out
	_, err = p.SendSync(ctx, m)
	return err
}

// startPull repeats step until shutdown. A failure is logged and ends the loop, so that the test fails.
func (s subscription) startPull(step func(clientgo.PullConsumer) error) (client, error) {
	c, err := clientgo.NewPullConsumer(s.options()...)
	if err != nil {
		return nil, err
	}
	if s.Kind == peer.Poll {
		err = c.Subscribe(s.Topic, s.selector())
	} else {
		err = c.Assign(s.Topic, nil)
	}
	if err != nil {
		return nil, err
	}
	if err := c.Start(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			if err := step(c); err != nil {
				log.Print(err)
				return
			}
		}
	}()
	return shutdownFunc(func() error {
		stop()
		select {
		case <-stopped:
		case <-time.After(time.Second): // a pull by hand is a long poll that cannot be cancelled
		}
		return c.Shutdown()
	}), nil
}

func (s subscription) poll(c clientgo.PullConsumer) error {
	ctx := context.Background()
	batch, err := c.Poll(ctx, 100*time.Millisecond)
	if errors.Is(err, consumer.ErrNoNewMsg) {
		return nil
	} else if err != nil {
		return err
	}
	for _, m := range batch.GetMsgList() {
		s.deliver(m)
	}
	c.ACK(ctx, batch, consumer.ConsumeSuccess)
	return c.PersistOffset(ctx, s.Topic)
}

func (s subscription) pullEachQueue(c clientgo.PullConsumer, offsets map[primitive.MessageQueue]int64) error {
	ctx := context.Background()
	queues, err := c.GetTopicRouteInfo(s.Topic)
	if err != nil {
		return err
	}
	for _, q := range queues {
		result, err := c.PullFrom(ctx, q, offsets[*q], 32)
		if err != nil {
			return err
		}
		for _, m := range result.GetMessageExts() {
			s.deliver(m)
		}
		offsets[*q] = result.NextBeginOffset
		if err := c.UpdateOffset(q, result.NextBeginOffset); err != nil {
			return err
		}
	}
	time.Sleep(100 * time.Millisecond)
	return c.PersistOffset(ctx, s.Topic)
}
