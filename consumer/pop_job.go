package consumer

import (
	"context"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
)

// popJob is one handler call or, when ordered, the calls for one queue's run of messages.
type popJob struct {
	listener *popListener
	ctx      context.Context
	cancel   context.CancelCauseFunc
	call     handlerCall
	claimed  atomic.Bool // by a worker or by withdraw; unused when ordered

	// The listener's jobsMu guards these.
	leases []*pop.Lease // those not yet settled
	popJobState
}

type popJobState struct {
	state   State
	since   time.Time
	worker  string
	err     error
	resting bool // it needs no worker for now
}

func (j *popJob) setState(state popJobState) {
	l := j.listener
	l.jobsMu.Lock()
	defer l.jobsMu.Unlock()
	if j.resting {
		l.resting--
	}
	if j.popJobState = state; j.resting {
		l.resting++
		l.freed.Raise()
	}
}

// release takes the first n leases out of the job's care, and ends it with the last.
func (j *popJob) release(n int) []*pop.Lease {
	l, now := j.listener, time.Now()
	l.jobsMu.Lock()
	released := j.leases[:n]
	j.leases = j.leases[n:]
	l.inHand -= n
	l.pace.add(now, n)
	l.lastHandled = now
	l.jobsMu.Unlock()
	return released
}

// end comes after the job's leases have been settled, so that a drain covers that.
func (j *popJob) end() {
	l := j.listener
	j.cancel(nil)
	l.jobsMu.Lock()
	if j.resting {
		l.resting--
	}
	delete(l.jobs, j)
	l.jobsMu.Unlock()
	l.freed.Raise()
}

// giveUp hands back whatever the job still holds, without counting an attempt.
func (j *popJob) giveUp() {
	for _, lease := range j.release(len(j.leases)) {
		lease.GiveBack()
	}
	j.end()
}

func (j *popJob) begin() {
	p := j.listener.consumer
	switch {
	case p.core.ordered:
		j.beginInOrder()
	case p.runner.admit(j.listener.taking, len(j.leases)) == nil:
		p.runner.pool.Go(j.run)
	}
}

// withdraw ends a job that no worker has begun. An ordered job sees to that itself.
func (j *popJob) withdraw() {
	if !j.listener.consumer.core.ordered && j.claimed.CompareAndSwap(false, true) {
		j.giveUp()
	}
}

func (j *popJob) run(w *workpool.Worker) {
	if j.listener.taking.Err() != nil {
		return // The listener withdraws it, once its pops have ended.
	}
	if j.ctx.Err() != nil {
		j.withdraw()
	} else if j.claimed.CompareAndSwap(false, true) {
		call := &j.call
		if j.state == StateRetrying {
			call = new(handlerCall) // A call is used once.
		} else {
			j.setState(popJobState{state: StateBlocked, since: time.Now(), worker: w.Name()})
		}
		j.listener.consumer.runner.invoke(j.ctx, w, call, j.listener.sub, deliveriesOf(j.leases), j)
	}
}

// runAgain keeps the leases of a call that did not reach the handler, since handing them back would cost an attempt.
func (j *popJob) runAgain(cause error) {
	l := j.listener
	l.jobsMu.Lock()
	if j.err = cause; j.state != StateRetrying {
		j.state, j.since = StateRetrying, time.Now()
	}
	l.jobsMu.Unlock()
	j.claimed.Store(false)
	if l.taking.Err() != nil {
		j.withdraw()
	} else {
		l.consumer.runner.pool.Go(j.run)
	}
}

// settle implements settler.
func (j *popJob) settle(err error) {
	if err != nil && j.ctx.Err() != nil {
		j.giveUp() // The consumer cut the call short, so the message is not to blame.
		return
	}
	p := j.listener.consumer
	if untried(err) {
		j.runAgain(err)
		return
	}
	for _, lease := range j.release(len(j.leases)) {
		if err == nil {
			lease.Ack(j.listener.popTopic)
		} else {
			p.handBackOrReport(lease, err)
		}
	}
	j.end()
}

// tendLeases renews after a third of the lease, and ends the job's context shortly before one runs out.
// It needs the listener's jobsMu, and returns that lease.
func (j *popJob) tendLeases(now time.Time) (lost *pop.Lease) {
	invisible := j.listener.consumer.core.invisibleTime
	for _, lease := range j.leases {
		switch left := lease.Deadline().Sub(now); {
		case j.ctx.Err() != nil:
			return nil
		case left < invisible/10:
			j.cancel(ErrLeaseExpired)
			return lease
		case left < invisible*2/3:
			lease.Renew()
		}
	}
	return nil
}
