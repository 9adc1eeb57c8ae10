package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// propRecall marks the record with which Apache's brokers cancel a timer.
const propRecall = "TIMER_DEL_UNIQKEY"

// searchWaiting finds the delayed messages of a topic that are not among its stored ones yet.
// Brokers index them under topics of their own, and Apache's keep them there after their time.
func (a *Admin) searchWaiting(ctx context.Context, b Broker, wireTopic string, term searchTerm, stored []*rocketmq.Delivery) ([]*rocketmq.Delivery, error) {
	var waiting []*rocketmq.Delivery
	settings := sync.OnceValues(func() (map[string]string, error) { return a.settings(ctx, b) })
	for _, holding := range []string{protocol.TimerTopic, protocol.ScheduleTopic} {
		held, err := a.search(ctx, b, holding, term)
		if errors.As(err, new(*remoting.ResponseError)) {
			continue // this account may not read them
		} else if err != nil {
			return waiting, err
		}
		held = slices.DeleteFunc(held, func(d *rocketmq.Delivery) bool { return d.SystemProperty(protocol.PropRealTopic) != wireTopic })
		for _, d := range held {
			if isFollowed(d, stored) || isFollowed(d, held) {
				continue
			}
			if recalled, err := a.isRecalled(ctx, b, d, term); err != nil {
				return waiting, err
			} else if recalled {
				continue
			}
			due, err := dueTime(d, settings)
			if err != nil {
				return waiting, err
			}
			waiting = append(waiting, a.asWaiting(d, due))
		}
	}
	return waiting, nil
}

// isFollowed reports whether the broker has since written another copy of d: to deliver it, to recall it, or to wait on.
func isFollowed(d *rocketmq.Delivery, copies []*rocketmq.Delivery) bool {
	return slices.ContainsFunc(copies, func(c *rocketmq.Delivery) bool {
		return c.ID == d.ID && origin.Of(c).CommitLogOffset > origin.Of(d).CommitLogOffset
	})
}

// isRecalled looks for Apache's record of a recall, which has the message's id but not its keys.
func (a *Admin) isRecalled(ctx context.Context, b Broker, d *rocketmq.Delivery, term searchTerm) (_ bool, err error) {
	records := []*rocketmq.Delivery{d}
	if term != byID(d.ID) && origin.Of(d).Topic == protocol.TimerTopic {
		records, err = a.search(ctx, b, protocol.TimerTopic, byID(d.ID))
	}
	return slices.ContainsFunc(records, func(r *rocketmq.Delivery) bool { return r.SystemProperty(propRecall) != "" }), err
}

// asWaiting returns a held record as a message of the queue that it is bound for.
func (a *Admin) asWaiting(held *rocketmq.Delivery, due time.Time) *rocketmq.Delivery {
	d := *held
	d.Queue.Topic, d.Offset, d.DeliverAt = a.ns.Unwrap(d.SystemProperty(protocol.PropRealTopic)), -1, due
	d.Queue.ID, _ = strconv.Atoi(d.SystemProperty(protocol.PropRealQueueID))
	if d.Topic = d.Queue.Topic; protocol.IsRetryTopic(d.Topic) {
		d.Topic = cmp.Or(a.ns.Unwrap(d.SystemProperty(protocol.PropRetryTopic)), d.Topic)
	}
	return &d
}

func dueTime(held *rocketmq.Delivery, brokerSettings func() (map[string]string, error)) (time.Time, error) {
	if origin.Of(held).Topic != protocol.ScheduleTopic {
		due, _ := strconv.ParseInt(held.SystemProperty(protocol.PropTimerOutMs), 10, 64)
		return time.UnixMilli(max(due, held.StoredAt.UnixMilli())), nil
	}
	settings, err := brokerSettings()
	if err != nil {
		return time.Time{}, err
	}
	delay, err := levelDelay(settings, held.Queue.ID)
	return held.StoredAt.Add(delay), err
}

// levelDelay returns how long Apache's broker holds the messages in a queue of its schedule topic.
func levelDelay(settings map[string]string, queueID int) (time.Duration, error) {
	levels := strings.Fields(settings["messageDelayLevel"])
	if queueID < 0 || queueID >= len(levels) {
		return 0, fmt.Errorf("a message waits at delay level %d, which messageDelayLevel lacks", queueID+1)
	}
	if days, inDays := strings.CutSuffix(levels[queueID], "d"); inDays {
		hours, err := time.ParseDuration(days + "h")
		return 24 * hours, err
	}
	return time.ParseDuration(levels[queueID])
}
