package status

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// The kinds of a consumer's events.
const (
	EventAssigned             = "assigned"
	EventTopicMissing         = "topic-missing"
	EventRebalanceFailed      = "rebalance-failed"
	EventSubscriptionConflict = "subscription-conflict"
	EventSkipped              = "skipped"
	EventStartUncertain       = "start-uncertain"
	EventStalled              = "stalled"
	EventResumed              = "resumed"
	EventPullFailed           = "pull-failed"
	EventCommitFailed         = "commit-failed"
	EventLockLost             = "lock-lost"
	EventExpired              = "expired"
	EventOffsetMoved          = "offset-moved"
	EventUndecodable          = "undecodable"
	EventHandlerFailed        = "handler-failed"
	EventHandlerPanicked      = "handler-panicked"
	EventHandlerTimedOut      = "handler-timed-out"
	EventHandBackFailed       = "hand-back-failed"
	EventDeadLettered         = "dead-lettered"
	EventDropped              = "dropped"
	EventAckFailed            = "ack-failed"
)

// Reporter passes a consumer's events to the log and the application. No lock may be held during its calls.
type Reporter struct {
	Client  *rocketmq.Client
	Group   string
	OnEvent func(rocketmq.Event) // may be nil

	mu     sync.Mutex
	logged map[rocketmq.EventKind]*logLimit
}

// logLimit lets a kind of event be logged ten times in a burst and then once a second.
type logLimit struct {
	*rate.Limiter
	omitted int
}

// Warn reports a problem.
func (r *Reporter) Warn(e rocketmq.Event) { r.publish(e, convert.Emit) }

// Inform reports a normal change.
func (r *Reporter) Inform(e rocketmq.Event) { r.publish(e, convert.EmitInfo) }

func (r *Reporter) publish(e rocketmq.Event, logAndHook func(*rocketmq.Client, rocketmq.Event)) {
	e.Time, e.Group, e.Topic = time.Now(), r.Group, cmp.Or(e.Topic, e.Queue.Topic)
	in := convert.Instance(r.Client)
	if allowed, omitted := r.mayLog(e.Kind); allowed {
		if omitted > 0 {
			in.Log().WithField("group", r.Group).Warnf("%d %s events were not logged", omitted, e.Kind)
		}
		logAndHook(r.Client, e)
	} else if hook := convert.Hooks(r.Client).OnEvent; hook != nil {
		in.Notify(func() { hook(e) })
	}
	if r.OnEvent != nil {
		in.Notify(func() { r.OnEvent(e) })
	}
}

func (r *Reporter) mayLog(kind rocketmq.EventKind) (allowed bool, omitted int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.logged == nil {
		r.logged = make(map[rocketmq.EventKind]*logLimit)
	}
	limit := r.logged[kind]
	if limit == nil {
		limit = &logLimit{Limiter: rate.NewLimiter(1, 10)}
		r.logged[kind] = limit
	}
	if !limit.Allow() {
		limit.omitted++
		return false, 0
	}
	omitted, limit.omitted = limit.omitted, 0
	return true, omitted
}

// Guard runs the application's callback, and turns a panic into an event.
func (r *Reporter) Guard(callback string, call func()) {
	if err := syncx.Guard(call); err != nil {
		r.Warn(rocketmq.Event{Kind: rocketmq.EventCallbackPanicked, Err: err, Detail: callback + " panicked"})
	}
}

// About starts an event about one message.
func About(d *rocketmq.Delivery, kind rocketmq.EventKind, err error, detail string) rocketmq.Event {
	return rocketmq.Event{Kind: kind, Topic: d.Topic, Queue: d.Queue, Offset: d.Offset, MessageID: d.ID, Count: 1, Err: err, Detail: detail}
}

// Expired reports messages that the broker deleted before they were read.
func (r *Reporter) Expired(q rocketmq.Queue, from, oldest int64) {
	r.Warn(rocketmq.Event{
		Kind: EventExpired, Queue: q, Offset: from, Count: oldest - from,
		Detail: fmt.Sprintf("%d messages were deleted before they were read; going on from offset %d", oldest-from, oldest),
	})
}

// Move is why a queue goes on from another offset.
type Move string

const (
	MovedByReset  Move = "an operator reset the offset"
	MovedByOthers Move = "another member or an operator stored a later offset"
	MovedPastEnd  Move = "the broker's queue does not hold what precedes the offset"
)

func (r *Reporter) Moved(q rocketmq.Queue, from, to int64, why Move) {
	r.Warn(rocketmq.Event{
		Kind: EventOffsetMoved, Queue: q, Offset: to, Count: max(to-from, 0),
		Detail: fmt.Sprintf("%s; going on from %d instead of %d", why, to, from),
	})
}

// Undecodable reports a record that the application does not get, and what became of it.
func (r *Reporter) Undecodable(q rocketmq.Queue, offset int64, err error, fate string) {
	r.Warn(rocketmq.Event{Kind: EventUndecodable, Queue: q, Offset: offset, Count: 1, Err: err, Detail: "a record cannot be decoded, and " + fate})
}
