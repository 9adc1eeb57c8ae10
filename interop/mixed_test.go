package interop

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

const mixedQueues = 4

// A group starts with a foreign member, gains one of ours and then loses the foreign one, all under load.
func TestMixedGroups(t *testing.T) {
	t.Parallel()
	for name, kinds := range map[string]mixture{
		"concurrent": {join: func(o ours, group, topic string) *member { return o.join(group, topic, nil) }},
		"ordered": {
			theirs: peer.ConsumerConfig{Ordered: true},
			join:   func(o ours, group, topic string) *member { return o.join(group, topic, nil, consumer.WithOrdered()) },
		},
		"by key": {
			theirs: peer.ConsumerConfig{Ordered: true},
			join: func(o ours, group, topic string) *member {
				return o.join(group, topic, nil, consumer.WithOrderedByKey())
			},
		},
		"polling": {theirs: peer.ConsumerConfig{Kind: peer.Poll}, join: ours.joinPolling},
	} {
		t.Run(name, func(t *testing.T) {
			eachPairing(t, func(t *testing.T, f foreign) { rollOver(t, f, kinds) })
		})
	}
}

// mixture is a kind of foreign member, and how one of ours joins it.
type mixture struct {
	theirs peer.ConsumerConfig
	join   func(o ours, group, topic string) *member
}

func rollOver(t *testing.T, f foreign, kinds mixture) {
	topic, group := f.bed.Topic(t, mixedQueues), f.bed.Group(t)
	load := startLoad(oursOn(t, f.bed), topic)
	kinds.theirs.Topic, kinds.theirs.Group = topic, group
	theirs := f.consumer(kinds.theirs)
	f.await(theirs, 50)

	our := kinds.join(oursOn(t, f.bed), group, topic)
	byThem := func() []place { return mapped(theirs.Deliveries(), placeOfPeer) }
	byUs := func() []place { return mapped(our.got(), placeOf) }
	// A foreign ordered member may keep a lock for 20 s after it has lost the queue, or let it lapse after 60 s.
	f.bed.Patience = 2 * time.Minute
	f.bed.Eventually(t, "each member to read half of the queues", func() bool {
		return len(theirs.Queues()) == mixedQueues/2 && len(queuesOf(byUs())) >= mixedQueues/2
	})

	// Once the split has settled, each message goes to exactly one member, and each queue too.
	split := load.next(t, 100)
	awaitAll(f, split, byThem, byUs)
	theirPart, ourPart := among(byThem(), split), among(byUs(), split)
	assert.ElementsMatch(t, split, slices.Concat(theirPart, ourPart))
	assert.Len(t, queuesOf(theirPart), mixedQueues/2)
	assert.Len(t, queuesOf(ourPart), mixedQueues/2)

	require.NoError(t, theirs.Close(f.bed.Context(t)))
	awaitAll(f, load.next(t, 100), byUs)
	awaitAll(f, load.stop(t), byThem, byUs)
	if kinds.theirs.Ordered {
		assertInOrder(t, byUs())
	}
}

// A pop group starts with a Java member and gains one of ours. Both get work, and nothing is lost.
func TestMixedPopGroup(t *testing.T) {
	t.Parallel()
	for name, bed := range map[string]func(*testing.T, apache.Version) *testbed.Bed{"apache": onApache, "bundled": onBundled} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := foreignOn(t, bed(t, apache.V5), apache.V5)
			config := f.popConfig(f.bed.Topic(t, mixedQueues))
			load := startLoad(oursOn(t, f.bed), config.Topic)
			theirs := f.consumer(config)
			f.await(theirs, 50)
			// Apache serves the parked pop that expires first, which is ours. Java's turn is sure only while ours is busy.
			var busy sync.RWMutex
			our := oursOn(t, f.bed).joinPopping(config.Group, config.Topic, func(context.Context, *rocketmq.Delivery) error {
				busy.RLock()
				defer busy.RUnlock()
				return nil
			})
			byThem := func() []place { return mapped(theirs.Deliveries(), placeOfPeer) }
			byUs := func() []place { return mapped(our.got(), placeOf) }
			f.bed.Eventually(t, "our member to get work", func() bool { return len(byUs()) >= 10 })
			busy.Lock()
			before := len(byThem())
			shared := f.bed.Await(func() bool { return len(byThem()) >= before+10 })
			busy.Unlock()
			require.True(t, shared, "the Java member got no work while ours was busy")

			sent := load.stop(t)
			awaitAll(f, sent, byThem, byUs)
			assert.ElementsMatch(t, sent, slices.Concat(byThem(), byUs()))
		})
	}
}

// place is where a message is stored. Nothing here is retried, so it identifies the message.
type place struct {
	queue  int
	offset int64
}

func placeOf(d *rocketmq.Delivery) place { return place{d.Queue.ID, d.Offset} }
func placeOfPeer(d peer.Delivery) place  { return place{d.Queue.ID, d.Offset} }

func queuesOf(places []place) []int {
	return slices.Compact(slices.Sorted(slices.Values(mapped(places, func(p place) int { return p.queue }))))
}

func among(places, set []place) []place {
	return slices.DeleteFunc(places, func(p place) bool { return !slices.Contains(set, p) })
}

// awaitAll waits until the readers between them have had every wanted message.
func awaitAll(f foreign, want []place, readers ...func() []place) {
	f.t.Helper()
	missing := map[place]bool{}
	for _, p := range want {
		missing[p] = true
	}
	if !f.bed.Await(func() bool {
		for _, read := range readers {
			for _, p := range read() {
				delete(missing, p)
			}
		}
		return len(missing) == 0
	}) {
		f.t.Fatalf("%d of %d messages never came: %v", len(missing), len(want), slices.Collect(maps.Keys(missing)))
	}
}

// assertInOrder allows gaps, where the other member had the queue, and no step back.
func assertInOrder(t *testing.T, places []place) {
	next := map[int]int64{}
	for _, p := range places {
		assert.GreaterOrEqual(t, p.offset, next[p.queue], "queue %d went back", p.queue)
		next[p.queue] = p.offset + 1
	}
}

// load sends about 100 messages a second, over all queues, until it is stopped.
type load struct {
	ours
	cancel context.CancelFunc
	sender errgroup.Group

	mu   sync.Mutex
	sent []place
}

func startLoad(o ours, topic string) *load {
	ctx, cancel := context.WithCancel(o.t.Context())
	l, p := &load{ours: o, cancel: cancel}, o.producer()
	l.sender.Go(func() error {
		for n := 0; ctx.Err() == nil; n++ {
			result, err := p.Send(context.WithoutCancel(ctx), &rocketmq.Message{Topic: topic, Body: fmt.Append(nil, n)})
			if err != nil {
				return err
			}
			l.mu.Lock()
			l.sent = append(l.sent, place{result.Queue.ID, result.Offset})
			l.mu.Unlock()
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	o.t.Cleanup(func() { assert.NoError(o.t, l.sender.Wait()) })
	return l
}

func (l *load) acknowledged() []place {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.sent)
}

// next waits for n more messages to be sent, and returns them.
func (l *load) next(t *testing.T, n int) []place {
	from := len(l.acknowledged()) + 1 // one may be on its way already
	l.bed.Eventually(t, "more sends", func() bool { return len(l.acknowledged()) >= from+n })
	return l.acknowledged()[from : from+n]
}

// stop ends the load and returns all that was sent.
func (l *load) stop(t *testing.T) []place {
	l.cancel()
	require.NoError(t, l.sender.Wait())
	return l.acknowledged()
}
