package consumer

import (
	"context"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// StateNotPolled means that a [Poller] has messages of the queue, and the application has not come for them.
const StateNotPolled State = "not-polled"

// polledQueue is one queue of a Poller, whose lock guards it.
//
//	heldFrom          position           next
//	|-- handed out ---|----- buffer -----|-- not pulled yet
type polledQueue struct {
	poller *Poller
	name   rocketmq.Queue
	sub    *subscription
	ctx    context.Context
	stop   context.CancelFunc
	wake   syncx.Signal

	next      int64
	buffer    []*rocketmq.Delivery
	bytes     int
	heldFrom  int64
	committed int64
	sought    int64 // where Seek went, until a pull has been answered
	peak      int64 // the most that this poller has found in the store or written there
	absent    bool  // a request failed, so the group may have given the queue to another member meanwhile
	// interrupt ends the current request, whose answer then no longer counts.
	interrupt context.CancelFunc

	paused    bool
	announced bool // the application knows that it has the queue
	leaving   bool
	revoked   bool

	suggestedID int64
	meanSize    int         // of recent bodies; 0 until one is seen
	trail       fetch.Trail // only read uses it

	err, commitErr       error
	since                time.Time
	maxOffset, expired   int64
	address              string
	fromReplica          bool
	lastPull, lastHanded time.Time
}

func (p *Poller) newQueue(name rocketmq.Queue, sub *subscription) *polledQueue {
	q := &polledQueue{
		poller: p, name: name, sub: sub, wake: syncx.NewSignal(), interrupt: func() {},
		next: noOffset, heldFrom: noOffset, committed: noOffset, sought: noOffset, since: time.Now(),
	}
	q.ctx, q.stop = context.WithCancel(p.core.life.ctx)
	return q
}

// position is the offset at which Poll goes on.
func (q *polledQueue) position() int64 {
	if len(q.buffer) > 0 {
		return q.buffer[0].Offset
	}
	return q.next
}

// finished is the offset below which nothing is unfinished.
func (q *polledQueue) finished() int64 {
	if q.heldFrom != noOffset {
		return min(q.heldFrom, q.position())
	}
	return q.position()
}

func (q *polledQueue) awaitsAnnouncement() bool {
	return !q.announced && !q.leaving && q.next != noOffset
}

func (q *polledQueue) handOut(into []*rocketmq.Delivery, limit int) []*rocketmq.Delivery {
	wasFull := q.full()
	out := q.buffer[:min(limit, len(q.buffer))]
	into = append(into, out...)
	q.heldFrom, q.buffer, q.lastHanded = out[0].Offset, q.buffer[len(out):], time.Now()
	q.bytes -= bodyBytes(out)
	clear(out)
	if wasFull && !q.full() {
		q.wake.Raise()
	}
	return into
}

func bodyBytes(deliveries []*rocketmq.Delivery) (n int) {
	for _, d := range deliveries {
		n += len(d.Body)
	}
	return n
}

func (q *polledQueue) byteShare() int {
	return max(q.poller.core.bufferBytes/max(len(q.poller.queues), 1), 1)
}

// full holds until half of the buffer is free, so that pulls stay large.
func (q *polledQueue) full() bool {
	return len(q.buffer) > q.poller.core.bufferMessages/2 || q.bytes > q.byteShare()/2
}

func (q *polledQueue) moveTo(offset int64) {
	q.next, q.buffer, q.bytes = offset, nil, 0
	q.interrupt()
	q.wake.Raise()
	if q.awaitsAnnouncement() {
		q.poller.handOver.Raise()
	}
}

func (q *polledQueue) leave() {
	q.leaving, q.since = true, time.Now()
	q.moveTo(q.position())
	q.stop()
}

// queueStatuses implements memberDelegate.
func (p *Poller) queueStatuses() []QueueStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	statuses := make([]QueueStatus, 0, len(p.queues))
	for _, q := range p.queues {
		statuses = append(statuses, q.status())
	}
	return statuses
}

func (q *polledQueue) status() QueueStatus {
	p := q.poller
	s := QueueStatus{
		Queue: q.name, State: StateRunning, Since: q.since, Offset: q.finished(), Committed: q.committed,
		MaxOffset: q.maxOffset, Expired: q.expired, Buffered: len(q.buffer), BufferedBytes: q.bytes,
		FromReplica: q.fromReplica, LastPull: q.lastPull, LastHandled: q.lastHanded, next: q.next,
	}
	if s.Offset != noOffset {
		s.Lag = max(s.MaxOffset-s.Offset, 0)
	}
	waiting := q.since
	if p.lastPolled.After(waiting) {
		waiting = p.lastPolled
	}
	switch {
	case q.leaving:
		s.State = StateReleasing
	case q.paused:
		s.State = StatePaused
	case q.err != nil:
		s.State, s.Err = stateOf(q.err), q.err
	case q.next == noOffset:
		s.State = StateStarting
	case len(q.buffer) > 0 && !p.polling && time.Since(waiting) >= p.core.noticeable():
		s.State, s.Since = StateNotPolled, waiting
	case !q.announced:
		s.State = StateStarting
	case q.commitErr != nil:
		s.State, s.Err = stateOf(q.commitErr), q.commitErr
	case q.full():
		s.State, s.Since = StateFlowControl, waiting
	}
	return s
}

// noticeable is how long an ordinary wait must last to show in a status.
func (c *core) noticeable() time.Duration { return min(time.Second, c.stallThreshold/2) }
