package consumer

import (
	"context"
	"errors"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// orderedPopRetry is the default wait before an ordered message is tried again.
const orderedPopRetry = time.Second

var errSuperseded = errors.New("the broker has given out its queue again")

// popQueue keeps the jobs of an ordered queue apart. After a lost lease or
// a reset, a broker gives out a queue whose last job may still be in a call.
type popQueue struct {
	turn   chan struct{} // full while a job works
	newest *popJob       // nil once that has ended; guarded by the listener's jobsMu
}

// beginInOrder ends the context of the queue's previous job, whose receipts are void, and runs j after it.
func (j *popJob) beginInOrder() {
	l, name := j.listener, j.leases[0].Delivery.Queue
	var lost *pop.Lease
	l.jobsMu.Lock()
	q := l.queues[name]
	if q == nil {
		q = &popQueue{turn: make(chan struct{}, 1)}
		l.queues[name] = q
	}
	if old := q.newest; old != nil && len(old.leases) > 0 && old.ctx.Err() == nil {
		old.cancel(ErrLeaseExpired)
		lost = old.leases[0]
	}
	q.newest = j
	l.jobsMu.Unlock()
	if lost != nil {
		l.consumer.core.emit(messageEvent(EventLeaseLost, lost.Delivery, errSuperseded, "the queue goes on from where the broker says"))
	}
	go l.consumer.core.owner.Do("PopOrderService", func() {
		j.runInOrder(q.turn)
		l.jobsMu.Lock()
		defer l.jobsMu.Unlock()
		if q.newest == j {
			q.newest = nil
		}
	})
}

// runInOrder works through a run. The broker keeps the queue closed until its last message is acknowledged.
func (j *popJob) runInOrder(turn chan struct{}) {
	defer j.giveUp()
	defer j.listener.outwaitPops()
	// A call may begin only while the consumer runs and the leases hold.
	open, cancel := context.WithCancel(j.ctx)
	defer cancel()
	defer context.AfterFunc(j.listener.taking, cancel)()
	if !j.awaitTurn(open, turn) {
		return
	}
	defer func() { <-turn }()
	for len(j.leases) > 0 {
		n := min(j.listener.sub.size, len(j.leases))
		if !j.finishInOrder(open, j.leases[:n]) {
			return
		}
		j.listener.outwaitPops()
		for _, lease := range j.release(n) {
			lease.Ack(j.listener.popTopic)
		}
	}
}

// awaitTurn rests only if the turn is taken, since the listener pops more for each job that rests.
func (j *popJob) awaitTurn(open context.Context, turn chan<- struct{}) bool {
	select {
	case turn <- struct{}{}:
		return true
	default:
	}
	j.setState(popJobState{state: StateWaitingForWorker, since: time.Now(), resting: true})
	select {
	case turn <- struct{}{}:
		return true
	case <-open.Done():
		return false
	}
}

// finishInOrder retries in place until the messages are handled or dead-lettered.
func (j *popJob) finishInOrder(open context.Context, leases []*pop.Lease) bool {
	c, deliveries, began := j.listener.consumer.core, deliveriesOf(leases), time.Now()
	var last error
	for {
		called, err := j.callInOrder(open, deliveries, began, last)
		if !called || err == nil || j.ctx.Err() != nil {
			return called && err == nil
		}
		last = err
		v := c.judge(j.ctx, err, deliveries[0])
		if v.dead {
			return j.deadLetterInOrder(open, leases, deliveries, v)
		}
		if v.delay == defaultDelay {
			v.delay = orderedPopRetry
		}
		j.setState(popJobState{state: StateRetrying, since: began, err: err, resting: true})
		if syncx.Sleep(open, v.delay) != nil {
			return false
		}
		again := make([]*rocketmq.Delivery, len(deliveries))
		for i, d := range deliveries {
			next := *d // The handler may have kept d.
			if !v.untried {
				next.Attempt++
			}
			again[i] = &next
		}
		deliveries = again
	}
}

func (j *popJob) callInOrder(open context.Context, deliveries []*rocketmq.Delivery, since time.Time, last error) (called bool, err error) {
	r := j.listener.consumer.runner
	j.setState(popJobState{state: StateWaitingForWorker, since: since, err: last})
	if open.Err() != nil || j.listener.taking.Err() != nil || r.admit(open, len(deliveries)) != nil {
		return false, nil
	}
	var claimed atomic.Bool
	outcome := make(chan error, 1)
	r.pool.Go(func(w *workpool.Worker) {
		if j.stillLeased() && claimed.CompareAndSwap(false, true) {
			j.setState(popJobState{state: StateBlocked, since: since, worker: w.Name(), err: last})
			r.invoke(j.ctx, w, new(handlerCall), j.listener.sub, deliveries, settleFunc(func(err error) { outcome <- err }))
		}
	})
	select {
	case err = <-outcome:
	case <-open.Done():
		if claimed.CompareAndSwap(false, true) {
			return false, nil
		}
		err = <-outcome
	}
	return true, err
}

// stillLeased does not rely on the renewer, which may wake after a worker when the process was paused.
func (j *popJob) stillLeased() bool {
	l := j.listener
	l.jobsMu.Lock()
	lost := j.tendLeases(time.Now())
	l.jobsMu.Unlock()
	if lost != nil {
		l.reportLost(lost)
	}
	return j.ctx.Err() == nil
}

func (j *popJob) deadLetterInOrder(open context.Context, leases []*pop.Lease, deliveries []*rocketmq.Delivery, v verdict) bool {
	p, began := j.listener.consumer, time.Now()
	for i, lease := range leases {
		for reported := false; ; reported = true {
			err := p.storeCopy(j.ctx, lease, deliveries[i], v)
			if err == nil {
				break
			}
			if !reported && !errors.Is(err, context.Canceled) {
				p.core.emit(messageEvent(EventHandBackFailed, deliveries[i], err, "the queue waits until the message is dead-lettered"))
			}
			j.setState(popJobState{state: StateRetrying, since: began, err: err, resting: true})
			if syncx.Sleep(open, fruitlessPause) != nil {
				return false
			}
		}
	}
	return true
}
