package consumer_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// scriptedPush has one worker, so what it handles reads in order.
type scriptedPush struct {
	*consumer.PushConsumer
	t       *testing.T
	mu      sync.Mutex
	handled string
	events  []rocketmq.Event
}

func (s *replicaScript) push() *scriptedPush {
	t, p := s.t, &scriptedPush{t: s.t}
	quiet, _ := test.NewNullLogger()
	// With these, only a change of route can end a pull from a frozen broker in time.
	client, err := rocketmq.NewClient(s.nameServer.addr, rocketmq.WithClientID(scriptMember), rocketmq.WithLogger(quiet),
		rocketmq.WithSilenceTimeout(time.Hour), rocketmq.WithRequestTimeout(time.Minute), rocketmq.WithRouteInterval(100*time.Millisecond))
	require.NoError(t, err)
	p.PushConsumer, err = consumer.NewPush(client, "g", consumer.WithStart(consumer.FromFirst()), consumer.WithWorkers(1),
		consumer.WithCommitInterval(10*time.Millisecond), consumer.WithEventHandler(func(e rocketmq.Event) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.events = append(p.events, e)
		}))
	require.NoError(t, err)
	require.NoError(t, p.Subscribe(scriptTopic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.handled += string(d.Body)
		return nil
	}))
	result := make(chan error, 1)
	go func() { result <- p.Run(t.Context()) }()
	t.Cleanup(func() {
		assert.NoError(t, <-result)
		assert.NoError(t, client.Close(context.Background()))
	})
	return p
}

func (p *scriptedPush) expect(check func(c *assert.CollectT)) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		p.mu.Lock()
		defer p.mu.Unlock()
		check(c)
	}, 20*time.Second, 5*time.Millisecond)
}

func (p *scriptedPush) expectHandled(bodies string) {
	p.t.Helper()
	p.expect(func(c *assert.CollectT) { assert.Equal(c, bodies, p.handled, "%v", p.Status()) })
}

func (p *scriptedPush) expectEvent(kind rocketmq.EventKind) (found rocketmq.Event) {
	p.t.Helper()
	p.expect(func(c *assert.CollectT) {
		assert.True(c, slices.ContainsFunc(p.events, func(e rocketmq.Event) bool { found = e; return e.Kind == kind }), "%v", p.events)
	})
	return found
}

func (p *scriptedPush) expectCommit(n *scriptedNode, offset int64) (all []int64) {
	p.t.Helper()
	p.expect(func(c *assert.CollectT) {
		n.script.change(func() { all = slices.Clone(n.commits) })
		assert.Equal(c, []int64{offset}, all[max(len(all)-1, 0):])
	})
	return all
}

func TestPushDrainsAReplicaWhenTheMasterIsAlreadyGone(t *testing.T) {
	s := newReplicaScript(t)
	replica := s.node()
	s.store("abcde", replica)
	s.setRoute(map[int64]*scriptedNode{1: replica})
	p := s.push()
	p.expectHandled("abcde")
	p.expectCommit(replica, 5)
	require.True(t, p.Status().Queues[0].FromReplica)
}

func TestPushTurnsToAReplicaBeforeTheRouteChanges(t *testing.T) {
	s := newReplicaScript(t)
	master, replica := s.node(), s.node()
	s.store("abc", master, replica)
	s.setRoute(map[int64]*scriptedNode{0: master, 1: replica})
	p := s.push()
	p.expectCommit(master, 3)
	master.kill()
	s.store("de", replica)
	p.expectHandled("abcde")
	s.setRoute(map[int64]*scriptedNode{1: replica})
	p.expectCommit(replica, 5)
}

func TestAReplicaThatCopiesNoOffsetsHasTheCommits(t *testing.T) {
	s := newReplicaScript(t)
	master, replica, dead := s.node(), s.node(), s.node()
	s.change(func() { replica.takesOneway = true })
	dead.kill()
	s.store("abc", master, replica)
	s.setRoute(map[int64]*scriptedNode{0: master, 1: dead, 2: replica})
	p := s.push()
	p.expectCommit(replica, 3)
	require.False(t, p.Status().Queues[0].FromReplica)
	require.NoError(t, p.Healthy())
}

func TestAnOffsetThatOnlyAReplicaLacksIsNotTakenForNone(t *testing.T) {
	for name, c := range map[string]struct {
		id, offset int64
		found      bool
	}{"master": {0, 0, false}, "replica": {1, 2, true}} {
		t.Run(name, func(t *testing.T) {
			s := newReplicaScript(t)
			node := s.node()
			s.store("abcde", node)
			s.change(func() { node.min = 2 })
			s.setRoute(map[int64]*scriptedNode{c.id: node})
			client, err := rocketmq.NewClient(s.nameServer.addr)
			require.NoError(t, err)
			defer client.Close(t.Context())
			pull, err := consumer.NewPull(client, "g")
			require.NoError(t, err)
			q := rocketmq.Queue{Topic: scriptTopic, Broker: "b"}
			check := func(offset int64, found bool, err error) {
				require.NoError(t, err)
				require.Equal(t, c.found, found)
				require.Equal(t, c.offset, offset)
			}
			check(pull.FetchOffset(t.Context(), q, consumer.StoreOnly))
			check(consumer.NewBrokerOffsetStore(client).Load(t.Context(), "g", q))
		})
	}
}

func TestPushNeverRewindsOnALaggingReplica(t *testing.T) {
	s := newReplicaScript(t)
	master, replica, returned := s.node(), s.node(), s.node()
	s.store("abc", master, replica, returned)
	s.store("de", master, returned)
	s.setRoute(map[int64]*scriptedNode{0: master, 1: replica})
	p := s.push()
	p.expectCommit(master, 5)
	master.kill()
	s.setRoute(map[int64]*scriptedNode{1: replica})
	require.Equal(t, int64(5), slices.Min(p.expectCommit(replica, 5)))

	s.setRoute(map[int64]*scriptedNode{0: returned, 1: replica})
	require.Equal(t, int64(5), slices.Min(p.expectCommit(returned, 5)), "the master is told the offset that it lost")
	s.store("f", returned)
	p.expectHandled("abcdef")
}

func TestPushLeavesAFrozenMasterWhenTheRouteChanges(t *testing.T) {
	s := newReplicaScript(t)
	old, elected := s.node(), s.node()
	s.store("abc", old, elected)
	s.setRoute(map[int64]*scriptedNode{0: old, 1: elected})
	p := s.push()
	p.expectCommit(old, 3)
	s.change(func() { old.frozen = true })
	time.Sleep(300 * time.Millisecond) // makes it likely that a pull is caught; the test holds either way
	s.store("de", elected)
	s.setRoute(map[int64]*scriptedNode{0: elected})
	p.expectHandled("abcde")
	p.expectCommit(elected, 5)
}

func TestPushReadsWhatTookThePlaceOfALostTail(t *testing.T) {
	for name, tail := range map[string]string{"shorter": "XY", "filled again before it noticed": "WXYZ"} {
		t.Run(name, func(t *testing.T) {
			s := newReplicaScript(t)
			old, elected := s.node(), s.node()
			s.store("abc", old, elected)
			s.store("def", old)
			s.setRoute(map[int64]*scriptedNode{0: old})
			p := s.push()
			p.expectCommit(old, 6)
			s.store(tail, elected)
			s.setRoute(map[int64]*scriptedNode{0: elected})
			p.expectHandled("abcdef" + tail)
			require.EqualValues(t, 3, p.expectEvent(consumer.EventOffsetMoved).Offset)
			p.expectCommit(elected, int64(3+len(tail)))
		})
	}
}

func TestPushReportsExpiredMessagesAndReachesNoLag(t *testing.T) {
	s := newReplicaScript(t)
	master := s.node()
	s.store("abcdefg", master)
	s.change(func() { master.commits, master.min = []int64{2}, 7 })
	s.setRoute(map[int64]*scriptedNode{0: master})
	p := s.push()
	expired := p.expectEvent(consumer.EventExpired)
	require.Equal(t, []int64{2, 5}, []int64{expired.Offset, expired.Count})
	p.expectCommit(master, 7)
	require.Zero(t, p.Status().Lag())
	require.EqualValues(t, 5, p.Status().Queues[0].Expired)
}

func TestPushPassesAnUndecodableRecordOnlyOnceItIsDeadLettered(t *testing.T) {
	s := newReplicaScript(t)
	master := s.node()
	s.store("abcde", master)
	s.change(func() { master.records[2].SysFlag, master.refuseBack = protocol.SysFlagCompressed, true })
	s.setRoute(map[int64]*scriptedNode{0: master})
	p := s.push()
	require.EqualValues(t, 2, p.expectEvent(consumer.EventUndecodable).Offset)
	p.expectCommit(master, 2)
	p.expect(func(c *assert.CollectT) { assert.Equal(c, consumer.StateUndecodable, p.Status().Queues[0].State) })
	p.expectHandled("ab")

	s.change(func() { master.refuseBack = false })
	p.expectHandled("abde")
	p.expectCommit(master, 5)
	s.change(func() { assert.Equal(t, []int64{1002}, master.deadLetters) })
}

// A master that acknowledges before it flushes can come back from a power cut with a shorter log.
func TestPushReadsALostTailOfAMasterThatRestarted(t *testing.T) {
	s := newReplicaScript(t)
	master := s.node()
	s.store("abcdef", master)
	s.setRoute(map[int64]*scriptedNode{0: master})
	p := s.push()
	p.expectCommit(master, 6)
	s.change(func() { master.busy, master.records = true, master.records[:3] })
	p.expectEvent(consumer.EventPullFailed)
	s.store("XYZ", master)
	s.change(func() { master.busy = false })
	p.expectHandled("abcdefXYZ")
}
