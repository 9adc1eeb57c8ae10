package consumer

import (
	"context"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/cursor"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
)

// StateNotPolled means that a [Poller] has messages of the queue, and the application has not come for them.
const StateNotPolled = State(status.NotPolled)

// queuePhase is what the application knows of a queue. It only moves forward, and may skip steps.
type queuePhase int

const (
	starting   queuePhase = iota // the queue is finding its position
	positioned                   // the assign hook is due
	announced                    // Poll reads it
	revoked
)

// polledQueue keeps a queue's messages for Poll. It implements [cursor.Sink], and the poller's lock guards it.
type polledQueue struct {
	poller      *Poller
	queue       *cursor.Queue
	gainedAt    time.Time
	gone        chan struct{} // closed when it is revoked
	handBackErr atomic.Error

	phase   queuePhase
	paused  bool
	session context.Context // the buffer is void once this has ended
	buffer  []*cursor.Batch
	next    int // in the first of those
}

func (p *Poller) newQueue(queue *cursor.Queue) cursor.Sink {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := &polledQueue{poller: p, queue: queue, gainedAt: time.Now(), gone: make(chan struct{})}
	if p.mode == assigning || p.core.settings.onAssign == nil {
		q.phase = announced
	}
	p.queues = append(p.queues, q)
	return q
}

func (q *polledQueue) Begin(session context.Context) {
	q.poller.mu.Lock()
	defer q.poller.mu.Unlock()
	q.session, q.buffer, q.next = session, nil, 0
	if q.phase == starting {
		q.phase = positioned
		q.poller.handOver.Raise()
	}
}

func (q *polledQueue) Add(b *cursor.Batch) {
	p := q.poller
	if q.queue.Sub.Inherited {
		q.returnOrphans(b)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	q.buffer = append(q.buffer, b)
	p.pollable.Raise()
}

// returnOrphans hands back the retries of topics that the poller does not subscribe to.
func (q *polledQueue) returnOrphans(b *cursor.Batch) {
	m := q.poller.member
	defer q.handBackErr.Store(nil)
	for i := 0; i < b.Len() && q.session.Err() == nil; {
		var err error
		d := b.Delivery(i)
		if m.Subscription(d.Topic) == nil {
			err = b.Redeliver(q.session, i, d, m.Retries.Judge(q.session, d, retry.Orphan(d)))
		}
		if before := q.handBackErr.Swap(err); err == nil {
			i++
			continue
		} else if before == nil && q.session.Err() == nil {
			m.Events.Warn(status.About(d, EventHandBackFailed, err, "the retry of a topic that is not subscribed holds up its queue"))
		}
		q.queue.Sub.Pause(q.session, retry.LastPause)
	}
}

func (q *polledQueue) End(error) (<-chan struct{}, error) { return nil, nil }
func (q *polledQueue) Abort(error)                        {}

// Release waits until the application has come back for more, and has been told.
func (q *polledQueue) Release() {
	q.poller.handOver.Raise()
	<-q.gone
}

// handOut appends up to limit messages.
func (q *polledQueue) handOut(into []*rocketmq.Delivery, limit int) []*rocketmq.Delivery {
	for limit += len(into); len(q.buffer) > 0 && len(into) < limit && q.session.Err() == nil; {
		b := q.buffer[0]
		if into, q.next = b.HandOut(into, q.next, limit-len(into)); q.next == b.Len() {
			q.buffer[0], q.buffer, q.next = nil, q.buffer[1:], 0
		}
	}
	return into
}

func (q *polledQueue) Describe(s *status.Queue) {
	p := q.poller
	p.mu.Lock()
	defer p.mu.Unlock()
	waiting := s.Since
	if p.lastPolled.After(waiting) {
		waiting = p.lastPolled
	}
	switch {
	case q.paused:
		s.State, s.Err = status.Paused, nil
	case q.handBackErr.Load() != nil:
		s.State, s.Err = status.Retrying, q.handBackErr.Load()
	case s.State != status.Running:
	case s.Buffered > 0 && p.caller != polling && time.Since(waiting) >= p.core.settings.noticeable():
		s.State, s.Since = status.NotPolled, waiting
	case q.phase < announced:
		s.State = status.Starting
	}
}
