package acl

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// authorize checks the rights of an account that is no admin. It decodes each request
// with the type that its handler uses, so that both see the same names.
func (a *account) authorize(req *remoting.Command, topicAt func(int64) string) error {
	switch req.Code {
	case protocol.ReqSend, protocol.ReqSendV2, protocol.ReqSendBatch, protocol.ReqSendReply, protocol.ReqSendReplyV2:
		return a.sends(req)
	case protocol.ReqRecall:
		return header(req, func(h *protocol.RecallRequest) error { return a.onTopic(h.Topic, Pub) })
	case protocol.ReqEndTransaction:
		return header(req, func(h *protocol.EndTransactionRequest) error { return a.onMessage(topicAt(h.LogOffset), Pub) })

	case protocol.ReqPull, protocol.ReqLitePull:
		return header(req, func(h *protocol.PullRequest) error { return cmp.Or(a.onGroup(h.Group), a.onTopic(h.Topic, Sub)) })
	case protocol.ReqPop:
		return header(req, func(h *protocol.PopRequest) error { return cmp.Or(a.onGroup(h.Group), a.onTopic(h.Topic, Sub)) })
	case protocol.ReqQueryOffset:
		return header(req, func(h *protocol.QueryOffsetRequest) error { return a.consumes(h.Group, h.Topic) })
	case protocol.ReqCommitOffset:
		return header(req, func(h *protocol.CommitOffsetRequest) error { return a.consumes(h.Group, h.Topic) })
	case protocol.ReqAck:
		return header(req, func(h *protocol.AckRequest) error { return a.consumes(h.Group, h.Topic) })
	case protocol.ReqChangeInvisible:
		return header(req, func(h *protocol.ChangeInvisibleRequest) error { return a.consumes(h.Group, h.Topic) })
	case protocol.ReqSendBack:
		return header(req, func(h *protocol.SendBackRequest) error {
			return cmp.Or(a.onGroup(h.Group), a.onMessage(topicAt(h.LogOffset), Sub))
		})
	case protocol.ReqTimeSpan, protocol.ReqClientOffsets:
		return header(req, func(h *protocol.TopicGroupRequest) error { return a.consumes(h.Group, h.Topic) })

	case protocol.ReqHeartbeat:
		return body(req, a.joins)
	case protocol.ReqUnregisterClient:
		return header(req, a.leaves)
	case protocol.ReqLockQueues, protocol.ReqUnlockQueues:
		return body(req, a.locks)
	case protocol.ReqBatchAck:
		return body(req, a.acks)
	case protocol.ReqCheckFilter:
		return body(req, func(b *protocol.CheckFilter) error { return a.consumes(b.Group, b.Subscription.Topic) })
	case protocol.ReqQueryAssignment:
		return body(req, func(b *protocol.QueryAssignment) error { return a.consumes(b.Group, b.Topic) })

	case protocol.ReqGroupMembers, protocol.ReqConsumerConnections:
		return header(req, func(h *protocol.GroupRequest) error { return a.onGroup(h.Group) })
	case protocol.ReqGroupProgress:
		return header(req, func(h *protocol.GroupProgressRequest) error { return a.onGroup(h.Group) })
	case protocol.ReqGroupConfig, protocol.ReqTopicsOfGroup:
		return header(req, func(h *protocol.GroupNameRequest) error { return a.onGroup(h.Group) })

	case protocol.ReqMaxOffset, protocol.ReqMinOffset, protocol.ReqEarliestStoreTime, protocol.ReqOffsetAtTime,
		protocol.ReqTopicOffsets, protocol.ReqTopicConfig:
		return header(req, func(h *protocol.TopicRequest) error { return a.onTopic(h.Topic, Pub|Sub) })
	case protocol.ReqQueryByKey, protocol.ReqGroupsOfTopic:
		return header(req, func(h *protocol.TopicRequest) error { return a.onTopic(h.Topic, Sub) })
	case protocol.ReqViewMessage:
		return header(req, func(h *protocol.ViewMessageRequest) error { return a.onMessage(topicAt(h.LogOffset), Sub) })
	}
	return fmt.Errorf("request %d needs an admin account", req.Code)
}

func header[H any, P interface {
	*H
	protocol.Header
}](req *remoting.Command, check func(P) error) error {
	h := P(new(H))
	if err := protocol.DecodeHeader(req, h); err != nil {
		return err
	}
	return check(h)
}

func body[B any](req *remoting.Command, check func(*B) error) error {
	b := new(B)
	if err := protocol.DecodeBody(req.Body, b); err != nil {
		return err
	}
	return check(b)
}

func (a *account) sends(req *remoting.Command) error {
	var h protocol.SendRequest
	if err := h.Decode(&req.Fields); err != nil {
		return err
	}
	topic := string(h.Topic)
	// As on Apache, whoever received a request may answer it.
	isReply := req.Code == protocol.ReqSendReply || req.Code == protocol.ReqSendReplyV2
	if _, listed := a.Topics[topic]; isReply && !listed && !protocol.IsRetryTopic(topic) && strings.HasSuffix(topic, protocol.ReplyTopicSuffix) {
		return nil
	}
	return a.onTopic(topic, Pub)
}

// onMessage refuses an offset that holds nothing, because it might by the time the handler looks.
func (a *account) onMessage(topic string, right Right) error {
	if topic == "" {
		return errors.New("no message is at that offset: it has expired, or is another broker's")
	}
	return a.onTopic(topic, right)
}

func (a *account) joins(b *protocol.Heartbeat) (err error) {
	for _, consumer := range b.Consumers {
		err = cmp.Or(err, a.onGroup(consumer.Group))
		for _, subscription := range consumer.Subscriptions {
			err = cmp.Or(err, a.consumes(consumer.Group, subscription.Topic))
		}
	}
	return err
}

func (a *account) leaves(h *protocol.UnregisterClientRequest) error {
	if h.ConsumerGroup == "" {
		return nil
	}
	return a.onGroup(h.ConsumerGroup)
}

func (a *account) locks(b *protocol.LockQueues) error {
	err := a.onGroup(b.Group)
	for _, queue := range b.Queues {
		err = cmp.Or(err, a.consumes(b.Group, queue.Topic))
	}
	return err
}

func (a *account) acks(b *protocol.BatchAck) (err error) {
	for _, set := range b.Acks {
		err = cmp.Or(err, a.consumes(set.Group, set.Topic))
	}
	return err
}
