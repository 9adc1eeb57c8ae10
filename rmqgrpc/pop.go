package rmqgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

const (
	// shortestPoll is the least that Apache's proxy waits for a message, whatever it is asked.
	shortestPoll = 5 * time.Second
	// defaultRetries is a group's limit unless an operator has set it.
	defaultRetries = 16
)

func (g *consumerGroup) CheckPop(topic transport.Topic) error {
	if protocol.IsRetryTopic(topic.FullName) { // Apache 5.5.0 would stop reviving the messages of every group.
		return unsupported("a retry topic cannot be read over gRPC; use a client from rocketmq.NewClient")
	}
	if n := len(protocol.PopRetryV1.Topic(g.resource(g.name).Name, topic.FullName)); n > protocol.MaxRetryTopicLength {
		return fmt.Errorf("the names of the group and topic %s make a retry topic of %d bytes; the limit is %d", topic.Name, n, protocol.MaxRetryTopicLength)
	}
	return nil
}

func (g *consumerGroup) CheckPopAt(ctx context.Context, req transport.PopRequest) error {
	_, _, err := g.proxyFor(ctx, req)
	return err
}

// proxyFor returns the proxy for a pop, unless the group's settings there would overrule the member's.
func (g *consumerGroup) proxyFor(ctx context.Context, req transport.PopRequest) (*session, *conn, error) {
	s, err := g.sessionFor(req.Target)
	if err != nil {
		return nil, nil, err
	}
	c, granted, err := s.await(ctx)
	if err != nil {
		return nil, nil, err
	}
	const cached = "a proxy can take 20 s to see the change"
	switch fifo := granted.GetSubscription().GetFifo(); {
	case req.Ordered && !fifo:
		err = unsupported("over gRPC order is a setting of the group, and %s is not FIFO; run \"rmq group update %[1]s --ordered\", which sets consumeMessageOrderly (%[2]s)", g.name, cached)
	case fifo && !req.Ordered:
		err = unsupported("group %s is FIFO, so over gRPC it is consumed in order; use WithOrdered, or clear its consumeMessageOrderly (%s)", g.name, cached)
	case req.Retries > retryLimit(granted):
		err = unsupported("WithMaxRetries(%d): over gRPC the server dead-letters after the %d retries of group %s; "+
			"run \"rmq group update %[3]s --max-retries %[1]d\" (%[4]s)",
			req.Retries, retryLimit(granted), g.name, cached)
	}
	return s, c, err
}

func retryLimit(granted *rmqpb.Settings) int {
	if attempts := granted.GetBackoffPolicy().GetMaxAttempts(); attempts > 0 {
		return int(attempts) - 1
	}
	return defaultRetries
}

// popReceiver implements [transport.Receiver]. Its pops end with their contexts, so it has nothing to close.
type popReceiver struct{ *consumerGroup }

func (g *consumerGroup) NewReceiver() transport.Receiver { return popReceiver{g} }
func (popReceiver) Close()                               {}

func (g popReceiver) Pop(ctx context.Context, req transport.PopRequest) (transport.PopReply, error) {
	s, c, err := g.proxyFor(ctx, req)
	if err != nil {
		return transport.PopReply{}, err
	}
	request := &rmqpb.ReceiveMessageRequest{
		Group: s.group, FilterExpression: expressionOf(req.Filter), BatchSize: int32(req.Max),
		MessageQueue:      &rmqpb.MessageQueue{Topic: g.resource(req.Topic.Name), Id: -1, Broker: &rmqpb.Broker{Name: req.Broker}},
		InvisibleDuration: durationpb.New(req.Invisible), LongPollingTimeout: durationpb.New(req.Wait),
	}
	if req.AttemptID != "" {
		request.AttemptId = &req.AttemptID
	}
	asked := time.Now()
	messages, err := c.receive(ctx, s.id, request, max(req.Wait, shortestPoll)+g.config.RequestTimeout)
	took := time.Since(asked)
	switch {
	case hasCode(err, rmqpb.Code_MESSAGE_NOT_FOUND):
		return transport.PopReply{}, nil
	case hasCode(err, rmqpb.Code_ILLEGAL_INVISIBLE_TIME):
		return transport.PopReply{}, fmt.Errorf("%w: WithInvisibleTime(%v): %w", rocketmq.ErrUnsupported, req.Invisible, err)
	case req.Ordered && err != nil: // The same attempt gets the whole run again.
		return transport.PopReply{}, s.checked(err)
	case req.Ordered && len(messages) > 0 && took > req.Invisible/2:
		return transport.PopReply{}, &transport.Error{Failure: transport.Unreachable, MayHaveApplied: true, Err: fmt.Errorf(
			"%w: the reply took %v, which is over half of the invisible time, so its queues may soon have another owner", instance.ErrTimeout, took.Round(time.Millisecond))}
	}
	got := transport.PopReply{Messages: readPopped(&popOrigin{g.consumerGroup, s.endpoint, req.Target}, req.Filter, messages), Took: took}
	got.More = len(messages) >= req.Max
	return got, s.checked(err)
}

// receive may return messages together with an error about those behind them.
func (c *conn) receive(ctx context.Context, clientID string, request *rmqpb.ReceiveMessageRequest, timeout time.Duration) (messages []*rmqpb.Message, _ error) {
	call, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stream, err := c.stream(call, clientID, rmqpb.MessagingService_ReceiveMessage_FullMethodName, &grpc.StreamDesc{ServerStreams: true})
	if err != nil {
		return nil, err
	}
	if err := stream.SendMsg(request); err != nil {
		return nil, c.failure(ctx, err, true)
	}
	var outcome *rmqpb.Status
	for size := 0; ; {
		var part rmqpb.ReceiveMessageResponse
		if err := stream.RecvMsg(&part); errors.Is(err, io.EOF) {
			c.answered()
			return messages, c.refusal(outcome)
		} else if err != nil {
			return messages, c.failure(ctx, err, true)
		}
		outcome = cmp.Or(part.GetStatus(), outcome)
		m := part.GetMessage()
		if m == nil {
			continue
		}
		if size += len(m.Body); len(messages) == transport.MaxPop || size > convert.DefaultBudget+maxReplySize {
			return messages, &transport.Error{Err: fmt.Errorf("proxy %s sent more than one pop may bring; the rest will be delivered again", c.addr), Failure: transport.Busy}
		}
		messages = append(messages, m)
	}
}

func readPopped(from *popOrigin, filter rocketmq.Filter, messages []*rmqpb.Message) []transport.PoppedMessage {
	popped := make([]transport.PoppedMessage, len(messages))
	deliveries, receipts := make([]rocketmq.Delivery, len(messages)), make([]receipt, len(messages))
	budget, affordable := convert.NewBudget(convert.DefaultBudget), true
	for i, m := range messages {
		p, d, r := &popped[i], &deliveries[i], &receipts[i]
		r.from, r.messageID, r.handle = from, m.GetSystemProperties().GetMessageId(), m.GetSystemProperties().GetReceiptHandle()
		p.Receipt = r
		var err error
		if affordable {
			err = readMessage(d, m, &budget)
			affordable = !errors.Is(err, convert.ErrOverBudget)
		}
		if !affordable {
			p.Fate = transport.TooLarge
			continue
		}
		from.place(d, m.GetSystemProperties())
		p.Delivery = d
		if err != nil {
			p.Fate, p.Err = transport.BadBytes, err
		} else if !filter.MatchesTag(d.Tag) {
			p.Fate = transport.Unwanted
		}
	}
	return popped
}

// popOrigin is what the messages of one pop share.
type popOrigin struct {
	group    *consumerGroup
	endpoint *endpoint
	transport.Target
}

// place gives a message its topic and broker. Apache's handle is a broker's receipt and a log offset, so it
// also tells a retry from a first delivery. A handle in any other form tells nothing.
func (from *popOrigin) place(d *rocketmq.Delivery, system *rmqpb.SystemProperties) {
	record := origin.Of(d)
	d.Topic, d.Queue.Topic, d.Queue.Broker, record.Topic = from.Topic.Name, from.Topic.Name, from.Broker, from.Topic.FullName
	handle := system.GetReceiptHandle()
	last := strings.LastIndexByte(handle, ' ')
	stored, unreadable := protocol.ParseReceipt(handle[:max(last, 0)])
	logOffset, err := strconv.ParseInt(handle[last+1:], 10, 64)
	if unreadable != nil || err != nil {
		return
	}
	if stored.Source != protocol.PopOriginal {
		record.Topic = stored.Source.Topic(from.group.identity.group.Name, from.Topic.FullName)
		d.Queue.Topic = from.group.config.Namespace.Unwrap(record.Topic)
	}
	d.Queue.Broker, d.StoreHost, record.CommitLogOffset = stored.BrokerName, hostOf(system.GetStoreHost()), logOffset
}
