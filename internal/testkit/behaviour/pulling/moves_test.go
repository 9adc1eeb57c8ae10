package pulling_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestALostTailCommitsNothingThatIsUnfinished(t *testing.T) {
	for name, polled := range map[string]int{"polled": 6, "only buffered": 0} {
		t.Run(name, func(t *testing.T) {
			r := stage.NewReplicas(t)
			r.Second.SendTo(r.Queue(0), "a", "b", "c", "d")
			r.First.SendTo(r.Queue(0), "a", "b", "c", "d", "lost", "lost too")
			poller := subscribed(r.Stage)
			r.Until("the buffer to fill", func() bool { return poller.Status().Queues[0].Buffered == 6 })
			searches := r.Second.Cluster.On(rmqtest.Request(protocol.ReqOffsetAtTime)).Count()
			if polled > 0 {
				got, err := poller.Poll(r.Context(t), polled)
				require.NoError(t, err)
				require.Len(t, got, polled)
			}
			r.Route(r.Second, nil)
			searches.Wait(1)
			if polled > 0 {
				r.AwaitEvent(consumer.EventOffsetMoved)
			}
			require.NoError(t, poller.Close(r.Context(t)))
			assert.Zero(t, r.Second.Stored())
		})
	}
}

func TestASeekBeyondTheEndMakesNoManualCommit(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "a", "b")
	poller := subscribed(s, consumer.WithManualCommit())
	poll(s, poller, 1)
	require.NoError(t, poller.Seek(s.Queue(0), 99))
	s.AwaitEvent(consumer.EventOffsetMoved)
	require.NoError(t, poller.Close(s.Context(t)))
	assert.Zero(t, s.Stored())
}

func TestALateCommitOfTheLastOwnerDoesNotUndoASeek(t *testing.T) {
	s := stage.New(t, 1)
	s.SendTo(s.Queue(0), "a", "b", "c", "d", "e")
	last := newPull(s)
	commit := func(offset int64) {
		require.NoError(t, errors.Join(last.UpdateOffset(s.Queue(0), offset), last.Commit(s.Context(t))))
	}
	s.AwaitEnd(s.Queue(0), 5)
	commit(3)
	poller := subscribed(s, consumer.WithManualCommit())
	commit(4)
	require.NoError(t, poller.Seek(s.Queue(0), 0))
	assert.Equal(t, []string{"a"}, poll(s, poller, 1))
	require.NoError(t, poller.Commit(s.Context(t)))
	assert.Equal(t, []string{"b"}, poll(s, poller, 1))
}

func TestAPollerSaysWhenARetryOfAnotherTopicHoldsItUp(t *testing.T) {
	s := stage.Faulty(t, 1)
	dropped := s.Bed.Topic(t, 1)
	s.Cluster.Seed(dropped, "orphan")
	push, err := consumer.NewPush(s.NewClient(), s.Group, consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	ctx, stop := context.WithCancel(s.Context(t))
	require.NoError(t, push.Subscribe(dropped, rocketmq.All(), func(context.Context, *rocketmq.Delivery) error {
		stop()
		return errors.New("failed")
	}))
	require.NoError(t, push.Run(ctx))
	s.Cluster.Advance(time.Minute)

	refusal := s.Cluster.On(rmqtest.SendBack).Refuse(protocol.NoPermission)
	poller := subscribed(s, consumer.WithRebalanceInterval(50*time.Millisecond))
	assert.ErrorIs(t, s.AwaitEvent(consumer.EventHandBackFailed).Err, rocketmq.ErrPermissionDenied)
	held := s.AwaitState(poller.Status, consumer.StateRetrying)
	refusal.Clear()
	s.Until("the retry to be handed back", func() bool { return s.Committed(t, s.Group, held.Queue.Topic) == 1 })
	pollNothing(s, poller)
}
