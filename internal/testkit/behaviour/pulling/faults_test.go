package pulling_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPollerExplainsAnOutageAndResumesAfterEveryRestart(t *testing.T) {
	s := stage.Faulty(t, 1)
	poller := subscribed(s)
	for _, body := range stage.Names("m", 5) {
		s.Cluster.Broker(0).Crash()
		s.AwaitState(poller.Status, consumer.StateBrokerUnreachable)
		s.Cluster.Broker(0).Restart()
		s.Cluster.Seed(s.Topic, body)
		require.Equal(t, []string{body}, poll(s, poller, 1))
	}
	s.AwaitEvent(consumer.EventPullFailed)
	pollNothing(s, poller)
	s.Until("the commit", func() bool { return s.Stored() == 5 })
}

func TestFailedOffsetQueryIsNotTakenForNoOffset(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.SendTo(s.Queue(0), "done", "due")
	store := consumer.NewBrokerOffsetStore(s.NewClient())
	require.NoError(t, store.Save(s.Context(t), s.Group, map[rocketmq.Queue]int64{s.Queue(0): 1}))
	s.Cluster.On(rmqtest.FetchOffset).Times(2).Refuse(rmqtest.CodeSystemError)
	assert.Equal(t, []string{"due"}, poll(s, subscribed(s, consumer.WithStart(consumer.FromLast())), 1))
}

func TestLookUpsNeedOnlyTheRightToPull(t *testing.T) {
	s := stage.Faulty(t, 1)
	for _, code := range []int32{protocol.ReqMinOffset, protocol.ReqMaxOffset, protocol.ReqOffsetAtTime} {
		s.Cluster.On(rmqtest.Request(code)).Refuse(rmqtest.CodeNoPermission)
	}
	checkLookUps(t, s)
}

func TestRefusedCommitSurfacesAndIsTriedAgain(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.SendTo(s.Queue(0), "a")
	poller, pull := subscribed(s), newPull(s)
	fault := s.Cluster.On(rmqtest.CommitOffset).Refuse(rmqtest.CodeNoPermission)
	poll(s, poller, 1)
	assert.ErrorIs(t, poller.Commit(s.Context(t)), rocketmq.ErrPermissionDenied)
	assert.Equal(t, s.Queue(0), s.AwaitEvent(consumer.EventCommitFailed).Queue)
	require.NoError(t, pull.UpdateOffset(s.Queue(0), 0))
	assert.ErrorIs(t, pull.Commit(s.Context(t)), rocketmq.ErrPermissionDenied)

	fault.Clear()
	s.Until("the poller's commit", func() bool { return s.Stored() == 1 })
	require.NoError(t, pull.Commit(s.Context(t)))
	assert.Zero(t, s.Stored())
}

func TestBroadcastingPollerOutlivesAnUnwritableOffsetFile(t *testing.T) {
	s := stage.Faulty(t, 1)
	path := filepath.Join(t.TempDir(), "offsets.json")
	require.NoError(t, os.Mkdir(path+".tmp", 0o700))
	poller := subscribed(s, consumer.WithBroadcast(), consumer.WithStart(consumer.FromLast()), consumer.WithOffsetStore(consumer.NewFileOffsetStore(path)))
	s.Send("right after ready")
	assert.Equal(t, []string{"right after ready"}, poll(s, poller, 1))
	assert.ErrorContains(t, s.AwaitEvent(consumer.EventCommitFailed).Err, path)
	assert.ErrorContains(t, poller.Close(s.Context(t)), path)
}

func TestExpiryIsCountedAndLagReachesZero(t *testing.T) {
	s := stage.Expired(t)
	got, err := newPull(s).Pull(s.Context(t), s.Queue(0), rocketmq.All(), 1, 1)
	require.NoError(t, err)
	assert.Equal(t, consumer.PullResult{Status: consumer.PullIllegalOffset, NextOffset: 5, MinOffset: 5, MaxOffset: 5}, got)

	poller := subscribed(s)
	assert.EqualValues(t, 4, s.AwaitEvent(consumer.EventExpired).Count)
	s.Until("the commit", func() bool { return s.Stored() == 5 })
	assert.Zero(t, poller.Status().Lag())
	assert.EqualValues(t, 4, poller.Status().Queues[0].Expired)
}

func TestBacklogDrainsFromTheReplica(t *testing.T) {
	r := stage.NewReplicas(t)
	for _, member := range []*stage.Stage{r.First, r.Second} {
		member.SendTo(r.Queue(0), "a", "b", "c")
	}
	r.First.Cluster.Broker(0).Crash() // still in the route
	got, err := newPull(r.Stage).Pull(r.Context(t), r.Queue(0), rocketmq.All(), 1, 32)
	require.NoError(t, err)
	assert.Equal(t, []string{"b", "c"}, stage.Bodies(got.Messages))

	r.Route(nil, r.Second)
	poller := subscribed(r.Stage)
	assert.Equal(t, []string{"a", "b", "c"}, poll(r.Stage, poller, 3))
	assert.True(t, poller.Status().Queues[0].FromReplica)
}

func TestReplicaThatIsBehindRewindsNothing(t *testing.T) {
	r := stage.NewReplicas(t)
	r.Second.SendTo(r.Queue(0), "a")
	r.First.SendTo(r.Queue(0), "a", "b", "c")
	poller := subscribed(r.Stage)
	poll(r.Stage, poller, 3)

	r.Route(nil, r.Second)
	r.Until("the replica is read", func() bool { return poller.Status().Queues[0].FromReplica })
	pollNothing(r.Stage, poller)
	r.Route(r.First, r.Second)
	r.First.Send("d")
	assert.Equal(t, []string{"d"}, poll(r.Stage, poller, 1))
}

func TestNewMasterThatLostTheTailIsReadFromWhereItDiffers(t *testing.T) {
	r := stage.NewReplicas(t)
	r.Second.SendTo(r.Queue(0), "a")
	r.First.SendTo(r.Queue(0), "a", "lost", "lost too")
	r.ClientOptions = append(r.ClientOptions, rocketmq.WithRequestTimeout(time.Hour), rocketmq.WithSilenceTimeout(time.Hour))
	// The old master freezes with a pull parked on it, which only the new route can end.
	frozen := r.First.Cluster.On(rmqtest.Pull).After(2).Hang()
	poller := subscribed(r.Stage, consumer.WithManualCommit())
	poll(r.Stage, poller, 3)
	frozen.Wait(1)
	read := time.Now()
	r.Until("the clock moves", func() bool { return time.Since(read) > 2*time.Millisecond })
	r.Second.SendTo(r.Queue(0), "w", "x", "y", "z")
	r.Route(r.Second, nil)
	assert.Equal(t, []string{"w", "x", "y", "z"}, poll(r.Stage, poller, 4))
	assert.EqualValues(t, 1, r.AwaitEvent(consumer.EventOffsetMoved).Offset)
}

func TestEverythingAtOnceOnOnePoller(t *testing.T) {
	s := stage.Faulty(t, 4)
	poller := subscribed(s, consumer.WithOnRevoke(func(context.Context, []rocketmq.Queue) {}))
	s.Cluster.Seed(s.Topic, stage.Names("m", 100)...)
	var users sync.WaitGroup
	for _, use := range []func() error{
		func() error { _, err := poller.Poll(s.Context(t), 3); return err },
		func() error { return poller.Seek(s.Queue(0), 0) },
		func() error { return errors.Join(poller.Pause(s.Queue(1)), poller.Resume(s.Queue(1))) },
		func() error { poller.Status(); return poller.Commit(s.Context(t)) },
	} {
		users.Go(func() {
			for !errors.Is(use(), rocketmq.ErrClosed) {
				time.Sleep(time.Millisecond)
			}
		})
	}
	for range 2 {
		peer := subscribed(s)
		s.Until("the queues are split", func() bool { return len(poller.Assignment()) == 2 })
		require.NoError(t, peer.Close(s.Context(t)))
		s.Until("the queues are back", func() bool { return len(poller.Assignment()) == 4 })
	}
	require.NoError(t, poller.Close(s.Context(t)))
	users.Wait()
	assert.False(t, slices.ContainsFunc(s.Events.All(), func(e rocketmq.Event) bool { return e.Kind == consumer.EventCommitFailed }))
}

func TestPollerThatWasCutOffDoesNotRewindTheGroup(t *testing.T) {
	s := stage.Faulty(t, 1)
	client := s.NewClient()
	absent, err := consumer.NewPoller(client, s.Group, consumer.WithStart(consumer.FromFirst()), consumer.WithCommitInterval(20*time.Millisecond))
	require.NoError(t, err)
	require.NoError(t, absent.Subscribe(s.Topic, rocketmq.All()))
	s.Send("first")
	poll(s, absent, 1)
	require.NoError(t, absent.Commit(s.Context(t)))

	cut := s.Cluster.CutOff(client)
	s.AwaitState(absent.Status, consumer.StateBrokerUnreachable)
	standIn := subscribed(s)
	s.SendTo(s.Queue(0), stage.Names("m", 9)...)
	poll(s, standIn, 9)
	require.NoError(t, errors.Join(standIn.Commit(s.Context(t)), standIn.Close(s.Context(t))))

	cut.Clear()
	s.Until("the poller to catch up without being polled", func() bool {
		require.Equal(t, 10, s.Stored())
		queues := absent.Status().Queues
		return len(queues) == 1 && queues[0].Offset == 10
	})
	require.NoError(t, errors.Join(absent.Seek(s.Queue(0), 9), absent.Commit(s.Context(t))))
	assert.Equal(t, 9, s.Stored())
	assert.Equal(t, []string{"m8"}, poll(s, absent, 1))
}

func TestSeekBackIsCommittedAfterAnOutage(t *testing.T) {
	s := stage.Faulty(t, 1)
	poller := subscribed(s, consumer.WithManualCommit())
	s.SendTo(s.Queue(0), "a", "b", "c")
	poll(s, poller, 3)
	require.NoError(t, poller.Commit(s.Context(t)))
	s.Cluster.Broker(0).Stop()
	s.AwaitEvent(consumer.EventPullFailed)
	require.NoError(t, poller.Seek(s.Queue(0), 1))
	s.Cluster.Broker(0).Restart()
	s.Until("a commit", func() bool { return poller.Commit(s.Context(t)) == nil })
	assert.Equal(t, 1, s.Stored())
}
