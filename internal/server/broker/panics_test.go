package broker

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func watchPanics(panics chan error, aborted chan struct{}) func(*rig) {
	return func(r *rig) {
		r.env.Server.OnPanic, r.env.OnAbort = func(err error) { panics <- err }, func() { close(aborted) }
	}
}

func TestAPanicInAPopFailsThatPopAlone(t *testing.T) {
	t.Parallel()
	panics := make(chan error, 8)
	r := newRig(t, "", watchPanics(panics, nil))
	r.send("orders", 0, "a")
	r.disk.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpRead {
			panic("planted")
		}
		return nil
	})
	r.refused(protocol.SystemError, "internal error", popAll("g", "orders"))
	require.ErrorContains(t, receive(t, panics), "planted")
	r.disk.SetFault(func(memfs.Op, string) error { return nil })
	require.Equal(t, "a", bodiesOf(t, r.expect(protocol.Success, popAll("g", "orders"))))
}

func TestBackgroundWorkIsTriedAgainAfterAPanic(t *testing.T) {
	t.Parallel()
	var testClock clock.Adjustable
	panics := make(chan error, 8)
	r := newRig(t, "", watchPanics(panics, nil), func(r *rig) { r.env.Clock = &testClock })
	r.send("orders", 0, "a", protocol.PropTimerDelaySec, "3600")
	var once sync.Once
	r.disk.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpRead {
			once.Do(func() { panic("planted") })
		}
		return nil
	})
	testClock.Advance(2 * time.Hour)
	require.ErrorContains(t, receive(t, panics), "planted")
	require.Len(t, r.records("orders", 0), 1)
}

func TestAPanicInTheStoreStopsTheBrokerAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]memfs.Op{"under the append lock": memfs.OpWrite, "in the background": memfs.OpSync} {
		t.Run(name, func(t *testing.T) {
			panics, aborted := make(chan error, 8), make(chan struct{})
			r := newRig(t, "flushDiskType=SYNC_FLUSH", watchPanics(panics, aborted))
			r.send("orders", 0, "a")
			r.disk.SetFault(func(op memfs.Op, _ string) error {
				if op == broken {
					panic("planted")
				}
				return nil
			})
			require.NotEqual(t, protocol.Success, receive(t, r.begin(sendRequest("orders", 0, "b"))).Code)
			receive(t, aborted)
			require.ErrorContains(t, receive(t, panics), "planted")
			require.ErrorContains(t, r.broker.Close(), "planted")

			r.disk.SetFault(func(memfs.Op, string) error { return nil })
			r.start()
			require.Equal(t, "a", string(r.records("orders", 0)[0].Body))
		})
	}
}

// The panic comes at each operation in turn, of a run with several segments, reads, a changed setting and a clean stop.
func TestNoPanicInAFileOperationEndsTheProgramOrHoldsUpTheStop(t *testing.T) {
	t.Parallel()
	for _, flush := range []FlushMode{AsyncFlush, SyncFlush} {
		for n, planted := int64(1), true; planted; n++ {
			var reported atomic.Bool
			r := newRig(t, "mappedFileSizeCommitLog=4096 flushDiskType="+string(flush), func(r *rig) {
				r.env.Server.OnPanic = func(error) { reported.Store(true) }
			})
			var calls atomic.Int64
			r.disk.SetFault(func(memfs.Op, string) error {
				if calls.Inc() == n {
					panic("planted")
				}
				return nil
			})
			works := func(request *remoting.Command) bool {
				response, err := r.conn.Call(t.Context(), request, patience)
				require.NotErrorIs(t, err, remoting.ErrTimeout, "%s, operation %d", flush, n)
				return err == nil && response.Code == protocol.Success
			}
			var stored int64
			for range 3 {
				if works(sendRequest("orders", 0, strings.Repeat("x", 2000))) {
					stored++
				}
			}
			works(popAll("g", "orders"))
			works(configRequest("maxTopics=100"))
			committing := pullHeader("orders", 0, 0)
			committing.Group, committing.SysFlag, committing.CommitOffset = "h", committing.SysFlag|protocol.PullFlagCommit, 1
			works(pullRequest(committing)) // which leaves an offset for the stop to write
			stopped := make(chan error, 1)
			go func() { stopped <- r.broker.Close() }()
			err := receive(t, stopped)
			planted = calls.Load() >= n
			require.Equal(t, planted, reported.Load(), "%s, operation %d", flush, n)
			if err != nil {
				require.ErrorContains(t, err, "planted")
			}

			r.disk.SetFault(func(memfs.Op, string) error { return nil })
			r.start()
			require.GreaterOrEqual(t, r.maxOffset("orders", 0), stored)
			require.NoError(t, r.broker.Close())
		}
	}
}
