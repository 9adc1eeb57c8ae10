package interop

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

// The topic's queues begin on one master, and move to the other under load.
func aStaticTopicIsRemappedUnderASharedGroup(t *testing.T, f foreign, brokerB string) {
	bed := f.bed
	bed.Patience = 90 * time.Second // Java learns of a new route within 30 s.
	o, topic, group := oursOn(t, bed), testbed.Name(t), bed.Group(t)
	mqadmin(t, apache.V5, bed, "updateStaticTopic", "-b", "broker-a", "-t", topic, "-qn", "4")
	bed.Eventually(t, "the static topic's route", func() bool { return bed.HasRoute(t, topic) })
	load := startLoad(o, topic)
	theirs := f.consumer(peer.ConsumerConfig{Topic: topic, Group: group})
	f.await(theirs, 20)
	our := oursOn(t, bed).join(group, topic, nil)
	byThem := func() []place { return mapped(theirs.Deliveries(), placeOfPeer) }
	byUs := func() []place { return mapped(our.got(), placeOf) }
	bed.Eventually(t, "each member to read half of the queues", func() bool { return len(theirs.Queues()) == 2 && len(queuesOf(byUs())) >= 2 })

	before := load.next(t, 40)
	mqadmin(t, apache.V5, bed, "remappingStaticTopic", "-b", "broker-b", "-t", topic)
	after := load.next(t, 100)
	awaitAll(f, slices.Concat(before, after), byThem, byUs)
	assert.ElementsMatch(t, after, slices.Concat(among(byThem(), after), among(byUs(), after)))
	assert.Len(t, queuesOf(among(byUs(), after)), 2)
	for _, d := range our.got() {
		if slices.Contains(after, placeOf(d)) {
			assert.Equal(t, brokerB, d.StoreHost.String())
		}
	}

	// What each has committed is where the other goes on.
	sent := len(load.stop(t)) // A send during the remapping has no offset yet, so these are counted by their bodies.
	distinct := func(bodies []string) int { return len(slices.Compact(slices.Sorted(slices.Values(bodies)))) }
	bed.Eventually(t, "every message", func() bool {
		return distinct(append(mapped(our.got(), bodyOf), mapped(theirs.Deliveries(), func(d peer.Delivery) string { return string(d.Body) })...)) == sent
	})
	require.NoError(t, theirs.Close(bed.Context(t)))
	our.stop()
	next := oursOn(t, bed).join(group, topic, nil)
	last := o.send(o.producer(), rocketmq.Message{Topic: topic, Body: []byte("last")})
	awaitAll(f, []place{{last.Queue.ID, last.Offset}}, func() []place { return mapped(next.got(), placeOf) })
	bed.Eventually(t, "the group to catch up", func() bool { return len(next.Status().Queues) >= 4 && next.Status().Lag() == 0 })
	assert.Len(t, next.got(), 1)

	// A new group reads both masters' parts in order, and its retries come from the one that stored them.
	ordered := oursOn(t, bed).join(bed.Group(t), topic, nil, consumer.WithOrdered())
	assert.Equal(t, sent+1, distinct(mapped(o.await(ordered, sent+1), bodyOf)))
	assertInOrder(t, mapped(ordered.got(), placeOf))
	failing := oursOn(t, bed).join(bed.Group(t), topic, func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 && (bodyOf(d) == "0" || bodyOf(d) == "last") {
			return errors.New("once")
		}
		return nil
	})
	retried := func() []string {
		return mapped(slices.DeleteFunc(slices.Clone(failing.got()), func(d *rocketmq.Delivery) bool { return d.Queue.Topic == topic }), bodyOf)
	}
	bed.Await(func() bool { return len(retried()) >= 2 })
	assert.ElementsMatch(t, []string{"0", "last"}, retried())

	pop, err := consumer.NewPop(o.Client, bed.Group(t))
	require.NoError(t, err)
	_, err = pop.Receive(bed.Context(t), topic, rocketmq.All(), 1)
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.NoError(t, admin.New(o.Client).DeleteTopic(bed.Context(t), topic))
	require.False(t, bed.HasRoute(t, topic))
}
