package acl

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Need checks that an account has the rights for a request. The broker's table of routes gives each request code one
// of the functions below. Each decodes the request with the type that its handler uses, so that both see the same names.
type Need func(Request) error

// Request is a request of an account that is no admin.
type Request struct {
	command *remoting.Command
	account *account
}

// Admin is met by no right on a topic or a group.
func Admin(r Request) error { return fmt.Errorf("request %d needs an admin account", r.command.Code) }

// Send needs PUB on the topic.
func Send(r Request) error {
	var h protocol.SendRequest
	if err := h.Decode(&r.command.Fields); err != nil {
		return err
	}
	return r.account.onTopic(string(h.Topic), Pub)
}

// Reply is Send, except that a reply topic which the account does not list is open to it. As on Apache, whoever
// received a request may answer it.
func Reply(r Request) error {
	var h protocol.SendRequest
	if err := h.Decode(&r.command.Fields); err != nil {
		return err
	}
	topic := string(h.Topic)
	if _, listed := r.account.Topics[topic]; !listed && !protocol.IsRetryTopic(topic) && strings.HasSuffix(topic, protocol.ReplyTopicSuffix) {
		return nil
	}
	return r.account.onTopic(topic, Pub)
}

// Recall needs PUB on the topic.
func Recall(r Request) error {
	return header(r, func(h *protocol.RecallRequest) error { return r.account.onTopic(h.Topic, Pub) })
}

// UseTopic needs PUB or SUB on the topic.
func UseTopic(r Request) error {
	return header(r, func(h *protocol.TopicRequest) error { return r.account.onTopic(h.Topic, Pub|Sub) })
}

// SubTopic needs SUB on the topic.
func SubTopic(r Request) error {
	return header(r, func(h *protocol.TopicRequest) error { return r.account.onTopic(h.Topic, Sub) })
}

type named interface{ Names() (group, topic string) }

type namedHeader[H any] interface {
	protocol.HeaderOf[H]
	named
}

// SubGroup needs SUB on the group.
func SubGroup[H any, P namedHeader[H]](r Request) error {
	return header(r, func(h P) error {
		group, _ := h.Names()
		return r.account.onGroup(group)
	})
}

// Fetch needs SUB on the group and on the very topic that is named.
func Fetch[H any, P namedHeader[H]](r Request) error {
	return header(r, func(h P) error {
		group, topic := h.Names()
		return cmp.Or(r.account.onGroup(group), r.account.onTopic(topic, Sub))
	})
}

// Consume is Fetch, except that a pop retry topic goes by the topic that it is derived from.
func Consume[H any, P namedHeader[H]](r Request) error {
	return header(r, func(h P) error { return r.account.consumes(h.Names()) })
}

// ConsumeByBody is Consume for a request that has the names in its body.
func ConsumeByBody[B any, P interface {
	*B
	named
}](r Request) error {
	return body(r, func(b *B) error { return r.account.consumes(P(b).Names()) })
}

// ByMessage is met by every account. The request names a stored message, and its handler asks the Caller about that.
func ByMessage(Request) error { return nil }

// SendBack needs SUB on the group, and is otherwise like ByMessage.
func SendBack(r Request) error {
	return header(r, func(h *protocol.SendBackRequest) error { return r.account.onGroup(h.Group) })
}

// Join needs SUB on each consumer group of a heartbeat, and on each topic that it subscribes to.
func Join(r Request) error {
	return body(r, func(b *protocol.Heartbeat) (err error) {
		for _, consumer := range b.Consumers {
			err = cmp.Or(err, r.account.onGroup(consumer.Group))
			for _, subscription := range consumer.Subscriptions {
				err = cmp.Or(err, r.account.consumes(consumer.Group, subscription.Topic))
			}
		}
		return err
	})
}

// Leave needs SUB on the consumer group, if one is named.
func Leave(r Request) error {
	return header(r, func(h *protocol.UnregisterClientRequest) error {
		if h.ConsumerGroup == "" {
			return nil
		}
		return r.account.onGroup(h.ConsumerGroup)
	})
}

// Lock needs SUB on the group and on the topic of each queue.
func Lock(r Request) error {
	return body(r, func(b *protocol.LockQueues) error {
		err := r.account.onGroup(b.Group)
		for _, queue := range b.Queues {
			err = cmp.Or(err, r.account.consumes(b.Group, queue.Topic))
		}
		return err
	})
}

// AckAll is Consume for each part of a batch of acknowledgements.
func AckAll(r Request) error {
	return body(r, func(b *protocol.BatchAck) (err error) {
		for _, set := range b.Acks {
			err = cmp.Or(err, r.account.consumes(set.Group, set.Topic))
		}
		return err
	})
}

func header[H any, P protocol.HeaderOf[H]](r Request, check func(P) error) error {
	h := P(new(H))
	if err := protocol.DecodeHeader(r.command, h); err != nil {
		return err
	}
	return check(h)
}

func body[B any](r Request, check func(*B) error) error {
	b := new(B)
	if err := protocol.DecodeBody(r.command.Body, b); err != nil {
		return err
	}
	return check(b)
}
