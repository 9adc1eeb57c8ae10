package gateway

import (
	"context"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// acceptChecks has the brokers ask the client about a topic's open transactions, for as long as it has a stream.
// gRPC has no producer groups, so the topic's name stands in for one, as on Apache's proxy.
func (c *client) acceptChecks(topic *rmqpb.Resource) {
	name := topic.GetName()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.checkers[name] != nil || len(c.streams) == 0 || len(c.checkers) == maxTopicsPerClient {
		return
	}
	check := func(ctx context.Context, _ *transport.HalfMessage, stored *rocketmq.Delivery, err error) {
		if stored == nil {
			c.log.WithError(err).WithField("topic", name).Warn("the message of an open transaction cannot be read")
		} else if stored.Topic == name { // A remoting producer's group may have this name too.
			c.check(ctx, topic, stored)
		}
	}
	sender, err := c.cluster.NewSender(transport.SenderConfig{Group: name, Check: check, CheckTopics: []string{name}})
	if err != nil { // A send reports a bad name.
		return
	}
	invited, stop := context.WithCancel(c.ctx)
	sender.InviteChecks(invited)
	c.checkers[name] = func() {
		stop()
		sender.Leave(invited) // With a context that has ended it does not wait for the brokers.
	}
}

// refuseChecksIfCutOff keeps a transaction's few checks from going to a client that cannot get them.
func (c *client) refuseChecksIfCutOff() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.streams) == 0 {
		for _, leave := range c.checkers {
			leave()
		}
		clear(c.checkers)
	}
}

func (c *client) check(ctx context.Context, topic *rmqpb.Resource, stored *rocketmq.Delivery) {
	c.mu.Lock()
	if len(c.streams) == 0 {
		c.mu.Unlock()
		return
	}
	newest := c.streams[len(c.streams)-1]
	c.mu.Unlock()
	m := messageOf(topic, stored)
	if group := stored.SystemProperty(protocol.PropCheckGroup); group != "" {
		m.UserProperties[protocol.PropCheckGroup] = text(group)
	}
	half := direct.Half{Broker: stored.Queue.Broker, LogOffset: origin.Of(stored).CommitLogOffset, QueueOffset: stored.Offset}
	select {
	case newest.checks <- &rmqpb.TelemetryCommand{Command: &rmqpb.TelemetryCommand_RecoverOrphanedTransactionCommand{
		RecoverOrphanedTransactionCommand: &rmqpb.RecoverOrphanedTransactionCommand{Message: m, TransactionId: half.String()},
	}}:
	case <-newest.ctx.Done():
	case <-ctx.Done():
	}
}

// EndTransaction works at any time and on any gateway, since the id says where the message lies.
func (s service) EndTransaction(ctx context.Context, request *rmqpb.EndTransactionRequest) (*rmqpb.EndTransactionResponse, error) {
	return &rmqpb.EndTransactionResponse{Status: s.serve(ctx, func(c *client) error {
		t, err := c.topic(request.Topic.GetName())
		if err != nil {
			return err
		}
		half, err := direct.ParseHalf(request.TransactionId)
		if err != nil {
			return refuse(rmqpb.Code_INVALID_TRANSACTION_ID, "%v", err)
		}
		commit := request.Resolution == rmqpb.TransactionResolution_COMMIT
		if !commit && request.Resolution != rmqpb.TransactionResolution_ROLLBACK {
			return nil // This is how Go and Python say "unknown".
		}
		return c.cluster.EndTransaction(ctx, t.name, t.name, request.MessageId, half, commit)
	})}, nil
}
