package featuretest

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestDueWorkOutlastsADiskFault(t *testing.T) {
	t.Parallel()
	for name, set := range map[string]func(r *rig, disk *memfs.Mem, broken bool){
		"full": func(r *rig, disk *memfs.Mem, broken bool) {
			free, code := int64(1<<40), protocol.Success
			if broken {
				free, code = 0, protocol.ServiceNotAvailable
			}
			disk.SetFree(free)
			r.await("the broker to notice", func() bool { return r.begin(message{body: "probe", queue: 3}.request())().Code == code })
		},
		"unreadable": func(_ *rig, disk *memfs.Mem, broken bool) {
			disk.SetFault(func(op memfs.Op, _ string) error {
				if broken && op == memfs.OpRead {
					return errors.New("input/output error")
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := memfs.NewMem()
			r := newRigOn(t, disk)
			r.send(message{body: "leased", queue: 1})
			r.pops(these("leased"))
			r.send(timed("timer", time.Hour))
			handle := r.logOffset(r.send(half("half")))

			set(r, disk, true)
			r.clock.Advance(2 * time.Hour)
			require.NotEqual(t, protocol.Success, r.begin(end(handle, commit))().Code)
			require.Zero(t, r.offset(protocol.ReqMaxOffset, &protocol.QueueRequest{Topic: topic}))

			set(r, disk, false)
			r.clock.Advance(time.Minute)
			r.expect(protocol.Success, end(handle, commit))
			r.holds(topic, 0, "timer")
			r.holds(topic, 2, "half")
			r.holds(protocol.PopRetryV1.Topic(group, topic), 0, "leased")
		})
	}
}

func TestPowerCutDuringDueWorkRepeatsAndLosesNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		disk := memfs.NewMem()
		r := newRigOn(t, disk, syncFlush)
		var names []string
		for i := range 30 {
			names = append(names, strconv.Itoa(i)+strings.Repeat(".", 200))
			r.send(timed(names[i], time.Hour))
			r.send(half(names[i]))
		}
		r.send(message{batch: names, queue: 1})
		r.pops(names)

		// The power fails before a sync, with only some sectors of the last write on disk.
		var mu sync.Mutex
		var survivor *memfs.Mem
		syncs := seed
		disk.SetFault(func(op memfs.Op, path string) error {
			mu.Lock()
			defer mu.Unlock()
			if op == memfs.OpSync && strings.HasSuffix(path, ".log") && survivor == nil {
				if syncs == 0 {
					survivor = disk.CrashPartly(rand.New(rand.NewPCG(seed, 0)))
				}
				syncs--
			}
			return nil
		})
		r.clock.Advance(100 * time.Hour)
		r.await("the power cut", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return survivor != nil
		})
		r.disk = survivor
		r.crash()

		r.holds(topic, 0, names...)
		r.holds(protocol.GivenUpHalfTopic, 0, names...)
		r.await("the retry topic", r.hasTopic(protocol.PopRetryV1.Topic(group, topic)))
		r.holds(protocol.PopRetryV1.Topic(group, topic), 0, names...)
	}
}

func TestLongUnacknowledgedMessagesAreBounded(t *testing.T) {
	testbed.Long(t)
	r := newRig(t)
	for range 11 {
		r.send(message{batch: strings.Split(strings.Repeat("x", 10_000), "")})
	}
	var last []delivery
	for leased := 0; leased < 100_000; leased += len(last) {
		last = r.pop()
		require.NotEmpty(t, last)
	}
	r.expect(protocol.PollingFull, popRequest())
	r.ack(last[0])
	require.Len(t, r.pop(), 1)
}
