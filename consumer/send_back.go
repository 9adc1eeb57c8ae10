package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	levelByBroker   = 0
	levelDeadLetter = -1
)

// standardDelays lists the delays of a broker's levels 1 to 18, unless it is configured otherwise.
func standardDelays() [18]time.Duration {
	const s, m, h = time.Second, time.Minute, time.Hour
	return [...]time.Duration{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h, 2 * h}
}

// delayLevel is the lowest of the standard levels that waits at least d, or else the highest.
func delayLevel(d time.Duration) int32 {
	levels := standardDelays()
	i, _ := slices.BinarySearch(levels[:], d)
	return int32(min(i+1, len(levels)))
}

// sendBack has the master copy a failed message to the group's retry or
// dead-letter queue. It raises [EventDeadLettered], but no event for a failure.
func (c *core) sendBack(ctx context.Context, d *rocketmq.Delivery, v verdict) error {
	header := &protocol.SendBackRequest{
		Group: c.wireGroup, LogOffset: origin.Of(d).CommitLogOffset, DelayLevel: levelByBroker,
		OriginTopic: c.in.Namespace().Wrap(d.Topic), OriginMessageID: d.ID,
		MaxReconsumeTimes: math.MaxInt32, BrokerName: d.Queue.Broker, // The verdict has applied the limit.
	}
	switch {
	case v.dead:
		header.DelayLevel = levelDeadLetter
	case v.delay != defaultDelay:
		header.DelayLevel = delayLevel(v.delay)
	}
	if err := c.handToMaster(ctx, d, header); err != nil {
		return fmt.Errorf("hand the message at %v offset %d back: %w", d.Queue, d.Offset, err)
	}
	if v.dead {
		c.emit(messageEvent(EventDeadLettered, d, v.cause, "sent to the dead-letter queue after attempt %d", d.Attempt))
	}
	return nil
}

// standInFor returns enough of a delivery to send back a record that cannot be decoded.
func standInFor(q rocketmq.Queue, bad *convert.RecordError) *rocketmq.Delivery {
	d := &rocketmq.Delivery{Message: rocketmq.Message{Topic: q.Topic}, Queue: q, Offset: bad.Offset}
	origin.Of(d).CommitLogOffset = bad.CommitLogOffset
	return d
}

// handToMaster stores the copy by an ordinary send where a send-back request would lose or mislabel it.
func (c *core) handToMaster(ctx context.Context, d *rocketmq.Delivery, header *protocol.SendBackRequest) error {
	q := routedQueue(d)
	wireTopic := c.in.Namespace().Wrap(q.Topic)
	addr, err := c.in.Master(ctx, wireTopic, q.Broker)
	if err != nil {
		return err
	}
	if retryTopic := protocol.RetryTopic(c.wireGroup); header.DelayLevel != levelDeadLetter && lacksReadQueues(c.in.CachedRoute(retryTopic), q.Broker) {
		return fmt.Errorf("%s has no queue on %s that can be read; give it one", retryTopic, q.Broker)
	}
	if tooLong := protocol.CheckConsumerGroup(c.wireGroup); tooLong != nil {
		if version, err := c.in.BrokerVersion(ctx, addr); err != nil || version < protocol.Version500 {
			return cmp.Or(err, fmt.Errorf("a 4.9 broker would confirm the retry and lose it: %w", tooLong))
		}
	}
	if c.settingsOn(ctx, q, settingsAge).RetryQueues <= 0 { // Apache would confirm a send-back and discard the message.
		if err := c.resendStored(ctx, addr, wireTopic, header); err != nil {
			return fmt.Errorf("the group has retryQueueNums=0 on %s: %w", q.Broker, err)
		}
		return nil
	}
	// Apache confirms a send-back before a replica has the copy, and names a pop's retry topic as the origin.
	fromPopRetry := protocol.IsRetryTopic(origin.Of(d).Topic) && d.SystemProperty(protocol.PropRetryTopic) == ""
	if fromPopRetry || hasReplicas(c.in.CachedRoute(wireTopic), q.Broker) {
		// A copy that is refused, for its size or the user's rights, can still go by send-back.
		err := c.resendStored(ctx, addr, wireTopic, header)
		if refusal := (*rocketmq.ResponseError)(nil); !errors.As(err, &refusal) && !errors.Is(err, protocol.ErrMalformedRecord) {
			return err
		}
	}
	_, err = c.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqSendBack, header, nil))
	return err
}

func lacksReadQueues(route *instance.Route, broker string) bool {
	return route != nil && route.Broker(broker) != nil &&
		!slices.ContainsFunc(route.Readable, func(q protocol.Queue) bool { return q.BrokerName == broker })
}

func hasReplicas(route *instance.Route, broker string) bool {
	return route != nil && slices.ContainsFunc(route.Brokers, func(b instance.Broker) bool { return b.Name == broker && len(b.Addrs) > 1 })
}

// resendStored does a send-back's work from the client.
func (c *core) resendStored(ctx context.Context, addr, wireTopic string, back *protocol.SendBackRequest) error {
	stored, err := c.readStored(ctx, addr, wireTopic, back.LogOffset)
	if err != nil {
		return err
	}
	return c.sendCopy(ctx, addr, &stored, back)
}

// readStored reads a record again, because a handler may have changed its delivery.
func (c *core) readStored(ctx context.Context, addr, wireTopic string, logOffset int64) (stored protocol.Record, _ error) {
	view := &protocol.ViewMessageRequest{Topic: wireTopic, LogOffset: logOffset}
	response, err := c.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqViewMessage, view, nil))
	if err != nil {
		return stored, err
	}
	if _, err := stored.Decode(response.Body); err != nil {
		return stored, err
	}
	if stored.SysFlag&protocol.SysFlagNeedUnwrap != 0 {
		return stored, fmt.Errorf("%w: an inner batch cannot be sent as it is stored", protocol.ErrMalformedRecord)
	}
	return stored, nil
}

// sendCopy sends a record to the group's retry topic, with the effect that back would have.
func (c *core) sendCopy(ctx context.Context, addr string, stored *protocol.Record, back *protocol.SendBackRequest) error {
	header := stored.ResendHeader(protocol.RetryTopic(c.wireGroup), back.OriginTopic, back.OriginMessageID)
	header.ReconsumeTimes = stored.ReconsumeTimes + 1
	if back.DelayLevel == levelDeadLetter {
		header.MaxReconsumeTimes = stored.ReconsumeTimes // With its retries used up, the broker stores a dead letter.
	} else {
		level := cmp.Or(back.DelayLevel, protocol.FirstRetryLevel+stored.ReconsumeTimes)
		header.Properties = protocol.AppendProperty(header.Properties, protocol.PropDelayLevel, strconv.Itoa(int(level)))
	}
	return c.in.SendRaw(ctx, addr, &header, stored.Body)
}
