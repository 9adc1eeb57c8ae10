package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/lease"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// The events of pop consumers. They also raise [EventPullFailed] for a broker that cannot be popped.
const (
	// EventAckFailed: a handled message could not be acknowledged, so it will be delivered again.
	EventAckFailed rocketmq.EventKind = status.EventAckFailed
	// EventLeaseLost: the lease of a message could not be renewed, or its ordered queue was given out again.
	// Its handler's context ends with [ErrLeaseExpired]. The message will be delivered again, unless a reset has skipped it.
	EventLeaseLost rocketmq.EventKind = "lease-lost"
)

var errSuperseded = errors.New("the broker has given out its queue again")

// popRun is what one pop read from one queue. It keeps those leases alive, and implements [dispatch.Batch].
type popRun struct {
	listener *popListener
	leases   []*lease.Lease
	stream   *dispatch.Stream
	open     context.Context // ends when all are settled, one is lost or the listener stops
	close    context.CancelFunc

	// The listener's lock guards these.
	settled []bool
	left    int
	movedAt time.Time
}

func (l *popListener) begin(leases []*lease.Lease) {
	r := &popRun{listener: l, leases: leases, settled: make([]bool, len(leases)), left: len(leases), movedAt: time.Now()}
	r.open, r.close = context.WithCancel(l.taking)
	config := dispatch.StreamConfig{Open: r.open, Handler: l.source.Sub.Handler}
	if l.pop.core.settings.ordered() {
		config.MayStart = r.tend
		// After a lost lease or a reset, a broker gives out a queue whose last run may still be in a call.
		for _, old := range l.currentRuns() {
			if old.leases[0].Queue() == leases[0].Queue() {
				old.lose(errSuperseded)
				config.After = old.stream.Idle()
			}
		}
	}
	r.stream = l.pop.dispatcher.NewStream(config)
	l.mu.Lock()
	l.runs, l.inHand = append(l.runs, r), l.inHand+len(leases)
	l.mu.Unlock()
	r.stream.Add(r)
	go l.pop.member.Owner.Do("PopRenewService", r.serve)
}

// serve renews the leases until the run has ended, and then hands back those that are not settled.
func (r *popRun) serve() {
	l, s := r.listener, &r.listener.pop.core.settings
	tick := time.NewTicker(min(s.invisibleTime/20, time.Second))
	defer tick.Stop()
	tendUntil := func(done <-chan struct{}) {
		for !syncx.IsClosed(done) {
			select {
			case <-tick.C:
				r.tend()
			case <-done:
			}
		}
	}
	tendUntil(r.open.Done())
	if l.taking.Err() != nil {
		tendUntil(l.popsEnded) // The listener would pop again what it hands back.
	}
	for _, i := range r.stream.Close() {
		if !s.ordered() && r.settle(i) {
			r.leases[i].GiveBack()
		}
	}
	tendUntil(r.stream.Idle())
	r.stream.Cancel(nil)
	for i, held := range r.leases {
		if r.settle(i) {
			held.GiveBack()
		}
	}
	l.mu.Lock()
	l.runs = slices.DeleteFunc(l.runs, func(other *popRun) bool { return other == r })
	l.mu.Unlock()
	l.freed.Raise()
}

// tend renews what is due, and reports whether the run goes on. Without order, a lost lease ends only its own call.
func (r *popRun) tend() bool {
	var lost []int
	var cause error
	now := time.Now()
	r.listener.mu.Lock()
	left := r.left
	for i := 0; i < len(r.leases) && r.stream.Err() == nil; i++ {
		if r.settled[i] {
			continue
		}
		if err := r.leases[i].Tend(now); err != nil {
			lost, cause = append(lost, i), err
		}
	}
	r.listener.mu.Unlock()
	if len(lost) > 0 && (len(lost) == left || r.listener.pop.core.settings.ordered()) {
		r.lose(cause)
		return false
	}
	for _, i := range lost {
		r.settle(i)
		r.stream.CancelMessage(i, ErrLeaseExpired)
		r.reportLost(i, cause)
	}
	return true
}

// lose ends the run and its handlers' contexts.
func (r *popRun) lose(cause error) {
	r.listener.mu.Lock()
	first, news := slices.Index(r.settled, false), r.stream.Err() == nil
	r.close()
	r.stream.Cancel(ErrLeaseExpired)
	r.listener.mu.Unlock()
	if first >= 0 && news {
		r.reportLost(first, cause)
	}
}

func (r *popRun) reportLost(i int, cause error) {
	r.listener.pop.member.Events.Warn(status.About(r.leases[i].Delivery, EventLeaseLost, cause, "the lease is lost, so the broker decides what comes next"))
}

// settle takes a lease out of the run's care, and reports whether it was there.
func (r *popRun) settle(i int) bool {
	l := r.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.settled[i] {
		return false
	}
	r.settled[i], r.movedAt, l.inHand = true, time.Now(), l.inHand-1
	l.lastHandled = r.movedAt
	l.pace.add(r.movedAt, 1)
	if r.left--; r.left == 0 {
		r.close()
	}
	l.freed.Raise()
	return true
}

func (r *popRun) Len() int                          { return len(r.leases) }
func (r *popRun) Delivery(i int) *rocketmq.Delivery { return r.leases[i].Delivery }

func (r *popRun) Done(i int) {
	if l := r.listener; l.pop.core.settings.ordered() && l.taking.Err() != nil {
		// The ack opens the queue. A pop of the stopping listener could take the next messages
		// to a connection that is about to close, and nobody would get them for a whole lease.
		<-l.popsEnded
	}
	r.settle(i)
	r.leases[i].Ack(nil)
}

func (r *popRun) Redeliver(ctx context.Context, i int, d *rocketmq.Delivery, v retry.Verdict) error {
	if !r.listener.pop.core.settings.ordered() {
		if r.settle(i) { // A message whose lease was lost is not to blame.
			r.leases[i].Redeliver(d, v, nil) // If that fails, the lease runs out instead.
		}
		return nil
	}
	err := r.listener.pop.member.Redeliver(ctx, d, v) // The queue waits for its dead letter.
	if err == nil {
		r.Done(i)
	}
	return err
}
