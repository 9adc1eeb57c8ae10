package contract_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestANewGroupSaysHowMuchItPassesOver(t *testing.T) {
	eachKind(t, 2, func(s *scene) {
		s.store(0, 0, "old0", "old1", "old2")
		s.store(1, 0, "old3")
		s.start(setup{}).ready()
		s.store(0, 3, "a")
		s.store(1, 1, "b")
		s.expectOnly("a", "b")
		skipped := s.AwaitEvent(consumer.EventSkipped)
		require.Equal(s.T, s.Topic, skipped.Topic)
		require.EqualValues(s.T, 4, skipped.Count)
	}, noExactStart, serverStarts)
}

func TestMembersThatStartTogetherReplayNothing(t *testing.T) {
	const queues = 6
	eachKind(t, queues, func(s *scene) {
		for q := range queues {
			s.SendTo(s.Queue(q), "old")
		}
		s.AwaitEnd(s.Queue(queues-1), 1)
		members := []running{s.start(setup{}), s.start(setup{}), s.start(setup{})}
		for _, m := range members {
			m.ready()
		}
		fresh := stage.Names("new", queues)
		for q, body := range fresh {
			s.SendTo(s.Queue(q), body)
		}
		s.expectOnly(fresh...)
	}, noExactStart, ownOffsets, serverStarts)
}

func TestAQueueAddedWhileTheGroupWasStoppedIsReadWhole(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		first := s.start(setup{}).ready()
		s.Send("a")
		s.expect("a")
		first.stop()

		s.CreateTopic(s.T, s.Topic, 2)
		s.store(0, 1, "b")
		s.store(1, 0, "c")
		s.start(setup{})
		s.expect("b", "c")
	})
}

func TestAQueueAddedWhileTheGroupRunsIsReadWhole(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		s.start(setup{}).ready()
		s.CreateTopic(s.T, s.Topic, 2)
		s.SendTo(s.Queue(1), "a")
		s.expectOnly("a")
	})
}

func TestATopicRecreatedWhileTheGroupWasStoppedIsReadWhole(t *testing.T) {
	eachKind(t, 1, func(s *scene) { recreateWhileStopped(s, setup{start: consumer.FromFirst()}) })
}

func TestARecreatedTopicIsReadWholeWithOffsetsInAFile(t *testing.T) {
	eachKind(t, 1, func(s *scene) { recreateWhileStopped(s, setup{store: s.file}) }, noStore)
}

func recreateWhileStopped(s *scene, u setup) {
	first := s.start(u).ready()
	s.store(0, 0, stage.Names("old", 10)...)
	s.expect(stage.Names("old", 10)...)
	first.stop()

	s.recreateTopic(1)
	s.store(0, 0, stage.Names("new", 5)...)
	s.start(u)
	s.expect(stage.Names("new", 5)...)
}

func TestATopicRecreatedUnderAMemberThatHasSeenNoMessageIsReadWhole(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		first := s.start(setup{}).ready()
		s.store(0, 0, stage.Names("old", 10)...)
		s.expect(stage.Names("old", 10)...)
		first.stop()
		s.start(setup{}).ready()

		s.recreateTopic(1)
		s.SendTo(s.Queue(0), stage.Names("new", 5)...)
		s.expect(stage.Names("new", 5)...)
	})
}

// withShortLease is for a member that is closed without waiting for its pops. What those bring returns
// only after a lease, and that of a push consumer over gRPC outlasts a test's patience.
func (k kind) withShortLease() kind {
	if k.grpc && k.engine == push {
		k.engine = popHandler
	}
	return k
}

func (s *scene) loseOffsets() {
	if s.kind.grpc && s.kind.ordered {
		// Until the group is configured again it is not FIFO, so what is received meanwhile can end in a retry topic.
		s.T.Skip(noRetryTopics.name)
	}
	s.Operate(protocol.ReqDeleteGroup, &protocol.DeleteGroupRequest{Group: s.Group, DeleteOffsets: true})
	s.configureGroup(func(*protocol.GroupConfig) {})
	s.CreateTopic(s.T, protocol.RetryTopic(s.Group), 1)
}

func TestARunningMemberShowsThatLostOffsetsAreNotANewGroup(t *testing.T) {
	eachKind(t, 2, func(s *scene) {
		var held stage.Log[string]
		stuck := s.startAs(s.kind.withShortLease(), setup{
			handlerOptions: []consumer.HandlerOption{consumer.WithWorkers(1), consumer.WithDrainTimeout(time.Millisecond)},
			handle: func(ctx context.Context, d *rocketmq.Delivery) error {
				held.Add(string(d.Body))
				<-ctx.Done()
				return ctx.Err()
			},
		}).ready()
		s.store(0, 0, "a", "b", "c")
		s.store(1, 0, "d", "e", "f")
		s.Until("the first member to be busy", func() bool { return held.Len() > 0 })

		s.loseOffsets()
		var impatient setup
		if s.kind.engine == poller { // The stuck one never lets its queue go.
			impatient.drainTimeout = time.Second
		}
		second := s.newMember(s.kind, impatient)
		s.run(second).ready()
		stuck.halt()
		_ = stuck.Close(s.Context(s.T)) // Its handler may have outlasted the drain.
		s.expect("a", "b", "c", "d", "e", "f")
	}, ownOffsets)
}

// The first member has only the first message, so all of its offsets are 0.
func TestAMemberThatDoesNotAnswerIsNotTakenForANewOne(t *testing.T) {
	eachKindWithFaults(t, func(s *scene) {
		if s.kind.broadcast {
			s.T.Skip(ownOffsets.name)
		}
		s.CreateTopic(s.T, s.Topic, 2)
		var held stage.Log[string]
		stuck := s.start(setup{
			handlerOptions: []consumer.HandlerOption{consumer.WithDrainTimeout(time.Millisecond)},
			handle: func(ctx context.Context, d *rocketmq.Delivery) error {
				held.Add(string(d.Body))
				<-ctx.Done()
				return ctx.Err()
			},
		}).ready()
		s.store(0, 0, "a")
		s.Until("the first member to be busy", func() bool { return held.Len() > 0 })

		s.loseOffsets()
		silence := s.Cluster.On(rmqtest.Request(protocol.ReqRunningInfo)).Refuse(protocol.RelayTimeout)
		second := s.start(setup{})
		s.Until("the second member to name the one that it waits for, unless that has stored an offset again", func() bool {
			ctx, cancel := context.WithTimeout(s.Context(s.T), 10*time.Millisecond)
			defer cancel()
			err := second.WaitReady(ctx)
			return err == nil || strings.Contains(err.Error(), "ask member "+stuck.client.ID())
		})
		silence.Clear()
		second.ready()
		stuck.halt()
		_ = stuck.Close(s.Context(s.T)) // Its handler may have outlasted the drain.
		s.expect("a")
	})
}

func TestAMemberThatRegainsAQueueWithoutItsOffsetSkipsNothing(t *testing.T) {
	eachKind(t, 2, func(s *scene) {
		first := s.start(setup{}).ready()
		// This member takes a queue and finishes nothing of it.
		var once sync.Once
		holding := make(chan struct{})
		second := s.startAs(s.kind.withShortLease(), setup{handle: func(ctx context.Context, _ *rocketmq.Delivery) error {
			once.Do(func() { close(holding) })
			<-ctx.Done()
			return ctx.Err()
		}, handlerOptions: []consumer.HandlerOption{consumer.WithDrainTimeout(time.Millisecond)}}).ready()
		s.Until("the queues to be shared", func() bool { return s.kind.pops() || len(s.queuesOf(first)) == 1 && len(s.queuesOf(second)) == 1 })
		s.store(0, 0, "a")
		s.store(1, 0, "b")
		if s.kind.pops() { // No queue is the second member's alone.
			once.Do(func() { close(holding) })
		}
		<-holding

		s.loseOffsets()
		second.halt()
		_ = second.Close(s.Context(s.T)) // Its handler may have outlasted the drain.
		s.expect("a", "b")
	}, ownOffsets)
}

func (s *scene) queuesOf(r running) []consumer.QueueStatus {
	return slices.DeleteFunc(r.Status().Queues, func(q consumer.QueueStatus) bool { return q.Queue.Topic != s.Topic })
}
