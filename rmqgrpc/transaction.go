package rmqgrpc

import (
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// missingRoutePoll is how often a topic whose checks are awaited is looked for.
const missingRoutePoll = 2 * time.Second

func (s *sender) describe(settings *rmqpb.Settings) {
	publishing := new(rmqpb.Publishing)
	for _, topic := range s.config.CheckTopics {
		publishing.Topics = append(publishing.Topics, s.transport.resource(topic))
	}
	settings.PubSub = &rmqpb.Settings_Publishing{Publishing: publishing}
}

func (s *sender) InviteChecks(ctx context.Context) {
	for _, topic := range s.config.CheckTopics {
		s.transport.spawn(func() { s.inviteChecks(ctx, &topicRoute{transport: s.transport, topic: topic}) })
	}
}

func (s *sender) inviteChecks(ctx context.Context, topic *topicRoute) {
	var known *route
	for ctx.Err() == nil {
		wait := s.transport.config.RouteInterval
		r, err := topic.refresh(ctx)
		if err != nil {
			wait = min(wait, missingRoutePoll)
		} else {
			for _, b := range r.brokers {
				// A proxy invites the brokers' checks when it hears of a producer, and only if it knows the topic by then.
				if session := s.checker.session(b.endpoint); r != known {
					session.refresh.Raise()
				}
			}
			known = r
		}
		_ = syncx.Sleep(ctx, wait)
	}
}

func (s *sender) serveCheck(ctx context.Context, c *conn, command *rmqpb.TelemetryCommand) *rmqpb.TelemetryCommand {
	check := command.GetRecoverOrphanedTransactionCommand()
	// The proxy asks any producer of the topic. One of another group would not find the transaction, and roll it back.
	if group := check.GetMessage().GetUserProperties()[protocol.PropCheckGroup]; check == nil || group != "" && group != s.config.Group {
		return nil
	}
	topic := s.transport.topicOf(check.Message)
	half := s.newHalf(c, &rmqpb.EndTransactionRequest{
		Topic: s.transport.resource(topic), MessageId: check.Message.GetSystemProperties().GetMessageId(),
		TransactionId: check.TransactionId, Source: rmqpb.TransactionSource_SOURCE_SERVER_CHECK,
	})
	stored, err := s.transport.readAlone(check.Message)
	s.config.Check(ctx, half, stored, err)
	return nil
}

// newHalf ends a transaction on the proxy that stored it or asked about it, since no other knows where it lies.
func (s *sender) newHalf(c *conn, request *rmqpb.EndTransactionRequest) *transport.HalfMessage {
	end := func(ctx context.Context, commit bool) error {
		request.Resolution = rmqpb.TransactionResolution_ROLLBACK
		if commit {
			request.Resolution = rmqpb.TransactionResolution_COMMIT
		}
		return c.invoke(ctx, s.checker.id, s.transport.config.RequestTimeout, rmqpb.MessagingService_EndTransaction_FullMethodName, request, new(rmqpb.EndTransactionResponse))
	}
	return &transport.HalfMessage{ID: request.MessageId, Addr: c.addr, FromCheck: request.Source == rmqpb.TransactionSource_SOURCE_SERVER_CHECK, End: end}
}
