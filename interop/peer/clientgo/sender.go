package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	clientgo "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

const timeout = 20 * time.Second

// sender is a producer, either plain or transactional. It is its own transaction listener.
type sender struct {
	client
	plain         clientgo.Producer
	transactional clientgo.TransactionProducer

	check  peer.Outcome
	locals sync.Map // of *primitive.Message to peer.Outcome
	events func(peer.Report)
}

func startSender(config peer.ProducerConfig, events func(peer.Report)) (s *sender, err error) {
	options := []producer.Option{
		producer.WithNsResolver(resolver(config.Connection)),
		producer.WithNamespace(config.Namespace),
		producer.WithCredentials(credentials(config.Connection)),
		producer.WithTls(config.TLS),
		producer.WithGroupName(config.Group),
		producer.WithInstanceName(rand.Text()), // clients with one name share their connections
		producer.WithSendMsgTimeout(timeout),
		producer.WithQueueSelector(selector{producer.NewHashQueueSelector(), producer.NewRoundRobinQueueSelector()}),
	}
	if config.Trace {
		options = append(options, producer.WithTrace(traceConfig(config.Connection, config.Group)))
	}
	s = &sender{check: config.Check, events: events}
	if config.Check == "" {
		if s.plain, err = clientgo.NewProducer(options...); err != nil {
			return nil, err
		}
		s.client = s.plain
		return s, s.plain.Start()
	}
	if s.transactional, err = clientgo.NewTransactionProducer(s, options...); err != nil {
		return nil, err
	}
	s.client = s.transactional
	return s, s.transactional.Start()
}

// selector picks one of the library's selectors for each message; a producer has only one.
type selector struct{ hash, roundRobin producer.QueueSelector }

func (s selector) Select(m *primitive.Message, queues []*primitive.MessageQueue, lastBroker string) *primitive.MessageQueue {
	switch {
	case m.Queue != nil:
		return m.Queue
	case m.GetShardingKey() != "":
		return s.hash.Select(m, queues, lastBroker)
	default:
		return s.roundRobin.Select(m, queues, lastBroker)
	}
}

func (s *sender) send(send peer.Send) ([]peer.Receipt, error) {
	var calls [][]*primitive.Message
	for _, m := range send.Messages {
		message := toClient(m)
		switch send.Mode {
		case peer.ByKey:
			message.WithShardingKey(m.Keys[0])
		case peer.ToQueue:
			message.Queue = &primitive.MessageQueue{Topic: send.Queue.Topic, BrokerName: send.Queue.Broker, QueueId: send.Queue.ID}
		}
		if send.Mode == peer.Batch && calls != nil {
			calls[0] = append(calls[0], message)
		} else {
			calls = append(calls, []*primitive.Message{message})
		}
	}
	var receipts []peer.Receipt
	for _, messages := range calls {
		result, err := s.call(send, messages)
		switch {
		case err != nil:
			return nil, err
		case result == nil:
			continue
		case result.Status != primitive.SendOK:
			return nil, fmt.Errorf("send status %d", result.Status)
		}
		receipts = append(receipts, peer.Receipt{
			ID: result.MsgID, OffsetID: result.OffsetMsgID, Queue: queueOf(result.MessageQueue), Offset: result.QueueOffset,
		})
	}
	return receipts, nil
}

func (s *sender) call(send peer.Send, messages []*primitive.Message) (result *primitive.SendResult, err error) {
	ctx := context.Background()
	switch send.Mode {
	case peer.Oneway:
		return nil, s.plain.SendOneWay(ctx, messages...)
	case peer.Async:
		done := make(chan error, 1)
		err := s.plain.SendAsync(ctx, func(_ context.Context, sent *primitive.SendResult, err error) {
			result = sent
			done <- err
		}, messages...)
		if err != nil {
			return nil, err
		}
		err = <-done
		return result, err
	case peer.InTransaction:
		s.locals.Store(messages[0], send.Local)
		sent, err := s.transactional.SendMessageInTransaction(ctx, messages[0])
		if err != nil {
			return nil, err
		}
		return sent.SendResult, nil
	default:
		return s.plain.SendSync(ctx, messages...)
	}
}

func (s *sender) request(m peer.Message) (string, error) {
	reply, err := s.plain.Request(context.Background(), timeout, toClient(m))
	if err != nil {
		return "", err
	}
	return string(reply.Body), nil
}

func (s *sender) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	local, _ := s.locals.LoadAndDelete(m)
	return stateOf(local.(peer.Outcome))
}

func (s *sender) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	s.events(peer.Report{Event: peer.Delivered, Delivery: deliveryOf(m)})
	return stateOf(s.check)
}

func stateOf(outcome peer.Outcome) primitive.LocalTransactionState {
	switch outcome {
	case peer.Commit:
		return primitive.CommitMessageState
	case peer.Rollback:
		return primitive.RollbackMessageState
	default:
		return primitive.UnkonwnState
	}
}

func toClient(m peer.Message) *primitive.Message {
	message := primitive.NewMessage(m.Topic, m.Body).WithTag(m.Tag).WithKeys(m.Keys)
	for name, value := range m.Properties {
		message.WithProperty(name, value)
	}
	if m.DelayLevel > 0 {
		message.WithDelayTimeLevel(m.DelayLevel)
	}
	if m.DeliverAt > 0 {
		message.WithDelayTimestamp(time.UnixMilli(m.DeliverAt))
	}
	return message
}
