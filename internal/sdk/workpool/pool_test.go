package workpool

import (
	"context"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
)

func startPool(t *testing.T, owner Owner, least, most int) *Pool {
	p := New(owner, least, most, time.Minute)
	p.Start()
	t.Cleanup(func() { <-p.Close() })
	return p
}

type overdueCount struct{ atomic.Int32 }

func (c *overdueCount) Overdue() { c.Inc() }

func TestPoolGrowsAndShrinksWithinItsBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPool(t, Owner{Group: "g"}, 2, 5)
		var running atomic.Int32
		p.NewTask(func(*Worker) {
			running.Inc()
			time.Sleep(time.Second)
			running.Dec()
		}).Add(30)
		expect := func(after time.Duration, busy, workers int) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			require.Equal(t, []int{busy, workers}, []int{int(running.Load()), len(p.Workers())})
		}
		expect(0, 5, 5)
		p.Resize(2, 8)
		expect(0, 8, 8)
		p.Resize(1, 3)
		expect(time.Second, 3, 3)
		expect(2*idleLifetime, 0, 1)
	})
}

func TestTasksTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Owner{Group: "g"}, 0, 1, time.Minute)
		var order string
		p.NewTask(func(*Worker) { order += "a" }).Add(4)
		p.NewTask(func(*Worker) { order += "b" }).Add(2)
		p.Start()
		synctest.Wait()
		<-p.Close()
		require.Equal(t, "ababaa", order)
	})
}

func TestWorkerThatExitsIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPool(t, Owner{Group: "g"}, 0, 1)
		name := make(chan string)
		p.Go(func(*Worker) { runtime.Goexit() })
		p.Go(func(w *Worker) { name <- w.Name() })
		require.Equal(t, "ConsumeMessageThread_g_1", <-name)
	})
}

func TestCallContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := strings.Repeat("g", 120)
		workers := make(chan *Worker)
		startPool(t, Owner{Group: group}, 1, 1).Go(func(w *Worker) { workers <- w })
		w := <-workers
		var overdue overdueCount
		begin := func(parent context.Context, patient bool) *Call {
			c := new(Call)
			c.Begin(parent, w, &overdue, patient)
			return c
		}

		quick := begin(t.Context(), false)
		require.Equal(t, "ConsumeMessageThread_"+group[:100]+"_1", WorkerName(quick))
		role, _ := pprof.Label(quick, labelRole)
		require.Equal(t, w.Name(), role)
		quick.End()
		require.ErrorIs(t, quick.Err(), context.Canceled, "a context that was kept ends with its call")

		parent, cancel := context.WithCancelCause(t.Context())
		lost := begin(parent, false)
		cancel(context.DeadlineExceeded)
		require.Equal(t, context.DeadlineExceeded, context.Cause(lost))
		lost.End()

		for _, patient := range []bool{false, true} {
			overdue.Store(0)
			began, slow := time.Now(), begin(t.Context(), patient)
			time.Sleep(20 * time.Second)
			child, cancel := context.WithCancel(slow)
			<-child.Done()
			cancel()
			require.Equal(t, time.Minute, time.Since(began), "the timeout counts from the start, not from the first look")
			require.ErrorIs(t, context.Cause(child), ErrTimeout)
			time.Sleep(time.Minute)
			_, abandoned := slow.End()
			require.Equal(t, !patient, abandoned)
			require.Equal(t, abandoned, overdue.Load() == 1)
		}
	})
}

func TestStacksHoldOnlyTheOwnersGoroutines(t *testing.T) {
	release, entered := make(chan struct{}), make(chan struct{})
	defer close(release)
	owners := []Owner{{"client", "one"}, {"client", "one_more"}, {`other "client"`, "one"}}
	for i, owner := range owners {
		startPool(t, owner, i+1, i+1).Go(func(*Worker) { blockedHere(entered, release) })
		<-entered
	}
	for _, owner := range owners {
		require.Equal(t, 1, strings.Count(owner.Stacks(), "workpool.blockedHere("), owner.Stacks())
	}
	require.Regexp(t, `(?m)^ConsumeMessageThread_one_1 +TID: \d+ STATE: `, owners[0].Stacks())
	require.NotContains(t, owners[0].Stacks(), "one_more")
	require.NotContains(t, owners[0].Stacks(), "ConsumeMessageThread_one_2")
}

//go:noinline
func blockedHere(entered, release chan struct{}) {
	entered <- struct{}{}
	<-release
}

func FuzzThreads(f *testing.F) {
	f.Add("goroutine profile: total 1\n1 @ 0x1\n# labels: {\"rocketmq.client\":\"c\", \"rocketmq.group\":\"g\"}\n#\t0x1\tmain.f+0x1\t/a b/f.go:1\n\n")
	f.Add("\n# labels: {\"rocketmq.client\":\"")
	f.Fuzz(func(t *testing.T, profile string) {
		threads := Owner{"c", "g"}.threads(profile)
		require.LessOrEqual(t, len(threads), strings.Count(profile, `"rocketmq.group":`))
	})
}
