package contract_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestABatchFillsAcrossQueuesAndAStopFlushesIt(t *testing.T) {
	eachKind(t, 4, func(s *scene) {
		var calls stage.Log[[]string]
		r := s.start(setup{
			handlerOptions: []consumer.HandlerOption{consumer.WithBatchSize(4), consumer.WithBatchWait(time.Hour)},
			handleBatch: func(_ context.Context, batch []*rocketmq.Delivery) error {
				calls.Add(slices.Sorted(slices.Values(stage.Bodies(batch))))
				return nil
			},
		}).ready()
		for queue, body := range []string{"a", "b", "c", "d"} {
			s.store(queue, 0, body)
		}
		s.Until("the full batch", func() bool { return calls.Len() > 0 && (s.kind.broadcast || s.Stored() == 4) })
		// A pop's last message may not have joined the batch yet, and is then handed back.
		for queue, body := range []string{"e", "f"} {
			s.store(queue, 1, body)
			s.Until(body+" to arrive", func() bool {
				buffered := 0
				for _, q := range r.Status().Queues {
					buffered += q.Buffered
				}
				return buffered == queue+1
			})
		}
		require.NoError(s.T, r.Healthy())
		require.NoError(s.T, r.Close(s.Context(s.T)))
		require.Equal(s.T, []string{"a", "b", "c", "d"}, calls.All()[0])
		flushed := slices.Concat(calls.All()[1:]...)
		if !s.kind.pops() || len(flushed) != 1 {
			require.ElementsMatch(s.T, []string{"e", "f"}, flushed)
		}
		require.Contains(s.T, flushed, "e")
	}, noHandlers)
}

func TestOneBadMessageFailsAloneInItsBatch(t *testing.T) {
	const poison, flaky, n = 3, 10, 24
	eachKind(t, 1, func(s *scene) {
		bodies := s.sendKeyed(n, 4)
		store, err := consumer.NewMemoryDedupStore(n)
		require.NoError(s.T, err)
		r := s.start(setup{
			start: consumer.FromFirst(),
			handlerOptions: []consumer.HandlerOption{
				consumer.WithBatchSize(n), consumer.WithBatchWait(200 * time.Millisecond), consumer.WithMaxRetries(1),
				consumer.WithMiddleware(consumer.Deduplicate(store)),
			},
			handleBatch: func(ctx context.Context, batch []*rocketmq.Delivery) error {
				errs, failed := make([]error, len(batch)), map[string]bool{}
				for i, d := range batch {
					switch {
					case failed[d.ShardingKey] && s.kind.byKey, len(failed) > 0 && s.kind.ordered && !s.kind.byKey:
						errs[i] = errFailed
					case numberOf(d) == poison:
						errs[i] = consumer.DeadLetter(errFailed)
					case numberOf(d) == flaky && d.Attempt == 1:
						errs[i], failed[d.ShardingKey] = consumer.RetryAfter(time.Second, errFailed), true
					default:
						errs[i] = s.finish(ctx, d)
					}
				}
				return &consumer.BatchError{Errors: errs}
			},
		})
		s.Await(func() bool { return s.done.Len() >= n-1 })
		r.stop()
		require.Equal(s.T, slices.DeleteFunc(bodies, func(body string) bool { return body == "3" }), s.doneBodies())
		s.requireKeysInOrder()
		for _, d := range s.done.All() {
			require.Equal(s.T, numberOf(d) == flaky, d.Attempt == 2, "attempt %d of %s", d.Attempt, d.Body)
		}
		if !s.kind.broadcast {
			require.Equal(s.T, []string{"3"}, stage.Bodies(s.DeadLetters(1).Messages))
		}
	}, noHandlers)
}

func TestAFailingKeyWaitsAloneAndTheStatusNamesIt(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		if s.kind.grpc { // There the order is the group's.
			s.kind.ordered = true
			s.configureGroup(func(*protocol.GroupConfig) {})
		}
		mended, mend := context.WithCancel(s.T.Context())
		defer mend()
		bodies := s.sendKeyed(24, 4)
		s.AwaitEnd(s.Queue(0), 24)
		r := s.start(setup{start: consumer.FromFirst(), handlerOptions: []consumer.HandlerOption{consumer.WithOrderedByKey()}, handle: func(ctx context.Context, d *rocketmq.Delivery) error {
			if d.ShardingKey == "key-1" && mended.Err() == nil {
				return errFailed
			}
			return s.finish(ctx, d)
		}})
		s.Until("the other keys", func() bool { return s.done.Len() == 18 })
		q := s.AwaitState(r.Status, consumer.StateRetrying)
		require.Equal(s.T, "key-1", q.Key)
		require.Contains(s.T, q.String(), `at key "key-1"`)
		require.LessOrEqual(s.T, s.Stored(), 1)

		// A stop waits for the key, so that the next member repeats none of the others.
		stopped := make(chan error, 1)
		go func() { stopped <- r.Close(s.Context(s.T)) }()
		r.awaitHealth(rocketmq.ErrClosed)
		mend()
		require.NoError(s.T, <-stopped)
		s.start(setup{}).ready().stop()
		require.Equal(s.T, bodies, s.doneBodies())
	}, noHandlers)
}
