package rmqtest

import (
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// call sends one of the cluster's own requests. A response code other than success is an error too.
func (s *Shared) call(n *node, code int32, header protocol.Header) (*remoting.Command, error) {
	ctx, cancel := s.deadline()
	defer cancel()
	request := protocol.NewRequest(code, header, nil)
	if s.accounts != nil {
		protocol.Sign(request, s.accounts[0].AccessKey, s.accounts[0].SecretKey, "")
	}
	conn, err := s.control.Get(ctx, n.addr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n.name, err)
	}
	response, err := conn.Call(ctx, request, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n.name, err)
	}
	return response, protocol.ResponseErr(response, n.name)
}

func fetch[T any](s *Shared, n *node, code int32, header protocol.Header) (body T, err error) {
	response, err := s.call(n, code, header)
	if err == nil {
		err = protocol.DecodeBody(response.Body, &body)
	}
	return body, err
}

// CreateTopic gives a topic so many queues on each running broker, and on those added later.
// It also resizes a topic. The routes show it when it returns.
func (c *Cluster) CreateTopic(name string, queues int) {
	c.t.Helper()
	c.must(atLeastOne("CreateTopic", queues))
	c.must(c.shared.createTopic(topic{name, queues}))
}

func (s *Shared) createTopic(t topic) error {
	s.mu.Lock()
	s.topics = append(slices.DeleteFunc(s.topics, func(old topic) bool { return old.name == t.name }), t)
	s.mu.Unlock()
	for _, n := range s.masters() {
		if err := s.createTopicOn(n, t); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shared) createTopicOn(n *node, t topic) error {
	queues := int32(min(t.queues, 1<<30))
	_, err := s.call(n, protocol.ReqCreateTopic, &protocol.CreateTopicRequest{
		Topic: t.name, DefaultTopic: protocol.TemplateTopic, ReadQueues: queues, WriteQueues: queues,
		Perm: protocol.PermRead | protocol.PermWrite, FilterType: protocol.SingleTag,
	})
	if err != nil {
		return fmt.Errorf("create the topic %q: %w", t.name, err)
	}
	return nil
}
