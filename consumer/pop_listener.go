package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/lease"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// A listener pops ahead of its workers by what they finished in the last
	// paceWindow, or would in two round trips. Quick handlers never wait for the
	// broker, and slow ones hoard nothing that another member could be working on.
	paceWindow  = 100 * time.Millisecond
	maxPopAhead = 1024
)

// popListener joins one topic's source to its handler, with a stream for each run.
type popListener struct {
	pop        *PopConsumer
	source     *lease.Source
	taking     context.Context
	stopTaking context.CancelFunc
	loop       sync.WaitGroup
	popsEnded  chan struct{} // closed when none of its pops is parked any more
	freed      syncx.Signal  // a message has been settled, or a run has ended

	mu          sync.Mutex
	runs        []*popRun // the oldest first
	inHand      int       // messages
	pace        pace
	lastHandled time.Time
}

// pace counts the messages finished in the current window and the one before.
type pace struct {
	began             time.Time
	current, previous int
}

// add returns the recent pace.
func (p *pace) add(now time.Time, messages int) int {
	switch age := now.Sub(p.began); {
	case age >= 2*paceWindow:
		*p = pace{began: now}
	case age >= paceWindow:
		*p = pace{began: now, previous: p.current}
	}
	p.current += messages
	return max(p.current, p.previous)
}

func newPopListener(p *PopConsumer, sub *group.Subscription) *popListener {
	l := &popListener{pop: p, popsEnded: make(chan struct{}), freed: syncx.NewSignal()}
	l.taking, l.stopTaking = context.WithCancel(p.member.Life.Context())
	l.source = p.leases.NewSource(sub, l.describe)
	return l
}

func (l *popListener) start() {
	l.loop.Go(func() { l.pop.member.Owner.Do("PopMessageService", l.take) })
}

func (l *popListener) take() {
	for l.taking.Err() == nil {
		want := l.room()
		if want <= 0 {
			l.freed.Wait(l.taking, paceWindow) // SetWorkers, or a run that begins to rest, makes room too.
			continue
		}
		leases, err := l.source.Take(l.taking, want, math.MaxInt)
		switch {
		case errors.Is(err, rocketmq.ErrUnsupported):
			l.pop.member.Life.Fail(err)
		case err != nil:
			_ = syncx.Sleep(l.taking, retry.Pause) // The source has reported it.
		}
		for run := range lease.Runs(leases) {
			l.begin(run)
		}
	}
}

// room is how many more messages to ask for.
func (l *popListener) room() int {
	if l.source.Sub.Handler.Paused() { // Its first pop may be what fixes the group's start.
		return 1 - len(l.currentRuns())
	}
	_, workers := l.pop.dispatcher.WorkerRange()
	if l.pop.core.settings.ordered() {
		for _, r := range l.currentRuns() {
			if r.open.Err() == nil {
				workers -= r.stream.Demand()
			}
		}
		return min(workers*transport.MaxPop, maxPopAhead)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// The first few completions after a slow spell say nothing about pace, but a distant broker needs its time.
	busy, finished := workers*l.source.Sub.Handler.Size, l.pace.add(time.Now(), 0)
	ahead := min(max(finished-busy, int(time.Duration(finished)*2*l.pop.leases.RoundTrip()/paceWindow)), maxPopAhead)
	return min(busy+ahead-l.inHand, maxPopAhead)
}

func (l *popListener) currentRuns() []*popRun {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.runs)
}

// stop hands back what no handler has begun, and waits for the rest.
func (l *popListener) stop(ctx context.Context) error {
	drain, cancel := context.WithTimeout(ctx, l.pop.core.settings.drainTimeout)
	defer cancel()
	l.stopTaking()
	l.loop.Wait()
	// Half of the time is left to the runs, which may be waiting for the pops to end.
	deadline, _ := drain.Deadline()
	half, cancel := context.WithTimeout(drain, time.Until(deadline)/2)
	defer cancel()
	l.source.Close(half)
	close(l.popsEnded)
	if l.awaitRuns(drain) {
		return nil
	}
	for _, r := range l.currentRuns() {
		r.stream.Cancel(ErrDrainTimeout)
	}
	grace, cancel := context.WithTimeout(ctx, dispatch.CancelGrace)
	defer cancel()
	l.awaitRuns(grace) // Handlers that heed their context get to hand their messages back.
	return fmt.Errorf("topic %s: %w", l.source.Sub.Topic.Name, ErrDrainTimeout)
}

func (l *popListener) awaitRuns(ctx context.Context) (ended bool) {
	for len(l.currentRuns()) > 0 && ctx.Err() == nil {
		l.freed.Wait(ctx, time.Hour)
	}
	return len(l.currentRuns()) == 0
}

// describe adds to a broker's status the run of it that has not moved for longest.
func (l *popListener) describe(s *status.Queue) {
	var slowest *popRun
	var movedAt time.Time
	held := 0 // A handler may hold a message beyond its lease.
	l.mu.Lock()
	for _, r := range l.runs {
		if r.leases[0].Target() != s.Queue || r.left == 0 {
			continue
		}
		if held += r.left; slowest == nil || r.movedAt.Before(movedAt) {
			slowest, movedAt = r, r.movedAt
		}
	}
	s.LastHandled, s.Buffered = l.lastHandled, max(s.Buffered, held)
	l.mu.Unlock()
	if l.source.Sub.Handler.Paused() {
		s.State = status.Paused
	}
	if slowest != nil {
		s.Since = movedAt
		slowest.stream.Describe(s)
	}
}
