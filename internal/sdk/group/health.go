package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// Queues describes what the member holds, in order.
func (m *Member) Queues() []status.Queue {
	queues := m.Source.Statuses()
	slices.SortFunc(queues, func(a, b status.Queue) int { return a.Queue.Compare(b.Queue) })
	for i := range queues {
		q := &queues[i]
		q.Stalled = q.State != status.Running && q.State != status.Paused && time.Since(q.Since) >= m.Config.StallThreshold
	}
	return queues
}

func (m *Member) Report(stacks bool) transport.Report {
	m.mu.Lock()
	report := transport.Report{JoinedAt: m.joinedAt, Settings: m.Config.Settings}
	m.mu.Unlock()
	report.Queues = m.Queues()
	for _, sub := range m.Subscriptions() {
		report.Rates = append(report.Rates, sub.Meters.Rates(sub.Topic.Name))
	}
	if d := m.Config.Dispatcher; d != nil {
		report.Workers = d.Workers()
		report.MinWorkers, report.MaxWorkers = d.WorkerRange()
	}
	if stacks {
		report.Stacks = m.Owner.Stacks()
	}
	return report
}

// WatchStalls raises one event when a queue has been held up for too long, and one when it moves again. Join starts it.
func (m *Member) WatchStalls(ctx context.Context) {
	stalled := map[rocketmq.Queue]status.State{}
	idlePause := max(m.Config.StallThreshold/4, 10*time.Millisecond)
	for pause := min(idlePause, time.Second); syncx.Sleep(ctx, pause) == nil; {
		still := map[rocketmq.Queue]status.State{}
		pause = idlePause
		for _, q := range m.Queues() {
			if q.State != status.Running || q.Buffered > 0 {
				pause = min(idlePause, time.Second)
			}
			was := stalled[q.Queue]
			if q.Stalled {
				still[q.Queue] = q.State
			}
			if was == still[q.Queue] {
				continue
			}
			e := rocketmq.Event{Kind: status.EventStalled, Queue: q.Queue, Offset: q.Offset, Count: q.Lag, Err: q.Err, Detail: q.String()}
			if !q.Stalled {
				e.Kind = status.EventResumed
				m.Events.Inform(e)
				continue
			}
			if q.Blocker != nil {
				e.Worker, e.MessageID = q.Blocker.Name, q.Blocker.MessageID
			}
			m.Events.Warn(e)
		}
		stalled = still
	}
}

// Healthy is documented by the consumer package. Of a broker's queues that share a state, it names the first.
func (m *Member) Healthy() error {
	if err := m.Life.Err(); err != nil {
		return err
	}
	var problems []error
	for _, sub := range m.Subscriptions() {
		switch c := sub.Condition(); {
		case sub.IsRetries():
		case c.Err != nil:
			problems = append(problems, fmt.Errorf("topic %s: %w", sub.Topic.Name, c.Err))
		case c.State == status.Starting:
			problems = append(problems, fmt.Errorf("topic %s: the consumer has not begun to read it", sub.Topic.Name))
		}
	}
	type cause struct {
		broker string
		state  status.State
	}
	named := map[cause]bool{}
	for _, q := range m.Queues() {
		c := cause{q.Queue.Broker, q.State}
		if named[c] || q.Failure == nil && !q.Stalled {
			continue
		}
		err := cmp.Or(q.Failure, q.Err, errStuck)
		named[c], q.Err = true, nil
		problems = append(problems, fmt.Errorf("%v: %w", q, err))
	}
	if len(problems) == 0 {
		return nil
	}
	return fmt.Errorf("consumer: group %s: %w", m.Name, errors.Join(problems...))
}

var errStuck = errors.New("the queue is stuck")

// Explain adds to the error of a wait the first thing that holds the member up.
func (m *Member) Explain(err error) error {
	if errors.Is(err, rocketmq.ErrClosed) {
		return err
	}
	for _, sub := range m.Subscriptions() {
		if cause := sub.Condition().Err; cause != nil && !sub.IsRetries() {
			return fmt.Errorf("%w, while topic %s is held up: %w", err, sub.Topic.Name, cause)
		}
	}
	for _, q := range m.Queues() {
		if q.Err != nil {
			return fmt.Errorf("%w, while %v is held up: %w", err, q.Queue, q.Err)
		}
	}
	if m.Config.Dispatcher != nil && m.joined() == nil {
		return fmt.Errorf("%w, and Run has not been called", err)
	}
	return err
}

// WaitReady returns once the source has a position in all that the application has subscribed to, and also
// holds. That is awaited once, at the start, so it is simply checked at least every few milliseconds.
func (m *Member) WaitReady(ctx context.Context, also func() bool) error {
	unready := func(sub *Subscription) bool { return !sub.IsRetries() && !sub.positioned.Load() }
	for began := time.Now(); m.Life.Err() == nil; {
		if !slices.ContainsFunc(m.Subscriptions(), unready) && m.assignments.caughtUp() && (also == nil || also()) {
			return nil
		}
		if err := syncx.Sleep(ctx, min(100*time.Microsecond+time.Since(began)/8, 5*time.Millisecond)); err != nil {
			return m.Explain(err)
		}
	}
	return rocketmq.ErrClosed
}

// observeMembership runs the OnJoin hook, and what that returned once ctx ends.
func (m *Member) observeMembership(ctx context.Context) {
	done := make(chan struct{})
	go m.Events.Guard("an OnJoin hook", func() {
		defer close(done)
		if stopped := m.Config.OnJoin(&rocketmq.MemberInfo{Group: m.Name, Backlog: m.backlog}); stopped != nil {
			<-ctx.Done()
			stopped()
		}
	})
	<-ctx.Done()
	syncx.AwaitFor(instance.CallbackGrace, done)
}

func (m *Member) backlog() (backlog []rocketmq.Backlog) {
	for _, q := range m.Source.Statuses() {
		backlog = append(backlog, rocketmq.Backlog{Queue: q.Queue, Lag: q.Lag, Buffered: q.Buffered, BufferedBytes: q.BufferedBytes})
	}
	return backlog
}
