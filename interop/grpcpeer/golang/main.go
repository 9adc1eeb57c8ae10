// Command golang is the driver of Apache's gRPC client for Go. It keeps that client's default, TLS.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"time"

	apache "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"
	protocol "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/rocketmqgo/rocketmq-go/interop/grpcpeer"
)

type client struct {
	producer apache.Producer
	simple   apache.SimpleConsumer
	stop     func() error
	received sync.Map // by message id

	mu      sync.Mutex
	handled []grpcpeer.Message
}

func main() {
	var clients sync.Map
	var writing sync.Mutex
	output := json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr
	for input := json.NewDecoder(os.Stdin); ; {
		var command grpcpeer.Command
		if input.Decode(&command) != nil {
			return
		}
		go func() {
			c, _ := clients.LoadOrStore(command.Client, new(client))
			report := grpcpeer.Report{ID: command.ID}
			if err := c.(*client).run(context.Background(), command, &report); err != nil {
				report.Error = err.Error()
			}
			writing.Lock()
			defer writing.Unlock()
			_ = output.Encode(report)
		}()
	}
}

func (c *client) run(ctx context.Context, command grpcpeer.Command, report *grpcpeer.Report) (err error) {
	invisible := time.Duration(command.Seconds) * time.Second
	received, _ := c.received.Load(command.Message.ID)
	switch command.Op {
	case "send":
		return c.send(ctx, command, report)
	case "recall":
		report.MessageID, err = c.producer.Recall(ctx, command.Topic, command.RecallHandle)
	case "receive":
		views, err := c.simple.Receive(ctx, 32, invisible)
		if status, ok := apache.AsErrRpcStatus(err); ok && status.Code == int32(protocol.Code_MESSAGE_NOT_FOUND) {
			return nil
		}
		for _, view := range views {
			c.received.Store(view.GetMessageId(), view)
			report.Messages = append(report.Messages, describe(view))
		}
		return err
	case "ack":
		return c.simple.Ack(ctx, received.(*apache.MessageView))
	case "change":
		return c.simple.ChangeInvisibleDuration(received.(*apache.MessageView), invisible)
	case "handled":
		c.mu.Lock()
		defer c.mu.Unlock()
		report.Messages = slices.Clone(c.handled)
	case "close":
		return c.stop()
	default:
		return c.start(command)
	}
	return err
}

func (c *client) start(command grpcpeer.Command) (err error) {
	config := &apache.Config{
		Endpoint: command.Endpoint, ConsumerGroup: command.Group,
		Credentials: &credentials.SessionCredentials{AccessKey: command.AccessKey, AccessSecret: command.SecretKey},
	}
	filters := map[string]*apache.FilterExpression{command.Topic: apache.NewFilterExpression(command.Filter)}
	if command.SQL {
		filters[command.Topic] = apache.NewFilterExpressionWithType(command.Filter, apache.SQL92)
	}
	var started interface {
		Start() error
		GracefulStop() error
	}
	switch command.Op {
	case "producer":
		c.producer, err = apache.NewProducer(config, apache.WithTopics(command.Topic),
			apache.WithTransactionChecker(&apache.TransactionChecker{Check: check}))
		started = c.producer
	case "simple":
		c.simple, err = apache.NewSimpleConsumer(config, apache.WithSimpleAwaitDuration(5*time.Second), apache.WithSimpleSubscriptionExpressions(filters))
		started = c.simple
	case "push":
		started, err = apache.NewPushConsumer(config, apache.WithPushAwaitDuration(5*time.Second), apache.WithPushSubscriptionExpressions(filters),
			apache.WithPushMessageListener(&apache.FuncMessageListener{Consume: c.consume}))
	}
	if err != nil {
		return err
	}
	c.stop = started.GracefulStop
	return started.Start()
}

func check(view *apache.MessageView) apache.TransactionResolution {
	if string(view.GetBody()) == "open" {
		return apache.COMMIT
	}
	return apache.UNKNOWN
}

func (c *client) consume(view *apache.MessageView) apache.ConsumerResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handled = append(c.handled, describe(view)); string(view.GetBody()) == "poison" {
		return apache.FAILURE
	}
	return apache.SUCCESS
}

func (c *client) send(ctx context.Context, command grpcpeer.Command, report *grpcpeer.Report) (err error) {
	from := command.Message
	m := &apache.Message{Topic: command.Topic, Body: []byte(from.Body)}
	m.SetKeys(from.Keys...)
	for name, value := range from.Properties {
		m.AddProperty(name, value)
	}
	if from.Tag != "" {
		m.SetTag(from.Tag)
	}
	if from.Group != "" {
		m.SetMessageGroup(from.Group)
	}
	if command.DeliverAt != 0 {
		m.SetDelayTimestamp(time.Unix(command.DeliverAt, 0))
	}
	var receipts []*apache.SendReceipt
	transaction := c.producer.BeginTransaction()
	if command.Transaction == "" {
		receipts, err = c.producer.Send(ctx, m)
	} else {
		receipts, err = c.producer.SendWithTransaction(ctx, m, transaction)
	}
	if err != nil {
		return err
	}
	report.MessageID, report.RecallHandle = receipts[0].MessageID, receipts[0].RecallHandle
	switch command.Transaction {
	case "commit":
		return transaction.Commit()
	case "rollback":
		return transaction.RollBack()
	}
	return nil
}

func describe(view *apache.MessageView) grpcpeer.Message {
	return grpcpeer.Message{
		ID: view.GetMessageId(), Topic: view.GetTopic(), Body: string(view.GetBody()), Keys: view.GetKeys(), Properties: view.GetProperties(),
		Tag: *cmp.Or(view.GetTag(), new(string)), Group: *cmp.Or(view.GetMessageGroup(), new(string)), Attempt: int(view.GetDeliveryAttempt()),
	}
}
