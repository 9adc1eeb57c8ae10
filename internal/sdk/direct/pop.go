package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func (g *consumerGroup) CheckPop(topic transport.Topic) error {
	if n := len(protocol.PopRetryV1.Topic(g.name, topic.FullName)); n > protocol.MaxRetryTopicLength {
		return fmt.Errorf("the names of the group and topic %s make a retry topic of %d bytes; the limit is %d", topic.Name, n, protocol.MaxRetryTopicLength)
	}
	return nil
}

func (g *consumerGroup) CheckPopAt(ctx context.Context, req transport.PopRequest) error {
	return g.onMaster(ctx, req.Target, func(ctx context.Context, addr string) error {
		_, err := g.popVersion(ctx, addr, req)
		return err
	})
}

func (g *consumerGroup) popVersion(ctx context.Context, addr string, req transport.PopRequest) (int16, error) {
	if g.in.IsProxy(addr) {
		return 0, instance.NotThroughProxy(addr, "pop", "a push consumer, or a client from rmqgrpc.NewClient")
	}
	version, err := g.in.BrokerVersion(ctx, addr)
	needs := "pop needs RocketMQ 5"
	switch {
	case err != nil, version >= protocol.Version510, version >= protocol.Version500 && !req.Ordered:
		return version, err
	case version >= protocol.Version500: // It would confirm a renewal, and give the queue out all the same.
		needs = "ordered pop needs RocketMQ 5.1.0"
	}
	return 0, fmt.Errorf("%w: %s, and broker %s at %s runs %s; use a push consumer or a poller",
		rocketmq.ErrUnsupported, needs, req.Broker, addr, protocol.VersionName(version))
}

// onMaster runs call on the master's address, and cuts it short if the route names another meanwhile.
func (g *consumerGroup) onMaster(ctx context.Context, t transport.Target, call func(ctx context.Context, addr string) error) error {
	if protocol.IsStaticBrokerName(t.Broker) {
		return classify(fmt.Errorf("%w: brokers cannot pop the static topic %s; use a push consumer or a poller", rocketmq.ErrUnsupported, t.Topic.Name))
	}
	addr, err := g.in.Master(ctx, protocol.Queue{Topic: t.Topic.FullName, BrokerName: t.Broker})
	if err != nil {
		g.in.Suspect(t.Topic.FullName)
		return classify(err)
	}
	routed, stop := g.whileRouted(ctx, t.Topic.FullName, func(route *instance.Route) bool {
		current, _ := route.Master(t.Broker)
		return current == addr
	})
	defer stop()
	err = classify(call(routed, addr))
	switch {
	case err == nil || ctx.Err() != nil:
	case routed.Err() != nil:
		cause := fmt.Errorf("%w: the master %s has left the route", rocketmq.ErrQueueUnavailable, addr)
		return &transport.Error{Err: cause, Failure: transport.Unreachable, MayHaveApplied: true}
	case transport.FailureOf(err) != transport.Refused:
		g.in.Suspect(t.Topic.FullName)
	}
	return err
}

// popReceiver implements [transport.Receiver] on connections of its own.
type popReceiver struct {
	group       *consumerGroup
	connections *instance.PrivatePool
}

func (g *consumerGroup) NewReceiver() transport.Receiver {
	return popReceiver{g, g.in.NewPrivatePool()}
}

func (r popReceiver) Close() { r.connections.Close() }

func (r popReceiver) Pop(ctx context.Context, req transport.PopRequest) (got transport.PopReply, _ error) {
	g := r.group
	err := g.onMaster(ctx, req.Target, func(ctx context.Context, addr string) error {
		version, err := g.popVersion(ctx, addr, req)
		if err != nil {
			return err
		}
		header := protocol.PopRequest{
			Group: g.name, Topic: req.Topic.FullName, BrokerName: req.Broker, QueueID: protocol.AllQueues,
			MaxMessages: int32(req.Max), InvisibleMillis: req.Invisible.Milliseconds(), PollMillis: req.Wait.Milliseconds(),
			InitMode:   protocol.PopFromMin, // The broker's own "last" is off by one, and replays young queues.
			Expression: req.Filter.String(), ExpressionType: expressionType(req.Filter),
			// An ordered pop leaves the broker nothing to revive. 5.5.0 fails to revive a message of a
			// push group's retry topic, and then no longer revives those of other groups either.
			Ordered: req.Ordered || protocol.IsRetryTopic(req.Topic.FullName), AttemptID: req.AttemptID,
		}
		if req.Queue != nil {
			header.QueueID = int32(req.Queue.ID)
		}
		if version < protocol.Version511 {
			header.BornTime = time.Now().UnixMilli()
		}
		asked := time.Now()
		reply, err := r.connections.CallWithin(ctx, addr, protocol.NewRequest(protocol.ReqPop, &header, nil), req.Wait+g.in.RequestTimeout())
		switch {
		case err != nil, reply.Code == protocol.PollingTimeout, reply.Code == protocol.PullNotFound:
			return err
		case reply.Code != protocol.Success:
			return g.in.Refusal(addr, reply)
		}
		if got.Took = time.Since(asked); req.Ordered && got.Took > req.Invisible/2 {
			return fmt.Errorf("%w: the reply took %v, which is over half of the invisible time, so its queues may soon have another owner",
				remoting.ErrTimeout, got.Took.Round(time.Millisecond))
		}
		return g.decodePop(&got, &popOrigin{g, req.Target, version >= protocol.Version513}, req.Filter, reply)
	})
	return got, err
}

var errInnerBatch = errors.New("the record is a batch, whose messages cannot be acknowledged one by one")

func (g *consumerGroup) decodePop(got *transport.PopReply, from *popOrigin, filter rocketmq.Filter, reply *remoting.Command) error {
	var response protocol.PopResponse
	if err := protocol.DecodeHeader(reply, &response); err != nil {
		return err
	}
	records, raw, framingErr := splitRecords(reply.Body)
	popped, err := response.Receipts(from.Broker, records)
	if err != nil {
		return err
	}
	deliveries, err := convert.Deliveries(g.ns, from.Broker, reply.Body)
	oneEach := err == nil && len(deliveries) == len(records)

	got.Messages, got.Remaining = make([]transport.PoppedMessage, len(records)), response.Remaining
	receipts := make([]popReceipt, len(records))
	budget, affordable := convert.NewBudget(convert.DefaultBudget), true
	for i := range records {
		m := &got.Messages[i]
		receipts[i], m.Receipt = popReceipt{from, popped[i].Receipt}, &receipts[i]
		if protocol.IsRetryTopic(from.Topic.FullName) {
			receipts[i].wire.Source = protocol.PopOriginal // A retry topic has none of its own.
		}
		if oneEach {
			m.Delivery = &deliveries[i]
		} else if affordable {
			m.Delivery, m.Err = decodeAlone(&budget, g.ns, from.Broker, raw[i])
			affordable = !errors.Is(m.Err, convert.ErrOverBudget)
		}
		switch {
		case !affordable:
			m.Fate = transport.TooLarge
			continue
		case m.Err != nil:
			m.Fate, m.Delivery = transport.BadBytes, standIn(from.Topic.Name, records[i].LogOffset)
			m.Delivery.Attempt = int(records[i].ReconsumeTimes) + 1
		}
		if wanted := g.place(m.Delivery, &receipts[i], filter); !wanted && m.Fate == transport.Deliverable {
			m.Fate = transport.Unwanted
		}
		if from.Topic.Kind != transport.OwnRetries { // A retry is counted by its record.
			m.Delivery.Attempt += int(popped[i].Repeats)
		}
	}
	return framingErr
}

// place gives a popped message its topic and position, and reports whether it is for this group and filter.
func (g *consumerGroup) place(d *rocketmq.Delivery, r *popReceipt, filter rocketmq.Filter) (wanted bool) {
	stored := r.from.Topic
	if r.wire.Source != protocol.PopOriginal {
		stored = g.popRetryTopic(stored, r.wire.Source)
	}
	d.Queue, d.Offset = rocketmq.Queue{Topic: stored.Name, Broker: r.from.Broker, ID: int(r.wire.QueueID)}, r.wire.Offset
	return (stored.Kind != transport.OwnRetries || g.claim(stored, d)) && filter.MatchesTag(d.Tag)
}

func decodeAlone(budget *convert.Budget, ns protocol.Namespace, broker string, record []byte) (*rocketmq.Delivery, error) {
	deliveries, err := budget.AppendDeliveries(nil, ns, broker, record)
	if err != nil || len(deliveries) != 1 {
		return nil, cmp.Or(err, errInnerBatch)
	}
	return &deliveries[0], nil
}

// splitRecords also returns records that are damaged inside, since they have receipts too.
func splitRecords(body []byte) (records []protocol.Record, raw [][]byte, err error) {
	records, raw = make([]protocol.Record, 0, protocol.MaxPopMessages), make([][]byte, 0, protocol.MaxPopMessages)
	for len(body) > 0 {
		var record protocol.Record
		rest, err := record.Decode(body)
		if err != nil && rest == nil {
			return records, raw, fmt.Errorf("after %d records of the reply, whose others will be delivered again: %w", len(records), err)
		}
		records, raw, body = append(records, record), append(raw, body[:len(body)-len(rest)]), rest
	}
	return records, raw, nil
}
