package featuretest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestOrderedPopRepeatsFromTheFirstUnacknowledged(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		r.sendAll("a", "b", "c")
		got := r.pops(these("a", "b", "c"), ordered("1"))
		require.Equal(t, protocol.OrderedReviveQueue, got[0].Receipt.ReviveQueue)
		r.ack(got[0])
		interrupt()
		r.sendAll("d")
		require.EqualValues(t, 1, r.groupOffset(0))
		r.pops(nil, ordered("2"))

		r.clock.Advance(2 * time.Hour)
		b := r.pops(these("b"), ordered("2"), atMost(1))[0]
		require.EqualValues(t, 1, b.Repeats)
		r.ack(got[1]) // outdated
		r.pops(nil, ordered("3"))
		r.ack(b)
		r.crash()

		rest := r.pops(these("c"), ordered("3"), atMost(1))
		require.EqualValues(t, 1, rest[0].Repeats)
		r.ack(rest...)
		d := r.pops(these("d"), ordered("4"))[0]
		require.Zero(t, d.Repeats)
		r.ack(d)
		require.EqualValues(t, 4, r.groupOffset(0))
		require.False(t, r.hasTopic(protocol.PopRetryV1.Topic(group, topic))())
	})
}

func TestAttemptIDRecoversALostReply(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sendAll("a", "b")
	r.pops(these("a", "b"), ordered("lost"))
	r.crash()
	r.pops(nil, ordered(""))
	got := r.pops(these("a", "b"), ordered("lost"))
	require.Zero(t, got[0].Repeats)

	outside := got[1].Receipt
	outside.Offset = 2
	r.expect(protocol.MessageIllegal, ackRequest(outside))
	r.ack(got[1])
	require.Zero(t, r.groupOffset(0), "the offset does not pass an unacknowledged message")
	r.ack(got[0])
	require.EqualValues(t, 2, r.groupOffset(0))
}

func TestWaitingOrderedPopWakes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		unblock func(*rig, delivery)
		next    string
	}{
		"ack":    {func(r *rig, d delivery) { r.ack(d) }, "b"},
		"expiry": {func(r *rig, _ delivery) { r.clock.Advance(2 * time.Hour) }, "a"},
		"change": {func(r *rig, d delivery) { r.change(d, time.Millisecond, false) }, "a"},
		"reset":  {func(r *rig, _ delivery) { r.resetTo(2) }, "c"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.sendAll("a", "b", "c")
			first := r.pops(these("a"), ordered("1"), atMost(1))[0]
			wait := r.begin(popRequest(ordered("2"), atMost(1), waiting))
			r.pops(nil, ordered("3"))
			c.unblock(r, first)
			require.Equal(t, these(c.next), bodies(r.popped(wait())))
		})
	}
}

func TestConcurrentOrderedPopsTakeOneQueueEach(t *testing.T) {
	t.Parallel()
	r := newRig(t, syncFlush)
	for queue := range int32(4) {
		r.send(message{queue: queue, batch: these("first", "second")})
	}
	var waits []func() *remoting.Command
	for range 20 {
		waits = append(waits, r.begin(popRequest(ordered(""), atMost(1))))
	}
	var got []string
	for _, wait := range waits {
		got = append(got, bodies(r.popped(wait()))...)
	}
	require.Equal(t, these("first", "first", "first", "first"), got)
}
