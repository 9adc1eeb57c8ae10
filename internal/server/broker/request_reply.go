package broker

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// sendReply hands a reply to the client that made the request, then stores it like any message.
func (ss *sendService) sendReply(_ *session, req *listener.Request) error {
	req.Go(func(ctx context.Context, req *listener.Request) {
		var h protocol.SendRequest
		if err := h.Decode(&req.Fields); err != nil {
			fail(req.Responder, invalid(err))
			return
		}
		if err := ss.pushReply(ctx, req, &h); err != nil {
			fail(req.Responder, err)
			return
		}
		// Any account may reply, which must not let it create or fill a topic of its choice.
		if !ss.acl.MaySend(req.Fields.Get(protocol.FieldAccessKey), req.Conn().RemoteAddr().Addr(), string(h.Topic)) {
			h.Topic, h.QueueID = []byte(ss.catalog.config().ClusterName+protocol.ReplyTopicSuffix), 0
		}
		w := ss.writer.newBatch()
		if err := w.addSend(req, &h); err != nil {
			w.stats.FailedSends.Add(1)
			fail(req.Responder, err)
		}
		w.commit()
	})
	return nil
}

func (ss *sendService) pushReply(ctx context.Context, req *listener.Request, h *protocol.SendRequest) error {
	if limit := ss.catalog.config().MaxMessageSize; len(req.Body) > limit || h.Batch {
		return refuse(protocol.MessageIllegal, "a reply must be one message of at most %d bytes", limit)
	}
	clientID := string(protocol.Property(h.Properties, protocol.PropReplyToClient))
	requester := ss.clients.Producer(clientID)
	if requester == nil {
		return refuse(protocol.SystemError, "the requester %q has no producer connected to %s", clientID, ss.catalog.config().BrokerName)
	}
	now := time.Now().UnixMilli()
	properties := protocol.AppendProperty(slices.Clone(h.Properties), protocol.PropPushReplyTime, strconv.FormatInt(now, 10))
	response, err := ask(ctx, requester, protocol.NewRequest(protocol.ReqPushReply, &protocol.PushReplyRequest{
		ProducerGroup: string(h.ProducerGroup), Topic: string(h.Topic), DefaultTopic: string(h.DefaultTopic),
		DefaultTopicQueues: h.DefaultTopicQueues, QueueID: h.QueueID, SysFlag: h.SysFlag, BornTime: h.BornTime, Flag: h.Flag,
		Properties: string(properties), ReconsumeTimes: h.ReconsumeTimes,
		BornHost: hostText(req.Conn().RemoteAddr()), StoreHost: hostText(ss.writer.storeHost), StoreTime: now,
	}, req.Body))
	if err == nil {
		err = protocol.ResponseErr(response, clientID)
	}
	if err != nil {
		return refuse(protocol.SystemError, "the reply was not delivered: %v", err)
	}
	return nil
}
