package replica

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
)

func electionsAfter(timeout time.Duration) func(*node) {
	return func(n *node) { n.options.ElectionTimeout = timeout }
}

func TestNothingAcknowledgedIsLostUnderFaults(t *testing.T) {
	t.Parallel()
	survive(t, 12)
}

func TestLongNothingAcknowledgedIsLostUnderFaults(t *testing.T) {
	if os.Getenv("RMQ_TEST_LONG") == "" {
		t.Skip("set RMQ_TEST_LONG=1")
	}
	survive(t, 200)
}

func survive(t *testing.T, rounds int) {
	c, rng := startTrio(t, func(n *node) { n.options.SnapshotBytes, n.storage.SegmentSize = 64<<10, 256<<10 }), rand.New(rand.NewPCG(1, 2))
	stop := c.load(1)
	for round := range rounds {
		victim := c.leader()
		if rng.IntN(4) == 0 {
			victim, _ = c.others(victim)
		}
		switch round % 4 {
		case 0:
			victim.isolated.Store(true)
			c.send(20)
			victim.isolated.Store(false)
		case 1:
			victim.cutPower()
			c.send(20)
			victim.start()
		case 2:
			victim.loseDisk()
			c.send(rng.IntN(2) * 20)
			victim.start()
			c.await("the replica to join", func() bool { return victim.role.Load().Member })
		case 3:
			for _, n := range c.nodes {
				n.stop()
				n.disk = n.disk.CrashPartly(rng)
			}
			for _, n := range c.nodes {
				n.start()
			}
		}
		c.send(5)
	}
	stop()
	c.requireNothingLost()
}

func TestACutOffLeaderAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	c := startTrio(t, electionsAfter(300*time.Millisecond))
	old := c.leader()
	old.isolated.Store(true)
	end := old.store.End()
	_, err := old.send(t.Context(), "unconfirmed")
	require.True(t, errors.Is(err, store.ErrOutcomeUnknown) || errors.Is(err, store.ErrNotLeader), err)
	require.ErrorIs(t, c.trySend(old), store.ErrNotLeader)
	assert.Equal(t, end, old.store.End())

	c.send(3)
	assert.Positive(t, c.leader().group.Status().Lag[old.group.ID()])
	old.isolated.Store(false)
	c.requireNothingLost()
	for _, body := range old.bodies() {
		assert.NotEqual(t, "unconfirmed", body)
	}
}

func TestASendWaitsForTheDisksOfAMajority(t *testing.T) {
	t.Parallel()
	c := startTrio(t, electionsAfter(2*time.Second))
	leader := c.leader()
	first, second := c.others(leader)
	var held atomic.Int32
	release := make(chan struct{})
	for _, n := range []*node{first, second} {
		n.disk.SetFault(func(op memfs.Op, path string) error {
			if op == memfs.OpSync && strings.HasSuffix(path, journalSuffix) {
				held.Inc()
				<-release
			}
			return nil
		})
	}
	acknowledged := make(chan error, 1)
	go func() { acknowledged <- c.trySend(leader) }()
	c.await("both followers to sync", func() bool { return held.Load() == 2 })
	assert.Never(t, func() bool { return len(acknowledged) > 0 }, 200*time.Millisecond, 5*time.Millisecond)
	close(release)
	require.NoError(t, <-acknowledged)
}

// Disks that stall for longer than the election timeout are the worst of being busy.
func TestABusyGroupHoldsNoElections(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	c := startTrio(t, electionsAfter(timeout), func(n *node) { n.options.SnapshotBytes, n.storage.SegmentSize = 1<<20, 1<<20 })
	leader := c.leader()
	term := leader.role.Load().Term
	stop := c.load(2)
	c.send(200)
	stall := time.Now().Add(2*timeout + timeout/4)
	for _, n := range c.nodes {
		n.disk.SetFault(func(op memfs.Op, _ string) error {
			if op == memfs.OpSync {
				time.Sleep(time.Until(stall))
			}
			return nil
		})
	}
	c.send(200)
	stop()
	for _, n := range c.nodes {
		assert.Equal(t, term, n.group.Status().Term)
	}
	assert.Equal(t, term, leader.role.Load().Term)
}

func TestAClosedConnectionStartsAnElectionEarly(t *testing.T) {
	t.Parallel()
	const timeout = 10 * time.Second
	c := startTrio(t, electionsAfter(timeout))
	began := time.Now()
	c.leader().stop()
	c.send(1)
	assert.Less(t, time.Since(began), timeout*3/4)
}

func TestTheLogStaysShortAndALateReplicaCatchesUp(t *testing.T) {
	t.Parallel()
	for name, retention := range map[string]store.Retention{"from the log": {}, "past retention": {MaxBytes: 16 << 10}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startTrio(t, func(n *node) { n.storage.Retention = retention })
			late, up := c.others(c.leader())
			late.stop()
			c.send(600)
			c.await("the journal and memory to shrink", func() bool {
				c.send(1)
				files, err := up.disk.List(up.options.Dir)
				first, _ := up.group.memory.FirstIndex()
				last, _ := up.group.memory.LastIndex()
				return err == nil && len(files) <= 3 && last-first < 100
			})
			for _, n := range c.nodes {
				c.await("retention", func() bool { return n == late || n.store.Retain() == nil })
			}
			late.start()
			c.converge()
			assert.Equal(t, retention.MaxBytes > 0, late.store.Stats().LogStart > 0)

			late.cutPower()
			late.start()
			c.converge()
			late.store.SetRetention(store.Retention{})
			require.NoError(t, late.store.Retain())
			stored := late.bodies()
			require.NotEmpty(t, stored)
			for offset, body := range c.acknowledged {
				if offset >= late.store.Bounds(store.QueueID{Topic: "orders"}).Min {
					require.Equal(t, body, stored[offset])
				}
			}
		})
	}
}

// If the empty replica voted, it and the stale one would elect a leader that lacks acknowledged messages.
func TestAReplicaThatLostItsDiskDoesNotVote(t *testing.T) {
	t.Parallel()
	c := startTrio(t)
	stale, _ := c.others(c.leader())
	stale.stop()
	c.send(5)
	holder, emptied := c.others(stale)
	holder.stop()
	emptied.loseDisk()
	emptied.start()
	stale.start()
	assert.Never(t, func() bool { return stale.role.Load().Term != 0 || emptied.role.Load().Member }, 6*stale.options.ElectionTimeout, time.Millisecond)
	holder.start()
	c.requireNothingLost()
}

func TestTwoEmptyReplicasDoNotStartAfresh(t *testing.T) {
	t.Parallel()
	c := startTrio(t)
	for _, n := range c.nodes {
		n.stop()
	}
	for _, n := range c.nodes[:2] {
		n.loseDisk()
		n.start()
	}
	joined := func() bool { return c.nodes[0].role.Load().Member || c.nodes[1].role.Load().Member }
	assert.Never(t, joined, 300*time.Millisecond, time.Millisecond)
	c.nodes[2].start()
	assert.Never(t, joined, 300*time.Millisecond, time.Millisecond)
}

func TestALeaderWhoseDiskFailsLeaves(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{journalSuffix, ".log"} {
		c := startTrio(t)
		old := c.leader()
		old.disk.SetFault(func(op memfs.Op, path string) error {
			if op == memfs.OpWrite && strings.HasSuffix(path, suffix) {
				return errors.New("injected fault")
			}
			return nil
		})
		c.send(3)
		c.await("the replica to leave", func() bool { return !old.role.Load().Member })
		require.ErrorContains(t, old.group.Status().Failure, "injected fault")
		old.cutPower()
		old.start()
		c.requireNothingLost()
	}
}

func TestAReplicaRestoredFromABackupSaysWhatToDo(t *testing.T) {
	t.Parallel()
	c := startTrio(t, electionsAfter(2*time.Second))
	leader := c.leader()
	restored, other := c.others(leader)
	backup := restored.disk.Kill()
	other.isolated.Store(true) // so that the leader has this replica's word for the next messages
	c.send(3)
	other.isolated.Store(false)
	restored.stop()
	restored.disk = backup
	restored.start()
	c.await("the replica to leave", func() bool { return restored.group.Status().Failure != nil })
	require.ErrorContains(t, restored.group.Status().Failure, "delete "+restored.options.Dir)

	restored.cutPower()
	names, err := restored.disk.List(restored.options.Dir)
	require.NoError(t, err)
	for _, name := range names {
		require.NoError(t, restored.disk.Remove(restored.options.Dir+string(os.PathSeparator)+name))
	}
	restored.start()
	c.requireNothingLost()
}

func TestIdleStrangersTakeFewDescriptors(t *testing.T) {
	t.Parallel()
	c := newTrio(t)
	c.nodes[0].start()
	greeted := 0
	for range 40 {
		stranger, err := net.Dial("tcp", c.nodes[0].options.Peers[0].Addr)
		require.NoError(t, err)
		defer stranger.Close()
		if _, err := stranger.Read(make([]byte, 1)); err == nil {
			greeted++
		}
	}
	require.Positive(t, greeted)
	require.Less(t, greeted, 40, "a limit of 128 descriptors has no room for so many")
}
