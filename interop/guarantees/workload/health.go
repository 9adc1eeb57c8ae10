package workload

import (
	"context"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/proxy"
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// WatchStarvation takes short naps until ctx ends, and reports each time that it overslept.
func WatchStarvation(ctx context.Context, clock Clock, report func(history.Span)) {
	const nap, jitter = 20 * time.Millisecond, 5 * time.Millisecond
	for due := clock.Now() + nap; Sleep(ctx, nap); due = clock.Now() + nap {
		if now := clock.Now(); now-due > jitter {
			report(history.Span{Began: due, Ended: now})
		}
	}
}

// FindLeak counts what is left of a process's closed clients, and writes the goroutines' stacks to log.
func FindLeak(dialer *proxy.Dialer, log io.Writer) (leak history.Leak) {
	const patience = 5 * time.Second
	var stacks []string
	for began := time.Now(); time.Since(began) < patience; time.Sleep(50 * time.Millisecond) {
		stacks = sdkStacks()
		if leak = (history.Leak{Goroutines: len(stacks), Sockets: dialer.Open()}); leak == (history.Leak{}) {
			break
		}
	}
	_, _ = io.WriteString(log, strings.Join(stacks, "\n\n")) // the counts are the finding
	return leak
}

// sdkStacks returns the goroutines that run the SDK's code, or were started by it.
func sdkStacks() []string {
	const module = "github.com/rocketmqgo/rocketmq-go"
	dump := make([]byte, 4<<20)
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	return slices.DeleteFunc(stacks, func(stack string) bool {
		return strings.Count(stack, module) == strings.Count(stack, module+"/interop")
	})
}
