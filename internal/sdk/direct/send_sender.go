package direct

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// sender implements [transport.Sender].
type sender struct {
	in         *instance.MQClientInstance
	config     transport.SenderConfig
	group      string // with the namespace
	membership *instance.Membership
	ids        *protocol.KeyGenerator
	calls      sync.Pool // of *sendCall
	oneways    sync.Map  // the addresses that one-way messages went to
}

func (t Transport) NewSender(config transport.SenderConfig) (_ transport.Sender, err error) {
	s := &sender{in: t.in, config: config, group: t.in.Namespace().Wrap(config.Group), ids: protocol.NewKeyGenerator()}
	s.calls.New = func() any { return new(sendCall) }
	if err := protocol.CheckGroup(s.group); err != nil {
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	for _, topic := range config.CheckTopics {
		if err := protocol.CheckTopic(topic); err != nil {
			return nil, fmt.Errorf("rocketmq: %w", err)
		}
	}
	var checker instance.TransactionChecker
	if config.Check != nil {
		checker = s.serveCheck
	}
	if s.membership, err = t.in.RegisterProducer(s.group, checker); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *sender) Topic(name string) (transport.TopicSender, error) {
	wire := s.in.Namespace().Wrap(name)
	if err := checkSendTopic(wire); err != nil {
		return nil, err
	}
	return &topicSender{sender: s, in: s.in, name: strings.Clone(name), wire: strings.Clone(wire)}, nil
}

func checkSendTopic(wire string) error {
	if protocol.RefusesSends(wire) {
		return fmt.Errorf("only brokers write to %s", wire)
	}
	return protocol.CheckTopic(wire)
}

func (s *sender) Unreachable(addr string) bool { return s.in.Unreachable(addr) }
func (s *sender) Leave(ctx context.Context)    { s.membership.Leave(ctx) }

func (s *sender) Flush(ctx context.Context) (failures error) {
	for addr := range s.oneways.Range {
		if err := s.in.FlushWrites(ctx, addr.(string)); err != nil {
			failures = errors.Join(failures, fmt.Errorf("rocketmq: flush one-way messages: %w", err))
		}
	}
	return classify(failures)
}

func (s *sender) Recall(ctx context.Context, handle string) error {
	timer, err := protocol.ParseRecallHandle(handle)
	if err != nil {
		return err
	}
	topic := s.in.Namespace().Wrap(timer.Topic)
	addr, err := s.in.Master(ctx, protocol.Queue{Topic: topic, BrokerName: timer.BrokerName})
	if errors.Is(err, rocketmq.ErrTopicNotFound) { // The send may have only just created it.
		if creator, none := s.in.Master(ctx, protocol.Queue{Topic: protocol.TemplateTopic, BrokerName: timer.BrokerName}); none == nil {
			addr, err = creator, nil
		}
	}
	if err != nil {
		return classify(err)
	}
	header := &protocol.RecallRequest{ProducerGroup: s.group, Topic: topic, Handle: handle, BrokerName: timer.BrokerName}
	_, err = s.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqRecall, header, nil))
	if refusal := (*rocketmq.ResponseError)(nil); errors.As(err, &refusal) && instance.IsStored(refusal.Code) {
		return &transport.Error{Err: fmt.Errorf("the broker may not keep it: %w", err), Failure: transport.Busy, MayHaveApplied: true}
	}
	return classify(err)
}
