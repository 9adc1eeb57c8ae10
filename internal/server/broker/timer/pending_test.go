package timer

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

func TestTheScheduleAgreesWithAPlainList(t *testing.T) {
	t.Parallel()
	type plain struct {
		place
		key   uint64
		topic string
	}
	contents := func(s *Schedule) (all []plain) {
		for t := range s.pending.all {
			all = append(all, plain{t.place, t.recallKey, s.topics.names[t.topic]})
		}
		return all
	}
	env := &machine.Env{Clock: clock.Real()}
	rng, s := rand.New(rand.NewPCG(1, 2)), New(env)
	var want, frozenAs []plain
	snapshot := s.Snapshot()
	for step := range int64(6000) {
		var change store.Change
		topic := fmt.Sprint("t", rng.IntN(5))
		switch n := rng.IntN(1000); {
		case n == 0:
			change, want = DropTopic(topic), slices.DeleteFunc(want, func(p plain) bool { return p.topic == topic })
		case n < 300+400*int(step/2000%2) && len(want) > 0:
			i := rng.IntN(len(want)) * rng.IntN(2) // half of them fire
			require.True(t, s.pending.has(want[i].place))
			change, want = removeChange(want[i].place), slices.Delete(want, i, i+1)
		default:
			p := plain{place{rng.Int64N(20) << (2 * rng.IntN(20)), step}, rng.Uint64N(3) << 50, topic}
			i, _ := slices.BinarySearchFunc(want, p, func(a, b plain) int { return a.compare(b.place) })
			require.False(t, s.pending.has(p.place))
			change, want = addChange(topic, p.due, p.key), slices.Insert(want, i, p)
		}
		require.NoError(t, s.Apply(store.Applied{Data: change.Data, Offset: step}))
		if step%200 != 0 {
			continue
		}
		require.True(t, slices.Equal(want, contents(s)))
		require.Equal(t, len(want), s.Len())
		var recallable []place
		waiting := 0
		for _, p := range want {
			if p.due == 0 && p.key == 1<<50 {
				recallable = append(recallable, p.place)
			}
			if p.topic == topic {
				waiting++
			}
		}
		require.Equal(t, recallable, s.pending.withKey(0, 1<<50))
		require.Equal(t, waiting, s.Waiting(topic))

		restored := New(env)
		require.NoError(t, restored.Restore(snapshot.Bytes()))
		require.True(t, slices.Equal(frozenAs, contents(restored)), "a snapshot is of the moment when it was asked for")
		if snapshot, frozenAs = s.Snapshot(), slices.Clone(want); step%1000 == 0 {
			require.NoError(t, s.Restore(snapshot.Bytes()))
		}
	}
}

func TestATimerTakesFewBytes(t *testing.T) {
	const count = 20_000
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	s, before := New(&machine.Env{Clock: clock.Real()}), heap()
	for i := range int64(count) {
		require.NoError(t, s.Apply(store.Applied{Data: addChange("orders", i*7919%80_000*1000, uint64(i)<<32|1).Data, Offset: i * 1000}))
	}
	require.Less(t, (heap()-before)/count, int64(24))
	require.Equal(t, count, s.Len())
}

func BenchmarkAddAndRemove(b *testing.B) {
	s := newTimerSet()
	at := func(i int64) place { return place{i * 7919 % 80_000_000, i * 1000} }
	for i := range int64(1_000_000) {
		s.add(timer{at(i), 1, 0})
	}
	for i := int64(0); b.Loop(); i++ {
		s.add(timer{at(i + 1_000_000), 1, 0})
		s.remove(at(i))
	}
}
