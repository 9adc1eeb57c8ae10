package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// avoidFor is how long a client's messages keep away from a broker that has failed one, so that its retries go elsewhere.
const avoidFor = 10 * time.Second

// SendMessage makes one attempt, since clients retry. Several messages are stored together, on one queue.
func (s service) SendMessage(ctx context.Context, request *rmqpb.SendMessageRequest) (*rmqpb.SendMessageResponse, error) {
	response := new(rmqpb.SendMessageResponse)
	response.Status = s.serve(ctx, func(c *client) (err error) {
		response.Entries, err = c.send(ctx, request.Messages)
		return err
	})
	return response, nil
}

func (c *client) send(ctx context.Context, messages []*rmqpb.Message) ([]*rmqpb.SendResultEntry, error) {
	if len(messages) == 0 {
		return nil, refuse(rmqpb.Code_MESSAGE_CORRUPTED, "the request holds no message")
	}
	first := messages[0]
	t, err := c.topic(first.Topic.GetName())
	if err != nil {
		return nil, err
	}
	out, err := c.encodeAll(t, messages)
	if err != nil {
		return nil, err
	}
	route, err := t.sendRoute(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.checkType(ctx, t, route, typeOf(first.SystemProperties)); err != nil {
		return nil, err
	}
	to, err := c.chooseQueue(t, route, out.Message.ShardingKey)
	if err != nil {
		t.sender.SuspectRoute()
		return nil, err
	}
	var receipt transport.SendReceipt
	if err = t.sender.Send(ctx, out, to, requestTimeout, &receipt); err != nil && !errors.Is(err, rocketmq.ErrNotDurable) {
		if transport.FailureOf(err) != transport.Illegal {
			c.failedAt.Store(to.Broker, time.Now())
		} else if !out.Message.DeliverAt.IsZero() {
			err = refuse(rmqpb.Code_ILLEGAL_DELIVERY_TIME, "%v", err)
		}
		return nil, err
	}
	entries, status := make([]*rmqpb.SendResultEntry, len(messages)), statusOf(err)
	for i, m := range messages {
		entries[i] = &rmqpb.SendResultEntry{Status: status, MessageId: m.SystemProperties.MessageId, Offset: receipt.Offset + int64(i), RecallHandle: receipt.RecallHandle}
	}
	if receipt.Half != nil {
		_, logOffset, _ := protocol.ParseOffsetID(receipt.OffsetID) // Send has read it.
		entries[0].TransactionId = direct.Half{Broker: to.Broker, LogOffset: logOffset, QueueOffset: receipt.Offset}.String()
		c.acceptChecks(first.Topic) // A producer need not list its topics.
	}
	return entries, err
}

func (c *client) encodeAll(t *topic, messages []*rmqpb.Message) (*transport.Outgoing, error) {
	limit := c.gateway.config.Broker().MaxMessageSize
	if len(messages) == 1 {
		return encode(t, messages[0], limit)
	}
	batch := &transport.Outgoing{Items: len(messages)}
	batch.Message.ShardingKey = messages[0].SystemProperties.GetMessageGroup()
	for _, m := range messages {
		item, err := encode(t, m, limit)
		if err != nil {
			return nil, err
		}
		if m.Topic.GetName() != t.name || item.Message.ShardingKey != batch.Message.ShardingKey || !item.Batchable || item.Purpose.Kind == transport.SendHalf {
			return nil, refuse(rmqpb.Code_MESSAGE_CORRUPTED, "the messages of one request need the same topic and message group, and no delay, priority or transaction")
		}
		batch.BornAt, batch.Message.Body = item.BornAt, t.sender.AppendItem(batch.Message.Body, item)
		if len(batch.Message.Body) > limit {
			return nil, refuse(rmqpb.Code_PAYLOAD_TOO_LARGE, "the messages of one request take over %d bytes, which is maxMessageSize", limit)
		}
	}
	return batch, nil
}

func (t *topic) sendRoute(ctx context.Context) (*transport.SendRoute, error) {
	if route := t.sender.CachedRoute(); route != nil {
		return route, nil
	}
	route, err := t.sender.RefreshRoute(ctx)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		if template, none := t.sender.TemplateRoute(ctx); none == nil {
			return template, nil
		}
	}
	return route, err
}

// checkType asks the broker again before it refuses.
func (c *client) checkType(ctx context.Context, t *topic, route *transport.SendRoute, kind rmqpb.MessageType) error {
	if only := t.only.Load(); only != nil && (*only == kind || *only == rmqpb.MessageType_MESSAGE_TYPE_UNSPECIFIED) {
		return nil
	}
	var masters []string
	for _, b := range route.Brokers {
		masters = append(masters, b.Addr)
	}
	if err := c.learnType(ctx, t, masters); err != nil {
		return err
	}
	if types := t.types(); len(types) == 1 && !slices.Contains(types, kind) {
		return refuse(rmqpb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "the message has the type %v, and topic %s has message.type=%v", kind, t.name, types[0])
	}
	return nil
}

// chooseQueue gives a key the queue that remoting producers give it, so that its order holds across both protocols.
// Other messages take turns, on brokers that are well if there is one.
func (c *client) chooseQueue(t *topic, route *transport.SendRoute, key string) (to transport.SendTarget, _ error) {
	n := len(route.KeyQueues)
	if key != "" && route.PinnedErr != nil {
		return to, route.PinnedErr
	}
	next, tries := int(t.turn.Inc()%uint64(max(n, 1))), n
	if key != "" && n > 0 {
		next, tries = int(protocol.JavaHash(key))%n, 1
		next = max(next, -next)
	}
	for i := range tries {
		q := route.KeyQueues[(next+i)%n]
		if b := route.Broker(q.Broker); b != nil && q.ID < b.Writable {
			at, failed := c.failedAt.Load(b.Name)
			if to = b.Target(q.ID); !c.sender.Unreachable(to.Addr) && (!failed || time.Since(at.(time.Time)) > avoidFor) {
				break
			}
		}
	}
	if to.Addr == "" {
		return to, noQueue(t.name, "writable")
	}
	return to, nil
}

func (s service) RecallMessage(ctx context.Context, request *rmqpb.RecallMessageRequest) (*rmqpb.RecallMessageResponse, error) {
	timer, unreadable := protocol.ParseRecallHandle(request.RecallHandle)
	return &rmqpb.RecallMessageResponse{MessageId: text(timer.UniqueKey), Status: s.serve(ctx, func(c *client) error {
		if unreadable != nil || timer.Topic != request.Topic.GetName() {
			return refuse(rmqpb.Code_BAD_REQUEST, "%.200q is not a recall handle of topic %.200q", request.RecallHandle, request.Topic.GetName())
		}
		return c.sender.Recall(ctx, request.RecallHandle)
	})}, nil
}
