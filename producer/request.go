package producer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"github.com/google/uuid"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Request sends a message and waits for a consumer to answer it with
// [DefaultProducer.Reply] or Java's MessageUtil.createReplyMessage. It waits
// until ctx's deadline or, without one, for the producer's timeout.
//
// If no reply comes, the request is still stored and may yet be handled; the
// error then matches [rocketmq.ErrOutcomeUnknown] too.
func (p *DefaultProducer) Request(ctx context.Context, message *rocketmq.Message, options ...SendOption) (*rocketmq.Delivery, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(p.timeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	correlationID := uuid.NewString()
	replies, forget := p.in.AwaitReply(correlationID)
	defer forget()

	system := protocol.AppendProperty(nil, protocol.PropCorrelationID, correlationID)
	system = protocol.AppendProperty(system, protocol.PropReplyToClient, p.in.ClientID())
	system = protocol.AppendProperty(system, protocol.PropTTL, strconv.FormatInt(time.Until(deadline).Milliseconds(), 10))
	result, err := p.send(ctx, message, options, purpose{system: system, awaitsReply: true})
	if !isStored(err) {
		return nil, err
	}
	select {
	case reply := <-replies:
		return p.replyDelivery(&reply)
	case <-ctx.Done():
		err = ctx.Err()
	case <-p.ctx.Done():
		err = rocketmq.ErrClosed
	}
	return nil, &noReplyError{id: result.ID, cause: err}
}

type noReplyError struct {
	id    string
	cause error
}

func (e *noReplyError) Error() string {
	return fmt.Sprintf("rocketmq: request %s is stored, but no reply came: %v", e.id, e.cause)
}

func (e *noReplyError) Unwrap() []error { return []error{e.cause, rocketmq.ErrOutcomeUnknown} }

// announce makes sure that the brokers can find this client. They know it only from heartbeats,
// and a Java responder replies through any broker of the cluster, not just those of the topic.
func (p *DefaultProducer) announce(ctx context.Context, t *topic, deadline time.Time) error {
	plan, err := p.plan(ctx, t, deadline)
	if err != nil {
		return err
	}
	known := t.announced.Load() == plan
	for _, broker := range plan.route.Brokers {
		if replyTopic := broker.Cluster + protocol.ReplyTopicSuffix; p.in.CachedRoute(replyTopic) == nil && !known {
			_, _ = p.in.RefreshRoute(ctx, replyTopic) // Without it, replies through the topic's own brokers still arrive.
		}
	}
	if known {
		return nil
	}
	if err := p.membership.Heartbeat(ctx); err != nil {
		return fmt.Errorf("rocketmq: tell the brokers where to send the reply: %w", err)
	}
	t.announced.Store(plan)
	return nil
}

func (p *DefaultProducer) replyDelivery(reply *instance.Reply) (*rocketmq.Delivery, error) {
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
	deliveries, err := convert.Deliveries(p.in.Namespace(), "", record.Append(nil))
	if err != nil {
		return nil, fmt.Errorf("rocketmq: read the reply: %w", err)
	}
	return &deliveries[0], nil
}

// Reply answers a message that was sent with [DefaultProducer.Request] or
// Java's request. The reply's Topic is ignored. It fails if the requester's
// client is no longer connected.
func (p *DefaultProducer) Reply(ctx context.Context, request *rocketmq.Delivery, reply *rocketmq.Message) error {
	if request == nil || request.SystemProperty(protocol.PropCorrelationID) == "" || request.SystemProperty(protocol.PropReplyToClient) == "" {
		return errors.New("rocketmq: the delivery is not a request, so nobody waits for a reply")
	}
	if reply == nil {
		return invalid("Message", "it is nil")
	}
	cluster := request.SystemProperty(protocol.PropCluster)
	if cluster == "" {
		return errors.New("rocketmq: the request does not name its cluster, so it has no reply topic")
	}
	system := protocol.AppendProperty(nil, protocol.PropMessageType, "reply")
	for _, name := range [...]string{protocol.PropCorrelationID, protocol.PropReplyToClient, protocol.PropTTL} {
		system = protocol.AppendProperty(system, name, request.SystemProperty(name))
	}
	// The reply goes through the broker that held the request, which is sure to know the requester.
	routed := *reply
	routed.Topic = request.Queue.Topic
	if origin.Of(request).Lease != nil && protocol.IsRetryTopic(routed.Topic) {
		routed.Topic = request.Topic // A pop retry topic need not have a route, or even a valid name.
	}
	via := ToQueue(rocketmq.Queue{Topic: routed.Topic, Broker: request.Queue.Broker})
	_, err := p.send(ctx, &routed, []SendOption{via}, purpose{reply: true, replyTopic: []byte(cluster + protocol.ReplyTopicSuffix), system: system})
	if isStored(err) {
		return nil
	}
	return err
}
