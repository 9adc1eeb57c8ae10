package pop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

var (
	orders  = offsets.Key{Group: "g", Topic: "orders"}
	retries = offsets.Key{Group: "g", Topic: "%RETRY%g_orders"}
)

// state drives a service as the store does, by encoded changes alone. After each one it goes on with a copy that was
// restored from a snapshot, so every test also checks that snapshots lose nothing.
type state struct {
	*Service
	t *testing.T
}

func newState(t *testing.T) *state {
	t.Parallel()
	return &state{New(&machine.Env{Clock: clock.Real()}, nil, offsets.NewTable()), t}
}

func (s *state) apply(change store.Change) {
	s.t.Helper()
	require.NoError(s.t, s.Apply(store.Applied{Data: change.Data}))
	restored := New(s.env, nil, s.offsets)
	require.NoError(s.t, restored.Restore(s.Snapshot().Bytes()))
	require.Equal(s.t, s.Len(), restored.Len())
	s.Service = restored
}

// popOf is a pop at a time, invisible for 100 ms, of the offsets from first up to next. A handle is 1000 + the offset.
func popOf(key offsets.Key, popTime, first, next int64) grant {
	g := grant{key: key, next: next, popTime: popTime, due: popTime + 100}
	for offset := first; offset < next; offset++ {
		g.messages = append(g.messages, granted{offset: offset, handle: 1000 + offset})
	}
	return g
}

func inOrder(g grant, attempt string) grant {
	g.ordered, g.attempt = true, attempt
	return g
}

func (s *state) grant(g grant) {
	s.apply(grantChange(s.deletions, subscription{g.key.Group, orders.Topic}, []grant{g}))
}

func (s *state) ack(offset, popTime int64) {
	s.apply(releaseChange(deliveryID{orders, offset, popTime}))
}

func (s *state) requireState(offset int64, pinned ...int64) {
	s.t.Helper()
	got, _ := s.offsets.Get(orders)
	require.Equal(s.t, offset, got, "the group's offset")
	require.ElementsMatch(s.t, pinned, s.Pinned(machine.Never))
	require.Equal(s.t, len(pinned), s.Len())
}

func TestAPopMovesTheOffsetAndKeepsEachMessageUntilItsAck(t *testing.T) {
	s := newState(t)
	s.grant(popOf(orders, 10, 0, 3))
	s.requireState(3, 1000, 1001, 1002)
	require.Equal(t, 3, s.Lent(orders))
	require.Equal(t, []int64{1000}, s.Pinned(1001))

	s.ack(1, 10)
	s.ack(1, 10) // repeated
	s.ack(2, 9)  // another delivery's receipt
	s.requireState(3, 1000, 1002)
	s.apply(releaseChange(deliveryID{orders, 0, 10}, deliveryID{retries, 0, 10}, deliveryID{orders, 2, 10}))
	s.requireState(3)
	require.Empty(t, s.queues)
}

func TestAPopThatMatchedNothingOnlyMovesTheOffset(t *testing.T) {
	s := newState(t)
	s.grant(popOf(orders, 10, 7, 7))
	s.requireState(7)
	require.Empty(t, s.queues)
}

func TestARenewalReplacesTheReceipt(t *testing.T) {
	s := newState(t)
	s.grant(popOf(orders, 10, 0, 2))
	s.apply(renewChange(renewal{deliveryID{orders, 0, 10}, 20, 500, true}))
	s.apply(renewChange(renewal{deliveryID{orders, 0, 10}, 30, 900, false})) // with the old receipt
	renewed := s.find(deliveryID{orders, 0, 20})
	require.Equal(t, int64(500), renewed.due)
	require.True(t, renewed.suspended)
	first, _ := s.byWake.Min()
	require.Equal(t, int64(1), first.offset, "the other lease now ends first")

	s.ack(0, 10)
	s.requireState(2, 1000, 1001)
	s.ack(0, 20)
	s.requireState(2, 1001)
}

func TestPoppingAnOffsetAgainReplacesItsLease(t *testing.T) {
	s := newState(t)
	s.grant(popOf(orders, 10, 0, 2))
	s.grant(popOf(orders, 20, 0, 1)) // after a reset
	s.ack(0, 10)
	s.requireState(1, 1000, 1001)
	s.ack(0, 20)
	s.requireState(1, 1001)
}

func TestAnOrderedOffsetStaysAtTheFirstUnacknowledgedMessage(t *testing.T) {
	s := newState(t)
	g := inOrder(popOf(orders, 10, 0, 3), "")
	g.next = 5 // a filter passed over two more
	s.grant(g)
	require.Zero(t, s.Lent(orders))
	s.ack(1, 10)
	s.requireState(0, 1000, 1002)
	s.ack(0, 10)
	s.requireState(2, 1002)
	s.ack(2, 10)
	s.requireState(5)
	require.Empty(t, s.queues)
}

func TestAnOrderedPopBlocksOtherAttemptsUntilItEnds(t *testing.T) {
	s := newState(t)
	s.grant(inOrder(popOf(orders, 10, 0, 2), "a"))
	s.ack(0, 10)
	q := s.queues[orders]
	require.True(t, q.blocks("b", 109))
	require.True(t, q.blocks("", 109))
	require.False(t, q.blocks("a", 109), "its reply may have been lost")
	require.False(t, q.blocks("b", 110))

	s.apply(unblockChange(orders))
	require.False(t, s.queues[orders].blocks("b", 0))
	s.ack(1, 10)
	s.requireState(1)
}

func TestAShorterOrderedPopKeepsTheCountsOfTheRest(t *testing.T) {
	s := newState(t)
	longer := inOrder(popOf(orders, 10, 0, 2), "a")
	longer.messages[1].repeats = 4
	s.grant(longer)
	s.grant(inOrder(popOf(orders, 200, 0, 1), "b"))
	s.ack(1, 10)
	s.ack(0, 200)
	require.Equal(t, int32(4), s.queues[orders].inBatch(1).repeats)
	require.False(t, s.queues[orders].blocks("c", 201))
	require.Equal(t, []int64{1001}, s.Pinned(machine.Never))
	require.Zero(t, s.Len(), "it is not invisible")
	offset, _ := s.offsets.Get(orders)
	require.Equal(t, int64(1), offset)
}

func TestDeletingATopicOrAGroupForgetsOnlyItsOwn(t *testing.T) {
	s := newState(t)
	other := offsets.Key{Group: "other", Topic: "orders"}
	for _, key := range []offsets.Key{orders, retries, other} {
		s.grant(popOf(key, 10, 0, 1))
		s.apply(SetMode(key.Group, "orders", Mode{Pop: true, Share: 2}))
	}
	s.apply(DropTopic("unrelated"))
	s.apply(DropGroup("other"))
	require.Equal(t, []int{1, 1, 0}, []int{s.Lent(orders), s.Lent(retries), s.Lent(other)})
	require.Equal(t, map[subscription]Mode{{"g", "orders"}: {Pop: true, Share: 2}}, s.modes)

	s.apply(DropTopic("orders"))
	require.Zero(t, s.Len(), "the retries go with the topic")
	require.Empty(t, s.modes)
}

func TestAPopPlannedBeforeADeletionHasNoEffect(t *testing.T) {
	s := newState(t)
	planned := grantChange(s.deletions, subscription{"g", "orders"}, []grant{popOf(orders, 10, 0, 1)})
	s.apply(DropTopic("orders"))
	s.apply(planned)
	s.requireState(0)
}
