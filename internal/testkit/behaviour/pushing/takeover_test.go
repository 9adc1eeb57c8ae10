package pushing_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// busyOwner starts a member that is in a call in each of two queues until the gate opens.
func busyOwner(s *scene, g *gate, options ...consumer.PushOption) *member {
	s.SendTo(s.Queue(0), "0")
	s.SendTo(s.Queue(1), "1")
	var began stage.Log[int]
	m := s.start(func(_ context.Context, d *rocketmq.Delivery) error {
		began.Add(numberOf(d))
		g.wait()
		return nil
	}, options...)
	s.Until("both calls", func() bool { return began.Len() == 2 })
	return m
}

func TestANewOwnerSaysThatItWaitsForTheLastOnesCall(t *testing.T) {
	s, g := newScene(t, 2), newGate(t)
	quick := consumer.WithRebalanceInterval(100 * time.Millisecond)
	old := busyOwner(s, g, quick)
	var got stage.Log[int]
	next := s.start(collect(&got), quick)
	old.awaitState(consumer.StateReleasing)
	s.Until("a wait beyond that for a silent member", func() bool {
		return time.Since(next.awaitState(consumer.StateTakingOver).Since) > 2*time.Second
	})
	require.NoError(t, next.Healthy())
	g.open()
	next.ready()
	require.EqualValues(t, 1, next.queues()[0].Offset)
	require.Empty(t, got.All())
}

func TestANewOwnerWaitsNoLongerThanItsDrainTimeout(t *testing.T) {
	s := newScene(t, 2)
	busyOwner(s, newGate(t), consumer.WithDrainTimeout(time.Hour))
	var got stage.Log[int]
	s.start(collect(&got), consumer.WithDrainTimeout(500*time.Millisecond))
	s.Until("the repeat", func() bool { return got.Len() == 1 })
}

func TestANewOwnerGoesOnWithoutAMemberThatCannotBeAsked(t *testing.T) {
	s := &scene{Stage: stage.Faulty(t, 2)}
	s.Cluster.On(rmqtest.Request(protocol.ReqRunningInfo)).Refuse(rmqtest.CodeNoPermission)
	patient, quick := consumer.WithDrainTimeout(time.Hour), consumer.WithRebalanceInterval(100*time.Millisecond)
	busyOwner(s, newGate(t), patient, quick)
	var got stage.Log[int]
	s.start(collect(&got), patient, quick)
	s.Until("the repeat", func() bool { return got.Len() == 1 })
}

func TestAQuestionWhoseAnswerIsLostHoldsUpNoLaterTakeover(t *testing.T) {
	s := &scene{Stage: stage.Faulty(t, 2)}
	options := []consumer.PushOption{consumer.WithDrainTimeout(time.Hour), consumer.WithRebalanceInterval(time.Hour), consumer.WithAllocator(consumer.AllocateCircle())}
	var got stage.Log[int]
	s.start(collect(&got), options...).ready()
	lost := s.Cluster.On(rmqtest.Request(protocol.ReqRunningInfo)).DropReply()
	next := s.start(collect(&got), options...)
	s.Until("a question that is long overdue", func() bool {
		return lost.Hits() > 0 && time.Since(next.awaitState(consumer.StateTakingOver).Since) > 1500*time.Millisecond
	})
	lost.Clear()

	s.CreateTopic(t, s.Topic, 4)
	var queues []consumer.QueueStatus
	s.Until("the new queue to be taken over", func() bool {
		queues = next.queues()
		return len(queues) == 2 && queues[1].State == consumer.StateRunning
	})
	require.Equal(t, consumer.StateTakingOver, queues[0].State)
}

func TestAMemberWhoseLeavingIsMissedDoesNotKeepItsShare(t *testing.T) {
	s := &scene{Stage: stage.Faulty(t, 2)}
	var got stage.Log[int]
	staying, leaving := s.start(collect(&got)), s.start(collect(&got))
	s.Until("the queues to be shared", func() bool { return staying.reads(1) && leaving.reads(1) })
	missed := s.Cluster.On(rmqtest.Request(protocol.ReqUnregisterClient)).Times(2).Refuse(rmqtest.CodeBusy)
	require.NoError(t, leaving.stop())
	s.Until("the other member to read both", func() bool { return staying.reads(2) })
	require.Equal(t, 2, missed.Hits())
}

func TestALateHeartbeatDoesNotBringBackAMemberThatHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
		push, err := consumer.NewPush(cluster.Client(), "billing")
		require.NoError(t, err)
		require.NoError(t, push.Subscribe("orders", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { return nil }))
		go push.Run(t.Context()) //nolint:errcheck // Close returns the same.
		require.NoError(t, push.WaitReady(t.Context()))
		late := cluster.On(rmqtest.Request(protocol.ReqHeartbeat)).Times(1).Delay(10 * time.Second)
		for late.Hits() == 0 {
			time.Sleep(time.Second)
		}
		require.NoError(t, push.Close(t.Context()))
		time.Sleep(15 * time.Second)
		members, err := admin.New(cluster.Client()).Members(t.Context(), "billing")
		require.NoError(t, err)
		require.Empty(t, members.Connections)
	})
}

func TestAnOwnerCancelsACallThatOutlastsItsDrainTimeout(t *testing.T) {
	s := newScene(t, 2)
	s.SendTo(s.Queue(0), "0")
	s.SendTo(s.Queue(1), "1")
	var began, got stage.Log[int]
	var causes stage.Log[error]
	s.start(func(ctx context.Context, d *rocketmq.Delivery) error {
		began.Add(numberOf(d))
		<-ctx.Done()
		causes.Add(context.Cause(ctx))
		return ctx.Err()
	}, consumer.WithDrainTimeout(300*time.Millisecond))
	s.Until("both calls", func() bool { return began.Len() == 2 })
	s.start(collect(&got))
	s.Until("the repeat", func() bool { return got.Len() == 1 && causes.Len() == 1 })
	require.ErrorIs(t, causes.All()[0], consumer.ErrQueueLost)
}
