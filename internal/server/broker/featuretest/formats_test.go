package featuretest

import (
	"encoding/hex"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/idempotent"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func newMachines() map[string]store.Machine {
	env := &machine.Env{Clock: clock.Real()}
	return map[string]store.Machine{
		"timers": timer.New(env), "transactions": transaction.New(env, nil),
		"tokens": idempotent.New(env), "pops": pop.New(env, nil, offsets.NewTable()),
	}
}

// pinned is a line of the fixture: a change and its log offset, or the snapshot that the changes above it lead to.
type pinned struct {
	machine  string
	snapshot bool
	offset   int64
	data     []byte
}

func readFixture(t testing.TB) (lines []pinned) {
	text, err := os.ReadFile("testdata/formats-v1.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			p := pinned{machine: fields[0], snapshot: fields[1] == "snapshot"}
			if !p.snapshot {
				p.offset, err = strconv.ParseInt(fields[1], 10, 64)
				require.NoError(t, err)
			}
			p.data, err = hex.DecodeString(fields[2])
			require.NoError(t, err)
			lines = append(lines, p)
		}
	}
	return lines
}

func TestStoredFormatsDoNotChange(t *testing.T) {
	t.Parallel()
	replayed, restored := newMachines(), newMachines()
	for _, line := range readFixture(t) {
		load := func(m store.Machine, data []byte) error {
			if line.snapshot {
				return m.Restore(data)
			}
			return m.Apply(store.Applied{Data: data, Offset: line.offset, QueueOffset: 7})
		}
		require.ErrorIs(t, load(newMachines()[line.machine], append([]byte{2}, line.data[1:]...)), store.ErrNewerFormat)
		require.ErrorIs(t, load(newMachines()[line.machine], line.data[:len(line.data)-1]), store.ErrMalformed)

		if !line.snapshot {
			require.NoError(t, load(replayed[line.machine], line.data))
			continue
		}
		require.Equal(t, line.data, replayed[line.machine].Snapshot().Bytes(), line.machine)
		require.NoError(t, load(restored[line.machine], line.data))
		require.Equal(t, line.data, restored[line.machine].Snapshot().Bytes(), line.machine)
		delete(restored, line.machine)
	}
	require.Empty(t, restored, "machines without a pinned snapshot")
}

func TestASnapshotIgnoresWhatFollowsIt(t *testing.T) {
	t.Parallel()
	machines := newMachines()
	var checks []func()
	for _, line := range readFixture(t) {
		if m := machines[line.machine]; !line.snapshot {
			atOnce, later := m.Snapshot().Bytes(), m.Snapshot()
			checks = append(checks, func() { require.Equal(t, atOnce, later.Bytes(), line.machine) })
			require.NoError(t, m.Apply(store.Applied{Data: line.data, Offset: line.offset, QueueOffset: 7}))
		}
	}
	for _, check := range checks {
		check()
	}
}

// The keys are hashes, so a change to what they cover would orphan stored timers and tokens without any error.
func TestStoredKeysDoNotChange(t *testing.T) {
	t.Parallel()
	machines := newMachines()
	var entry store.Entry
	record := protocol.Record{Topic: []byte(topic), Properties: []byte("UNIQ_KEY\x01id\x02TIMER_DELIVER_MS\x019000000000000")}
	_, err := machines["timers"].(*timer.Schedule).Hold(&record, &entry, timer.Rules{TimerEnable: true, MaxDelay: 1<<63 - 1})
	require.NoError(t, err)
	require.Equal(t, "01020c6f726465727380c0ec9cef8b044bf2418e31f6517b", hex.EncodeToString(entry.Changes[0].Data))

	send := idempotent.Send{Topic: []byte(topic), Token: []byte("token"), Item: 1}
	require.NoError(t, machines["tokens"].(*idempotent.Tokens).Once(&entry, send, idempotent.Window{}))
	require.Equal(t, "01945ca3ea9eeccfd19e2c7454ae331139", hex.EncodeToString(entry.Changes[1].Data[:17]))
}

func FuzzMachines(f *testing.F) {
	lines := readFixture(f)
	for _, line := range lines {
		f.Add(line.data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		machines := newMachines()
		for _, line := range lines {
			if line.snapshot {
				require.NoError(t, machines[line.machine].Restore(line.data))
			}
		}
		for name, m := range machines {
			_ = newMachines()[name].Restore(data)
			if m.Apply(store.Applied{Data: data, Offset: 1 << 40}) == nil {
				twin := newMachines()[name]
				require.NoError(t, twin.Restore(m.Snapshot().Bytes()))
				require.Equal(t, m.Snapshot().Bytes(), twin.Snapshot().Bytes(), name)
			}
		}
	})
}

func TestLongAMillionTimersKeepNoBodies(t *testing.T) {
	testbed.Long(t)
	const count, window = 1_000_000, 1000
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	r := newRig(t)
	before := heap()
	request := timed(strings.Repeat("x", 256), time.Hour).request()
	for i := 1; i < count; i++ {
		if i%window == 0 {
			r.expect(protocol.Success, request)
		} else {
			require.NoError(t, r.conn.Oneway(t.Context(), request))
		}
	}
	r.expect(protocol.Success, request)
	perTimer := (heap() - before) / count
	t.Logf("%d bytes of memory per timer", perTimer)
	require.Less(t, perTimer, uint64(40))

	r.crash()
	r.clock.Advance(2 * time.Hour)
	r.await("every timer", func() bool { return r.offset(protocol.ReqMaxOffset, &protocol.QueueRequest{Topic: topic}) == count })
}
