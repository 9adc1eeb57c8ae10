package guarantees

import (
	"context"
	"errors"
	"log/slog"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

// lookInterval is the time between looks at a group's offsets. Slow handlers take longer.
const lookInterval = 300 * time.Millisecond

// connectObserver returns a client that no network fault touches.
func (r *run) connectObserver() (*rocketmq.Client, error) {
	options := []rocketmq.Option{rocketmq.WithSlog(slog.New(slog.DiscardHandler)), rocketmq.WithRouteInterval(time.Second)}
	if r.operates() {
		// No server is down then, and a busy JVM may take seconds over a change.
		options = append(options, rocketmq.WithRequestTimeout(patience/3))
	}
	return rocketmq.NewClient(r.env.NameServers, options...)
}

// watch starts what runs from the first message to the last.
func (r *run) watch(ctx context.Context) (stop func()) {
	tasks := []func(context.Context){
		func(ctx context.Context) {
			if err := r.producers.AnswerChecks(ctx); err != nil {
				r.logf("check-backs go unanswered: %v", err)
			}
		},
		func(ctx context.Context) {
			workload.WatchStarvation(ctx, r.env.Clock, func(s history.Span) {
				r.recorder.add(func(h *history.History) { h.Starved = append(h.Starved, s) })
			})
		},
	}
	for _, stream := range r.env.Streams {
		tasks = append(tasks, func(ctx context.Context) { r.watchOffsets(ctx, stream) })
	}
	return inBackground(ctx, tasks...)
}

func (r *run) watchOffsets(ctx context.Context, stream history.Stream) {
	store := consumer.NewBrokerOffsetStore(r.observer)
	for workload.Sleep(ctx, lookInterval) {
		for _, q := range r.recorder.queues(stream) {
			commit := history.Commit{Queue: q}
			commit.Began = r.env.Clock.Now()
			attempt, cancel := context.WithTimeout(ctx, lookInterval)
			offset, found, err := store.Load(attempt, workload.Group(stream), workload.SDKQueue(q))
			cancel()
			if commit.Offset, commit.Ended = offset, r.env.Clock.Now(); err == nil && found {
				r.recorder.add(func(h *history.History) { h.Commits = append(h.Commits, commit) })
			}
		}
	}
}

// deadLetters returns those of a stream's group, oldest first.
func (r *run) deadLetters(ctx context.Context, stream history.Stream) (letters []*rocketmq.Delivery, err error) {
	for d, err := range r.admin.DeadLetters(ctx, workload.Group(stream), r.env.Clock.At(0), time.Now().Add(time.Minute)) {
		if errors.Is(err, rocketmq.ErrTopicNotFound) {
			break
		} else if err != nil {
			return letters, err
		}
		letters = append(letters, d)
	}
	return letters, nil
}

func (r *run) readDeadLetters(ctx context.Context) error {
	return r.eachStream(func(stream history.Stream) error {
		letters, err := r.deadLetters(ctx, stream)
		for _, d := range letters {
			r.recorder.addDeadLetter(workload.ValueOf(d))
		}
		return err
	})
}
