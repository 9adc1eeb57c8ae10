package featuretest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func lockRequest(code int32, client string) *remoting.Command {
	return protocol.NewRequest(code, nil, protocol.EncodeBody(protocol.LockQueues{Group: group, ClientID: client, Queues: []protocol.Queue{{Topic: topic}}}))
}

// locks reports whether a client gets the lock of queue 0.
func (r *rig) locks(client string) bool {
	r.t.Helper()
	var granted protocol.LockedQueues
	require.NoError(r.t, protocol.DecodeBody(r.expect(protocol.Success, lockRequest(protocol.ReqLockQueues, client)).Body, &granted))
	return len(granted.Queues) == 1
}

func TestALockKeepsItsHolder(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		require.True(t, r.locks("a"))
		interrupt()
		require.False(t, r.locks("b"))
		require.True(t, r.locks("a"))
		r.expect(protocol.Success, lockRequest(protocol.ReqUnlockQueues, "a"))
		interrupt()
		require.True(t, r.locks("b"))
	})
}

func TestTheLockOfADeadHolderLapsesAfterARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *broker.Config) { c.LockLifetime = 50 * time.Millisecond })
	require.True(t, r.locks("a"))
	r.crash()
	r.await("the lock", func() bool { return r.locks("b") })
}

func TestAResetWaitsUntilAConsumerHasHeardOfIt(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		commit := func(offset int64) {
			r.ok(protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: group, Topic: topic, Offset: offset}, nil)
		}
		pull := protocol.NewRequest(protocol.ReqPull, &protocol.PullRequest{
			Group: group, Topic: topic, Offset: 3, MaxMessages: 1, SysFlag: protocol.PullFlagExpression, Expression: "*",
		}, nil)
		r.sendAll("a", "b", "c")
		commit(2)
		r.resetTo(1)
		interrupt()
		commit(3)
		require.EqualValues(t, 1, r.groupOffset(0), "a commit from before the consumer knew")
		r.expect(protocol.PullOffsetMoved, pull)
		commit(2)
		interrupt()
		r.expect(protocol.PullNotFound, pull)
		require.EqualValues(t, 2, r.groupOffset(0))
	})
}

func TestAResetGivesAnOrderedQueueToNobodyElseWhileItIsHeld(t *testing.T) {
	t.Parallel()
	for name, letGo := range map[string]func(*rig, []delivery){
		"ack":       func(r *rig, held []delivery) { r.ack(held...) },
		"expiry":    func(r *rig, _ []delivery) { r.clock.Advance(2 * time.Hour) },
		"hand back": func(r *rig, held []delivery) { r.change(held[0], 0, false) },
	} {
		for _, crash := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t)
				r.sendAll("a", "b", "c")
				r.ack(r.pops(these("a"), ordered("1"), atMost(1))...)
				held := r.pops(these("b", "c"), ordered("2"))
				r.resetTo(0)
				if r.conn = r.dial(); crash {
					r.crash()
				}
				r.pops(nil, ordered("3"))
				r.expect(protocol.NoMessage, changeRequest(held[0].Receipt, 2*time.Hour, false))
				r.ack(held[1])
				r.pops(nil, ordered("3"))
				require.Zero(t, r.groupOffset(0))

				letGo(r, held)
				again := r.pops(these("a", "b", "c"), ordered("3"))
				require.Zero(t, again[1].Repeats)
				r.ack(again...)
				r.crash()
				require.EqualValues(t, 3, r.groupOffset(0))
			})
		}
	}
}

func TestAfterAResetTheHolderNeedNotWaitUnlessItMightTakeNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sendAll("a", "b")
	r.pops(these("a"), ordered("1"), atMost(1))
	r.resetTo(1)
	r.pops(nil, ordered("2"), filtered("TAG", "none"))
	r.send(message{body: "c"})
	holder := r.conn
	r.conn = r.dial()
	r.pops(nil, ordered("3"))
	r.conn = holder
	r.pops(these("b", "c"), ordered("4"))
}
