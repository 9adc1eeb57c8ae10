package consumer

import (
	"context"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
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
		MaxReconsumeTimes: int32(c.retryLimit()), BrokerName: d.Queue.Broker,
	}
	switch {
	case v.dead:
		header.DelayLevel = levelDeadLetter
	case v.delay != defaultDelay:
		header.DelayLevel = delayLevel(v.delay)
	}
	addr, err := c.in.Master(ctx, c.in.Namespace().Wrap(d.Queue.Topic), d.Queue.Broker)
	if err == nil {
		_, err = c.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqSendBack, header, nil))
	}
	if err != nil {
		return fmt.Errorf("hand the message at %v offset %d back: %w", d.Queue, d.Offset, err)
	}
	if v.dead {
		c.emit(messageEvent(EventDeadLettered, d, v.cause, "sent to the dead-letter queue after attempt %d", d.Attempt))
	}
	return nil
}
