package consumer

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
)

// The events of consumers. They reach [WithEventHandler], the client's hooks and the log.
const (
	// EventAssigned: this member's share of Topic changed, to Count queues.
	EventAssigned rocketmq.EventKind = "assigned"
	// EventTopicMissing: Topic has no route. The consumer waits for it.
	EventTopicMissing rocketmq.EventKind = "topic-missing"
	// EventRebalanceFailed: the share of Topic could not be worked out.
	// The member keeps its queues and tries again.
	EventRebalanceFailed rocketmq.EventKind = "rebalance-failed"
	// EventSubscriptionConflict: another member of the group subscribes
	// differently, which loses messages. Err is a [*Conflict].
	EventSubscriptionConflict rocketmq.EventKind = "subscription-conflict"
	// EventSkipped: the group had no offset in Topic, and [WithStart] passed over Count stored messages.
	EventSkipped rocketmq.EventKind = "skipped"
	// EventStartUncertain: a 4.9 broker, or a replica, cannot say whether the
	// group has read Queue before, so it is read from its beginning.
	EventStartUncertain rocketmq.EventKind = "start-uncertain"

	// EventStalled: Queue has been held up for [WithStallThreshold]. Detail says why.
	EventStalled rocketmq.EventKind = "stalled"
	// EventResumed: a stalled Queue moves again.
	EventResumed rocketmq.EventKind = "resumed"
	// EventPullFailed: Queue could not be read. It is raised once per outage.
	EventPullFailed rocketmq.EventKind = "pull-failed"
	// EventCommitFailed: the offset store refused the offset of Queue.
	EventCommitFailed rocketmq.EventKind = "commit-failed"
	// EventLockLost: the lock on an ordered Queue could not be renewed.
	EventLockLost rocketmq.EventKind = "lock-lost"
	// EventExpired: Count messages of Queue, from Offset on, were deleted before they were read.
	EventExpired rocketmq.EventKind = "expired"
	// EventOffsetMoved: Queue goes on from Offset, because an operator reset
	// it, another member got further or the broker has lost the end of the queue.
	// Count is how many offsets that passes over.
	EventOffsetMoved rocketmq.EventKind = "offset-moved"
	// EventUndecodable: the record at Offset of Queue cannot be decoded.
	EventUndecodable rocketmq.EventKind = "undecodable"

	// EventHandlerFailed: a handler call on Count messages returned Err.
	EventHandlerFailed rocketmq.EventKind = "handler-failed"
	// EventHandlerPanicked: a handler panicked. Err is a [*PanicError], and Detail has the stack.
	EventHandlerPanicked rocketmq.EventKind = "handler-panicked"
	// EventHandlerTimedOut: a handler call failed by outlasting [WithHandlerTimeout].
	EventHandlerTimedOut rocketmq.EventKind = "handler-timed-out"
	// EventHandBackFailed: the broker did not take a failed message for its
	// retry or dead-letter queue. The message stays unfinished.
	EventHandBackFailed rocketmq.EventKind = "hand-back-failed"
	// EventDeadLettered: a message went to the group's dead-letter queue.
	EventDeadLettered rocketmq.EventKind = "dead-lettered"
	// EventDropped: a broadcasting consumer gave up on a message.
	EventDropped rocketmq.EventKind = "dropped"
)

// emit reports a problem. No lock may be held, since callbacks may ask for the status.
func (c *core) emit(e rocketmq.Event) { c.publish(e, convert.Emit) }

// inform reports a normal change.
func (c *core) inform(e rocketmq.Event) { c.publish(e, convert.EmitInfo) }

func (c *core) publish(e rocketmq.Event, logAndHook func(*rocketmq.Client, rocketmq.Event)) {
	e.Time, e.Group = time.Now(), c.group
	if e.Topic == "" {
		e.Topic = e.Queue.Topic
	}
	if allowed, omitted := c.logLimit.allow(e.Kind); allowed {
		if omitted > 0 {
			c.in.Log().WithField("group", c.group).Warnf("%d %s events were not logged", omitted, e.Kind)
		}
		logAndHook(c.client, e)
	} else if c.hooks.OnEvent != nil {
		c.in.Notify(func() { c.hooks.OnEvent(e) })
	}
	if c.onEvent != nil {
		c.in.Notify(func() { c.onEvent(e) })
	}
}

// messageEvent starts an event about one message.
func messageEvent(kind rocketmq.EventKind, d *rocketmq.Delivery, err error, format string, args ...any) rocketmq.Event {
	return rocketmq.Event{
		Kind: kind, Topic: d.Topic, Queue: d.Queue, Offset: d.Offset, MessageID: d.ID, Count: 1,
		Err: err, Detail: fmt.Sprintf(format, args...),
	}
}

// logLimit lets each kind of event be logged ten times in a burst and then once a second.
type logLimit struct {
	mu    sync.Mutex
	kinds map[rocketmq.EventKind]*kindLimit
}

type kindLimit struct {
	*rate.Limiter
	omitted int
}

func (l *logLimit) allow(kind rocketmq.EventKind) (allowed bool, omitted int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.kinds == nil {
		l.kinds = make(map[rocketmq.EventKind]*kindLimit)
	}
	limit := l.kinds[kind]
	if limit == nil {
		limit = &kindLimit{Limiter: rate.NewLimiter(1, 10)}
		l.kinds[kind] = limit
	}
	if !limit.Allow() {
		limit.omitted++
		return false, 0
	}
	omitted, limit.omitted = limit.omitted, 0
	return true, omitted
}
