package direct

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Announce sends heartbeats, since brokers know a client only from those. A Java responder replies through
// any broker of the cluster, so they go to the reply topic's brokers too.
func (t *topicSender) Announce(ctx context.Context, route *transport.SendRoute) error {
	known := t.announced.Load() == route
	for _, broker := range route.Brokers {
		if replyTopic := broker.Cluster + protocol.ReplyTopicSuffix; t.in.CachedRoute(replyTopic) == nil && !known {
			_, _ = t.in.RefreshRoute(ctx, replyTopic) // Without it, replies through the topic's own brokers still arrive.
		}
	}
	if known {
		return nil
	}
	if err := t.sender.membership.Heartbeat(ctx); err != nil {
		return classify(fmt.Errorf("rocketmq: tell the brokers where to send the reply: %w", err))
	}
	t.announced.Store(route)
	return nil
}

func (s *sender) ExpectReply(correlationID string) (wait func(context.Context) (*rocketmq.Delivery, error), forget func()) {
	replies, forget := s.in.AwaitReply(correlationID)
	return func(ctx context.Context) (*rocketmq.Delivery, error) {
		select {
		case reply := <-replies:
			return s.readReply(&reply)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}, forget
}

func (s *sender) readReply(reply *instance.Reply) (*rocketmq.Delivery, error) {
	header := &reply.Header
	if len(header.Topic) > protocol.MaxRetryTopicLength || len(header.Properties) > protocol.MaxPropertiesSize {
		return nil, errors.New("rocketmq: the reply's topic or properties are over the size limit")
	}
	record := protocol.Record{
		QueueID: header.QueueID, Flag: header.Flag, SysFlag: header.SysFlag &^ protocol.SysFlagNeedUnwrap,
		BornTime: header.BornTime, StoreTime: header.StoreTime,
		Body: reply.Body, Topic: []byte(header.Topic), Properties: []byte(header.Properties),
	}
	// Hosts are only for information, so one in another form stays empty.
	record.BornHost, _ = netip.ParseAddrPort(header.BornHost)
	record.StoreHost, _ = netip.ParseAddrPort(header.StoreHost)
	deliveries, err := convert.Deliveries(s.in.Namespace(), "", record.Append(nil))
	if err != nil {
		return nil, fmt.Errorf("rocketmq: read the reply: %w", err)
	}
	return &deliveries[0], nil
}

// ReplyQueue names the broker that held the request, which is sure to know the requester.
func (s *sender) ReplyQueue(request *rocketmq.Delivery) (via rocketmq.Queue, _ error) {
	if request == nil || request.SystemProperty(protocol.PropCorrelationID) == "" || request.SystemProperty(protocol.PropReplyToClient) == "" {
		return via, errors.New("rocketmq: the delivery is not a request, so nobody waits for a reply")
	}
	if request.SystemProperty(protocol.PropCluster) == "" {
		return via, errors.New("rocketmq: the request does not name its cluster, so it has no reply topic")
	}
	via = rocketmq.Queue{Topic: request.Queue.Topic, Broker: request.Queue.Broker}
	if origin.Of(request).Lease != nil && protocol.IsRetryTopic(via.Topic) {
		via.Topic = request.Topic // A pop retry topic need not have a route, or even a valid name.
	}
	return via, nil
}
