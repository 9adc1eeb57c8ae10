package broker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// sendReply hands a reply to the client that made the request, then stores it like any message.
func (ss *sendService) sendReply(s *session, req *listener.Request) error {
	caller := s.caller
	req.Go(func(ctx context.Context, req *listener.Request) {
		var h protocol.SendRequest
		if err := h.Decode(&req.Fields); err != nil {
			fail(req.Responder, invalid(err))
			return
		}
		if err := ss.pushReply(ctx, caller, req, &h); err != nil {
			fail(req.Responder, err)
			return
		}
		// Any account may reply, which must not let it create or fill a topic of its choice.
		if caller.Needs(acl.Pub, string(h.Topic)) != nil {
			h.Topic, h.QueueID = []byte(ss.catalog.config().ClusterName+protocol.ReplyTopicSuffix), 0
		}
		w := ss.writer.newBatch()
		if err := w.addSend(caller, req, &h); err != nil {
			w.stats.FailedSends.Add(1)
			fail(req.Responder, err)
		}
		w.commit()
	})
	return nil
}

func (ss *sendService) pushReply(ctx context.Context, caller acl.Caller, req *listener.Request, h *protocol.SendRequest) error {
	if limit := ss.catalog.config().MaxMessageSize; len(req.Body) > limit || h.Batch {
		return refuse(protocol.MessageIllegal, "a reply must be one message of at most %d bytes", limit)
	}
	to := parseReplyAddress(protocol.Property(h.Properties, protocol.PropReplyToClient))
	clientID, account := to.clientID, cmp.Or(to.account, accountMark(caller.AccessKey()))
	requester := ss.clients.Producer(clientID, func(accessKey string) bool { return !ss.writer.hasAccounts || accountMark(accessKey) == account })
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

// replyAddress is a request's REPLY_TO_CLIENT. Any account can take any client id, so a broker with accounts adds the
// sender's. Responders copy the property, which lets the reply come through a broker that never saw the request.
type replyAddress struct{ clientID, account string }

const accountSeparator = "#account="

func parseReplyAddress(text []byte) replyAddress {
	if i := bytes.LastIndex(text, []byte(accountSeparator)); i >= 0 {
		return replyAddress{string(text[:i]), string(text[i+len(accountSeparator):])}
	}
	return replyAddress{clientID: string(text)}
}

// accountMark stands for an account without showing its access key to consumers.
func accountMark(accessKey string) string {
	sum := sha256.Sum256([]byte(accessKey))
	return hex.EncodeToString(sum[:12])
}

// addressReplies adds the sender's account to a request. One that is sent again, as for a retry, keeps the first.
func addressReplies(properties []byte, sender acl.Caller) []byte {
	to := parseReplyAddress(protocol.Property(properties, protocol.PropReplyToClient))
	if to.clientID == "" || to.account != "" {
		return properties
	}
	others := protocol.AppendPropertiesExcept(nil, properties, protocol.PropReplyToClient)
	return protocol.AppendProperty(others, protocol.PropReplyToClient, to.clientID+accountSeparator+accountMark(sender.AccessKey()))
}
