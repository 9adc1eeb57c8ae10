package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	levelByBroker   = 0
	levelDeadLetter = -1
)

// handBack is a send-back request, and for a dead letter what that request cannot say.
type handBack struct {
	protocol.SendBackRequest
	failure protocol.Failure
}

func (g *consumerGroup) Redeliver(ctx context.Context, d *rocketmq.Delivery, v retry.Verdict) error {
	from, first := origin.Of(d), d.SystemProperty(protocol.PropRetryTopic)
	back := &handBack{SendBackRequest: protocol.SendBackRequest{
		Group: g.name, LogOffset: from.CommitLogOffset, DelayLevel: levelByBroker, OriginTopic: g.ns.Wrap(d.Topic), OriginMessageID: d.ID,
		MaxReconsumeTimes: math.MaxInt32, // The verdict has applied the limit.
	}}
	switch {
	case v.Action == retry.DeadLetter:
		back.DelayLevel = levelDeadLetter
		back.failure = protocol.Failure{Cause: v.Reason(), Attempts: int32(d.Attempt), Time: time.Now().UnixMilli()}
	case first != "" && first != from.Topic && !namesRetryTopic(from.Topic, g.name):
		// Brokers keep the topic that a message first failed in, so a retry of a dead letter would miss its handler.
		return retry.ErrInPlace
	case v.Delay != retry.DefaultDelay:
		back.DelayLevel = int32(retry.Level(v.Delay))
	}
	if err := g.handToMaster(ctx, d, back); err != nil {
		return classify(fmt.Errorf("hand the message at %v offset %d back: %w", d.Queue, d.Offset, err))
	}
	return nil
}

// routedQueue returns d's queue under a topic whose route names its broker. A pop's retry topic need not have a route.
func (g *consumerGroup) routedQueue(d *rocketmq.Delivery) protocol.Queue {
	q := g.wireQueue(d.Queue)
	if route := g.in.CachedRoute(q.Topic); route == nil || route.Broker(route.Host(q)) == nil && origin.Of(d).Lease != nil {
		q.Topic = g.ns.Wrap(d.Topic)
	}
	return q
}

// handToMaster stores the copy by an ordinary send where a send-back request would lose or mislabel it,
// and where it can for a dead letter, since only a send can add the failure.
func (g *consumerGroup) handToMaster(ctx context.Context, d *rocketmq.Delivery, back *handBack) error {
	q, from := g.routedQueue(d), origin.Of(d)
	q, hasRecord := g.storingQueue(q, d)
	addr, err := g.in.Master(ctx, q)
	if err != nil {
		return err
	}
	if back.BrokerName = q.BrokerName; !hasRecord {
		if origin.Of(d).Properties == "" {
			return errors.New("the broker that stored it is not in the route")
		}
		return g.resend(ctx, addr, asDelivered(d), back)
	}
	if back.DelayLevel != levelDeadLetter {
		retryTopic := protocol.RetryTopic(g.name)
		switch b := g.routedBroker(protocol.Queue{Topic: retryTopic, BrokerName: q.BrokerName}); {
		case b == nil || b.Master == "":
			defer g.in.Suspect(retryTopic) // The broker is about to create it.
		case b.ReadQueues == 0:
			return fmt.Errorf("%s has no queue on %s that can be read; give it one", retryTopic, q.BrokerName)
		}
	}
	if tooLong := protocol.CheckConsumerGroup(g.name); tooLong != nil {
		if version, err := g.in.BrokerVersion(ctx, addr); err != nil || version < protocol.Version500 {
			return cmp.Or(err, fmt.Errorf("a 4.9 broker would confirm the retry and lose it: %w", tooLong))
		}
	}
	if g.settingsAt(ctx, q, settingsAge).RetryQueues <= 0 { // Apache would confirm a send-back and discard the message.
		if err := g.sendCopy(ctx, addr, q.Topic, d, back); err != nil {
			return fmt.Errorf("the group has retryQueueNums=0 on %s: %w", q.BrokerName, err)
		}
		return nil
	}
	// Apache confirms a send-back before a replica has the copy, and names a pop's retry topic as the origin.
	b := g.routedBroker(q)
	mayBePopRetry := from.Lease != nil && from.Topic != "" || protocol.IsRetryTopic(from.Topic) && d.SystemProperty(protocol.PropRetryTopic) == ""
	if needsCopy := mayBePopRetry || b != nil && len(b.Addrs) > 1; needsCopy || back.DelayLevel == levelDeadLetter {
		// A copy that is refused, for its size or the user's rights, can still go by send-back.
		err := g.sendCopy(ctx, addr, q.Topic, d, back)
		refused := errors.As(err, new(*rocketmq.ResponseError)) || errors.Is(err, protocol.ErrMalformedRecord)
		if err == nil || needsCopy && !refused {
			return err
		}
	}
	_, err = g.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqSendBack, &back.SendBackRequest, nil))
	return err
}

// storingQueue gives the queue of a static topic the name of the broker that stored d, since the queue may have moved.
// If no broker in the route has that address, it names the present one, which may not have the record.
func (g *consumerGroup) storingQueue(q protocol.Queue, d *rocketmq.Delivery) (_ protocol.Queue, hasRecord bool) {
	route := g.in.CachedRoute(q.Topic)
	if route == nil || !route.IsStatic() {
		return q, true
	}
	q.BrokerName = route.Host(q)
	for _, b := range route.Brokers {
		if slices.Contains(slices.Collect(maps.Values(b.Addrs)), d.StoreHost.String()) {
			q.BrokerName, hasRecord = b.Name, true
		}
	}
	return q, hasRecord
}

// routedBroker returns nil unless the topic's last route has the queue's broker.
func (g *consumerGroup) routedBroker(q protocol.Queue) *instance.Broker {
	if route := g.in.CachedRoute(q.Topic); route != nil {
		return route.Broker(route.Host(q))
	}
	return nil
}

// sendCopy sends the stored record to the group's retry topic, with the effect that back would have.
func (g *consumerGroup) sendCopy(ctx context.Context, addr, wireTopic string, d *rocketmq.Delivery, back *handBack) error {
	stored, err := g.readStored(ctx, addr, wireTopic, d, back)
	if from := origin.Of(d); from.Lease != nil {
		if from.Topic != "" && errors.As(err, new(*rocketmq.ResponseError)) {
			// The user may lack the right to read it, or retention has taken it.
			stored, err = asDelivered(d), nil
		}
		stored.ReconsumeTimes = int32(d.Attempt - 1) // An ordered pop's attempts are not in the record.
	}
	if err != nil {
		return err
	}
	return g.resend(ctx, addr, stored, back)
}

// asDelivered stands in for a record that cannot be read again.
func asDelivered(d *rocketmq.Delivery) protocol.Record {
	from := origin.Of(d)
	return protocol.Record{
		Flag: from.Flag, BornTime: d.BornAt.UnixMilli(), BornHost: d.BornHost,
		Properties: []byte(from.Properties), Body: d.Body, ReconsumeTimes: int32(d.Attempt - 1),
	}
}

func (g *consumerGroup) resend(ctx context.Context, addr string, stored protocol.Record, back *handBack) error {
	topic, id := back.OriginTopic, back.OriginMessageID
	if id == "" { // The delivery stands in for a record whose body cannot be decoded.
		id = cmp.Or(string(protocol.Property(stored.Properties, protocol.PropOriginMessageID)), stored.OffsetID())
		topic = cmp.Or(string(protocol.Property(stored.Properties, protocol.PropRetryTopic)), topic)
	}
	header := stored.ResendHeader(protocol.RetryTopic(g.name), topic, id)
	header.BrokerName, header.ReconsumeTimes = []byte(back.BrokerName), stored.ReconsumeTimes+1
	if back.DelayLevel == levelDeadLetter {
		failure := back.failure
		failure.Attempts = max(failure.Attempts, header.ReconsumeTimes) // The record does not count retries in place.
		// With its retries used up, the broker stores a dead letter.
		header.ReconsumeTimes, header.MaxReconsumeTimes = failure.Attempts, failure.Attempts-1
		if stored.BornHost.IsValid() && len(protocol.Property(header.Properties, protocol.PropBornHost)) == 0 {
			header.Properties = protocol.AppendProperty(header.Properties, protocol.PropBornHost, stored.BornHost.String())
		}
		header.Properties = failure.AppendTo(header.Properties)
	} else {
		level := cmp.Or(back.DelayLevel, protocol.FirstRetryLevel+stored.ReconsumeTimes)
		header.Properties = protocol.AppendProperty(header.Properties, protocol.PropDelayLevel, strconv.Itoa(int(level)))
	}
	return g.in.SendRaw(ctx, addr, &header, stored.Body)
}

// readStored reads a record again, because a handler may have changed its delivery.
func (g *consumerGroup) readStored(ctx context.Context, addr, wireTopic string, d *rocketmq.Delivery, back *handBack) (stored protocol.Record, _ error) {
	var response *remoting.Command
	var err error
	// A proxy passes on only pulls. A relayed log offset may be forged, and a pull finds only what has been delivered,
	// while for an account that may not pull, the broker checks that itself. In the group's name a pull could swallow a reset.
	byPull := g.relayed || g.in.IsProxy(addr)
	if byPull {
		response, err = g.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqPull, &protocol.PullRequest{
			Group: protocol.ToolsConsumerGroup, Topic: cmp.Or(origin.Of(d).Topic, wireTopic), QueueID: int32(d.Queue.ID), BrokerName: back.BrokerName,
			Offset: d.Offset, MaxMessages: 1, SysFlag: protocol.PullFlagExpression, Expression: protocol.AllTags, ExpressionType: protocol.ExpressionTag,
		}, nil))
	}
	if !byPull || errors.Is(err, rocketmq.ErrPermissionDenied) {
		view := &protocol.ViewMessageRequest{Topic: wireTopic, LogOffset: back.LogOffset}
		response, err = g.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqViewMessage, view, nil))
	}
	if err != nil {
		return stored, err
	}
	if _, err := stored.Decode(response.Body); err != nil {
		return stored, err
	}
	if stored.LogOffset != back.LogOffset {
		return stored, fmt.Errorf("%w: another message has taken its place", protocol.ErrMalformedRecord)
	}
	if stored.SysFlag&protocol.SysFlagNeedUnwrap != 0 {
		return stored, fmt.Errorf("%w: an inner batch cannot be sent as it is stored", protocol.ErrMalformedRecord)
	}
	return stored, nil
}
