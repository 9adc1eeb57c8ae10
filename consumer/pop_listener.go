package consumer

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// A listener pops ahead of its workers by what they finished in the last
	// paceWindow. Quick handlers never wait for the broker, and slow ones
	// hoard nothing that another member could be working on.
	paceWindow  = 100 * time.Millisecond
	maxPopAhead = 1024
)

// popListener feeds one topic's handler and keeps the leases of its messages alive.
type popListener struct {
	*popTopic
	handlers       context.Context
	cancelHandlers context.CancelCauseFunc
	taking         context.Context
	stopTaking     context.CancelFunc
	dispatched     chan struct{} // closed when no more jobs will come
	popsEnded      chan struct{} // closed after that, when none of its pops is parked any more
	renewer        sync.WaitGroup
	freed          syncx.Signal // a job has ended, or has let go of its worker

	jobsMu      sync.Mutex
	jobs        map[*popJob]struct{}
	queues      map[rocketmq.Queue]*popQueue // when ordered: each that has been popped
	resting     int                          // ordered jobs that wait for a retry or their turn
	inHand      int                          // messages
	pace        pace
	lastHandled time.Time
}

// pace counts the messages finished in the current window and the one before.
type pace struct {
	began             time.Time
	current, previous int
}

func (p *pace) add(now time.Time, messages int) {
	switch age := now.Sub(p.began); {
	case age >= 2*paceWindow:
		*p = pace{began: now}
	case age >= paceWindow:
		*p = pace{began: now, previous: p.current}
	}
	p.current += messages
}

func (p *pace) recent(now time.Time) int {
	p.add(now, 0)
	return max(p.current, p.previous)
}

func startPopListener(handlerCtx context.Context, t *popTopic) *popListener {
	l := &popListener{
		popTopic: t, dispatched: make(chan struct{}), popsEnded: make(chan struct{}),
		freed: syncx.NewSignal(), jobs: make(map[*popJob]struct{}), queues: make(map[rocketmq.Queue]*popQueue),
	}
	l.handlers, l.cancelHandlers = context.WithCancelCause(handlerCtx)
	l.taking, l.stopTaking = context.WithCancel(t.consumer.core.life.ctx)
	owner := t.consumer.core.owner
	go owner.Do("PopMessageService", l.dispatch)
	l.renewer.Go(func() { owner.Do("PopRenewService", l.renewLeases) })
	return l
}

func (l *popListener) dispatch() {
	defer close(l.dispatched)
	for l.taking.Err() == nil {
		want := l.room()
		if want <= 0 {
			select {
			case <-l.freed:
			case <-l.taking.Done():
			case <-time.After(time.Second): // SetWorkers may have made room.
			}
			continue
		}
		leases, err := l.source.Take(l.taking, want, math.MaxInt)
		switch {
		case errors.Is(err, rocketmq.ErrUnsupported):
			select {
			case l.consumer.fatal <- err:
			default:
			}
			return
		case err != nil:
			_ = syncx.Sleep(l.taking, fruitlessPause) // Health has reported it.
		}
		for _, job := range l.addJobs(leases) {
			job.begin()
		}
	}
}

// room is how many more messages to ask for.
func (l *popListener) room() int {
	_, workers := l.consumer.runner.pool.Bounds()
	l.jobsMu.Lock()
	defer l.jobsMu.Unlock()
	if l.consumer.core.ordered {
		// A queue's whole run needs one worker, however long it is.
		return min(workers-(len(l.jobs)-l.resting), maxPopAhead/protocol.MaxPopMessages) * protocol.MaxPopMessages
	}
	// The first few completions after a slow spell say nothing about pace.
	ahead := min(max(l.pace.recent(time.Now())-workers*l.sub.size, 0), maxPopAhead)
	return min(workers*l.sub.size+ahead-l.inHand, maxPopAhead)
}

// addJobs splits leases into handler calls, or into each queue's run when ordered.
func (l *popListener) addJobs(leases []*pop.Lease) []*popJob {
	size := l.sub.size
	if l.consumer.core.ordered {
		size = math.MaxInt
	}
	jobs, now := make([]*popJob, 0, len(leases)), time.Now()
	l.jobsMu.Lock()
	defer l.jobsMu.Unlock()
	for len(leases) > 0 {
		n := 1
		for n < min(size, len(leases)) && pop.SameRun(leases[0], leases[n]) {
			n++
		}
		job := &popJob{listener: l, leases: leases[:n:n], popJobState: popJobState{state: StateWaitingForWorker, since: now}}
		job.ctx, job.cancel = context.WithCancelCause(l.handlers)
		l.jobs[job] = struct{}{}
		l.inHand += n
		jobs, leases = append(jobs, job), leases[n:]
	}
	return jobs
}

func (l *popListener) renewLeases() {
	for syncx.Sleep(l.handlers, min(l.consumer.core.invisibleTime/20, time.Second)) == nil {
		var lost []*pop.Lease
		now := time.Now()
		l.jobsMu.Lock()
		for job := range l.jobs {
			if lease := job.tendLeases(now); lease != nil {
				lost = append(lost, lease)
			}
		}
		l.jobsMu.Unlock()
		for _, lease := range lost {
			l.reportLost(lease)
		}
	}
}

func (l *popListener) reportLost(lease *pop.Lease) {
	l.consumer.core.emit(messageEvent(EventLeaseLost, lease.Delivery, lease.RenewalErr(), "the lease could not be renewed, so the message will be delivered again"))
}

// stop hands back what no handler has begun, and waits for the rest.
func (l *popListener) stop(ctx context.Context) error {
	drain, cancel := context.WithTimeout(ctx, l.consumer.core.drainTimeout)
	defer cancel()
	l.stopTaking()
	<-l.dispatched
	l.endPops(drain)
	for _, job := range l.pendingJobs() {
		job.withdraw()
	}
	drained := l.awaitJobs(drain)
	l.cancelHandlers(ErrDrainTimeout)
	l.renewer.Wait()
	if drained {
		return nil
	}
	grace, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	l.awaitJobs(grace) // Handlers that heed their context get to hand their messages back.
	return ErrDrainTimeout
}

// endPops leaves half of the time to the jobs, which may be waiting for it.
func (l *popListener) endPops(drain context.Context) {
	deadline, _ := drain.Deadline()
	ctx, cancel := context.WithTimeout(drain, time.Until(deadline)/2)
	defer cancel()
	l.source.Close(ctx)
	close(l.popsEnded)
}

// outwaitPops comes before an ordered job opens its queue. While the listener stops, a pop of its own could
// take the next messages to a connection that is about to close, and nobody would get them for a whole lease.
func (l *popListener) outwaitPops() {
	if l.taking.Err() != nil {
		<-l.popsEnded
	}
}

func (l *popListener) pendingJobs() []*popJob {
	l.jobsMu.Lock()
	defer l.jobsMu.Unlock()
	return slices.Collect(maps.Keys(l.jobs))
}

func (l *popListener) awaitJobs(ctx context.Context) bool {
	for len(l.pendingJobs()) > 0 {
		select {
		case <-l.freed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// describe adds to a broker's status what the handlers hold of it, and the longest wait among that.
func (l *popListener) describe(s *QueueStatus) {
	var slowest popJobState
	l.jobsMu.Lock()
	s.LastHandled = l.lastHandled
	for job := range l.jobs {
		if len(job.leases) == 0 || job.leases[0].Broker() != s.Queue.Broker || job.leases[0].Topic() != s.Queue.Topic {
			continue
		}
		s.Buffered += len(job.leases)
		for _, lease := range job.leases {
			s.BufferedBytes += lease.Size
		}
		if slowest.since.IsZero() || job.since.Before(slowest.since) {
			slowest = job.popJobState
		}
	}
	l.jobsMu.Unlock()
	s.Lag += int64(s.Buffered)
	if s.Buffered == 0 || time.Since(slowest.since) < l.consumer.core.noticeable() {
		return
	}
	s.State, s.Since, s.Err = slowest.state, slowest.since, slowest.err
	for _, w := range l.consumer.runner.workerStatuses() {
		if w.Name == slowest.worker && w.Messages > 0 {
			s.Blocker = &w
		}
	}
}
