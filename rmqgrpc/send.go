package rmqgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// anyBroker stands for all of a topic's brokers when the proxy chooses among them.
const anyBroker = "proxy"

// topicSender implements [transport.TopicSender].
type topicSender struct {
	sender   *sender
	resource *rmqpb.Resource
	route    topicRoute
	latest   atomic.Pointer[convertedRoute]
	// askedAt is when the last refresh began, in Unix nanoseconds.
	askedAt atomic.Int64
}

type convertedRoute struct {
	from *route
	to   *transport.SendRoute
}

// CachedRoute has an old route refreshed in the background, so a topic that is not sent to costs nothing.
func (t *topicSender) CachedRoute() *transport.SendRoute {
	r := t.route.latest.Load()
	if r == nil {
		return nil
	}
	t.refreshIfOlder(t.sender.transport.config.RouteInterval)
	return t.convert(r)
}

func (t *topicSender) SuspectRoute() { t.refreshIfOlder(retry.Pause) }

func (t *topicSender) refreshIfOlder(age time.Duration) {
	client, asked, now := t.sender.transport, t.askedAt.Load(), time.Now().UnixNano()
	if time.Duration(now-asked).Abs() > age && t.askedAt.CompareAndSwap(asked, now) {
		client.spawn(func() { _, _ = t.route.refresh(client.ctx) }) // The sends meet the same failure.
	}
}

func (t *topicSender) RefreshRoute(ctx context.Context) (*transport.SendRoute, error) {
	t.askedAt.Store(time.Now().UnixNano())
	r, err := t.route.refresh(ctx)
	if err != nil {
		return nil, err
	}
	return t.convert(r), nil
}

func (t *topicSender) TemplateRoute(context.Context) (*transport.SendRoute, error) {
	return nil, unsupported("a send over gRPC creates no topic")
}

// IsRetired cannot be told over gRPC, so a broker that has left keeps its keys until the producer is made anew.
func (t *topicSender) IsRetired(context.Context, string) bool { return false }

func (t *topicSender) convert(r *route) *transport.SendRoute {
	if latest := t.latest.Load(); latest != nil && latest.from == r {
		return latest.to
	}
	converted := new(transport.SendRoute)
	for _, b := range r.brokers {
		if r.shared {
			b.name = anyBroker
		}
		to := converted.Broker(b.name)
		if to == nil {
			to = &transport.SendBroker{Name: b.name, Addr: cmp.Or(b.endpoint.name, anyBroker), Limit: "the topic is read-only there, or its broker has no master"}
			converted.Brokers = append(converted.Brokers, to)
		}
		for range b.writable {
			converted.KeyQueues = append(converted.KeyQueues, rocketmq.Queue{Topic: t.route.topic, Broker: to.Name, ID: to.Writable})
			to.Writable++
		}
	}
	t.latest.Store(&convertedRoute{r, converted})
	return converted
}

func (t *topicSender) Send(ctx context.Context, m *transport.Outgoing, to transport.SendTarget, timeout time.Duration, receipt *transport.SendReceipt) error {
	client, r := t.sender.transport, t.route.latest.Load()
	receipt.QueueID = -1
	via := client.access
	if b := r.broker(to.Broker); b != nil {
		via = b.endpoint
	}
	if err := t.checkType(m, r); err != nil {
		t.SuspectRoute()
		return &transport.Error{Err: err}
	}
	if m.Purpose.Kind == transport.SendHalf {
		t.sender.checker.session(via)
	}
	// The message is encoded already. Protobuf writes out unknown fields as they are.
	request := new(rmqpb.SendMessageRequest)
	request.ProtoReflect().SetUnknown(t.AppendItem(nil, m))
	deadline := time.Now().Add(timeout)
	return via.do(ctx, func(c *conn) error {
		var answer rmqpb.SendMessageResponse
		err := c.invoke(ctx, client.clientID, max(time.Until(deadline), time.Millisecond), rmqpb.MessagingService_SendMessage_FullMethodName, request, &answer)
		var entry *rmqpb.SendResultEntry
		if len(answer.Entries) > 0 {
			entry = answer.Entries[0]
		}
		if err == nil {
			err = c.refusal(entry.GetStatus())
		}
		if err != nil && !errors.Is(err, rocketmq.ErrNotDurable) {
			return t.explain(err, m, r)
		}
		receipt.Offset, receipt.RecallHandle = entry.GetOffset(), entry.GetRecallHandle()
		if m.Purpose.Kind == transport.SendHalf {
			id := string(m.ID[:])
			receipt.Half = t.sender.newHalf(c, &rmqpb.EndTransactionRequest{
				Topic: t.resource, MessageId: id, TransactionId: cmp.Or(entry.GetTransactionId(), id), Source: rmqpb.TransactionSource_SOURCE_CLIENT,
			})
		}
		return err
	})
}

// checkType refuses what Apache's proxy would take and then mishandle. It judges the rest itself.
func (t *topicSender) checkType(m *transport.Outgoing, r *route) error {
	switch kind := rmqpb.MessageType(m.Flags); {
	case kind == rmqpb.MessageType_PRIORITY && !slices.Contains(r.types, kind): // Before 5.4 it drops the priority.
		return unsupported("%s", t.typeConflict(kind, r))
	case kind == rmqpb.MessageType_TRANSACTION && r.isMixed():
		return unsupported("the proxy checks no open transaction of a MIXED topic, so it could lose one: give %s the attribute message.type=TRANSACTION", t.route.topic)
	}
	return nil
}

// isMixed reports whether the types are those that Apache's proxy lists for a MIXED topic.
func (r *route) isMixed() bool {
	return slices.Equal(r.types, []rmqpb.MessageType{rmqpb.MessageType_NORMAL, rmqpb.MessageType_FIFO, rmqpb.MessageType_DELAY, rmqpb.MessageType_TRANSACTION})
}

func (t *topicSender) typeConflict(kind rmqpb.MessageType, r *route) string {
	return fmt.Sprintf("the message has the type %v and topic %s takes %v; use a topic with the attribute message.type=%[1]v", kind, t.route.topic, r.types)
}

// explain adds to a send's failure what only sends need.
func (t *topicSender) explain(err error, m *transport.Outgoing, r *route) error {
	e := transport.ErrorOf(err)
	var refusal *rocketmq.ResponseError
	if !errors.As(err, &refusal) {
		return err
	}
	switch code := rmqpb.Code(refusal.Code); code {
	case rmqpb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE:
		e.Err = fmt.Errorf("%s: %w", t.typeConflict(cmp.Or(rmqpb.MessageType(m.Flags), rmqpb.MessageType_NORMAL), r), err)
	case rmqpb.Code_INTERNAL_SERVER_ERROR:
		if strings.Contains(refusal.Remark, "the message is illegal") || strings.Contains(refusal.Remark, "size exceeded") {
			e.Failure, e.MayHaveApplied = transport.Illegal, false
		}
	}
	t.SuspectRoute()
	return &e
}
