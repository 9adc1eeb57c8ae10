package rmqtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func bodies(messages []*rocketmq.Delivery) (out []string) {
	for _, m := range messages {
		out = append(out, string(m.Body))
	}
	return out
}

// consume runs the group "billing" on "orders" until the test ends.
func consume(t *testing.T, client *rocketmq.Client, handle consumer.Handler) {
	push, err := consumer.NewPush(client, "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithCommitInterval(10*time.Millisecond))
	require.NoError(t, err)
	require.NoError(t, push.Subscribe("orders", rocketmq.All(), handle))
	stopped := make(chan error)
	go func() { stopped <- push.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-stopped) })
}

func TestFiftyClustersAtOnce(t *testing.T) {
	const clusters = 50
	var started, done sync.WaitGroup
	started.Add(clusters)
	for i := range clusters {
		// t.Parallel would run only as many as there are cores.
		done.Go(func() {
			arrive := sync.OnceFunc(started.Done)
			defer arrive()
			t.Run(strconv.Itoa(i), func(t *testing.T) {
				cluster := rmqtest.Start(t)
				cluster.Seed("orders", t.Name())
				arrive()
				started.Wait()
				require.Equal(t, []string{t.Name()}, bodies(cluster.Messages("orders")))
			})
		})
	}
	done.Wait()
}

func TestSeededMessagesSurviveACrashAndAreConsumed(t *testing.T) {
	t.Parallel()
	billing := rmqtest.Account{AccessKey: "billing", SecretKey: "secret", Subscribe: []string{"orders"}, Groups: []string{"billing"}}
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithSyncFlush(), rmqtest.WithTLS(), rmqtest.WithACL(billing))
	want := make([]string, 20)
	for i := range want {
		want[i] = strconv.Itoa(i)
	}
	cluster.Seed("orders", want...)
	cluster.Broker(1).Crash()
	require.Less(t, len(cluster.Messages("orders")), len(want))
	cluster.Broker(1).Restart()
	require.ElementsMatch(t, want, bodies(cluster.WaitForMessages("orders", len(want))))

	client := cluster.Client(rocketmq.WithCredentials("billing", "secret"))
	require.ErrorContains(t, sendOnce(t.Context(), client, cluster.Broker(0), "orders", "x"), "needs PUB")
	var handled atomic.Int64
	consume(t, client, func(context.Context, *rocketmq.Delivery) error { handled.Inc(); return nil })
	cluster.WaitForGroup("billing", "orders")
	require.EqualValues(t, len(want), handled.Load())
}

func TestTheClockSkipsADelay(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t)
	cluster.SeedMessages(
		&rocketmq.Message{Topic: "orders", Body: []byte("late"), Delay: 2 * time.Hour},
		&rocketmq.Message{Topic: "orders", Body: []byte("early"), Delay: time.Hour})
	require.Empty(t, cluster.Messages("orders"))
	cluster.Advance(time.Hour)
	require.Equal(t, []string{"early"}, bodies(cluster.WaitForMessages("orders", 1)))
	cluster.Broker(0).Restart()
	cluster.Advance(time.Hour)
	require.ElementsMatch(t, []string{"early", "late"}, bodies(cluster.WaitForMessages("orders", 2)))
}

func TestTheClockSkipsAllSixteenRetries(t *testing.T) {
	t.Parallel()
	cluster, as := startGuarded(t, rmqtest.WithLogger(listener.Silent()))
	cluster.Seed("orders", "poison")
	var attempts atomic.Int64
	consume(t, as("billing"), func(context.Context, *rocketmq.Delivery) error { attempts.Inc(); return errors.New("no") })
	cluster.AdvanceUntil(2*time.Hour, func() bool { return len(cluster.DeadLetters("billing")) > 0 })
	require.Equal(t, []string{"poison"}, bodies(cluster.WaitForDeadLetters("billing", 1)))
	require.EqualValues(t, 17, attempts.Load())
}

// failing records the failure that would have ended a test.
type failing struct {
	testing.TB
	message string
}

func (f *failing) Fatalf(format string, args ...any) {
	f.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func failureOf(t *testing.T, test func(testing.TB)) string {
	f := &failing{TB: t}
	var ended sync.WaitGroup
	ended.Go(func() { test(f) })
	ended.Wait()
	return f.message
}

func TestFailuresSayWhatWasSeen(t *testing.T) {
	t.Parallel()
	for want, misuse := range map[string]func(*rmqtest.Cluster){
		"3 messages in \"orders\": it holds 2\n\torders/broker-a/0 at 0: tag \"\", body \"o-1\"": func(c *rmqtest.Cluster) { c.WaitForMessages("orders", 3) },
		"it has 0 members online, and is behind on\n\torders/broker-a/0: committed 0 of 2":       func(c *rmqtest.Cluster) { c.WaitForGroup("billing", "orders") },
		"no running broker has the topic":                           func(c *rmqtest.Cluster) { c.WaitForGroup("billing", "typo") },
		"it has 0, and 0 messages have come due in its retry topic": func(c *rmqtest.Cluster) { c.WaitForDeadLetters("billing", 1) },
		"a fault to meet 1 requests: it met 0":                      func(c *rmqtest.Cluster) { c.On(rmqtest.Pop).Hang().Wait(1) },
		"still false with the clock moved by":                       func(c *rmqtest.Cluster) { c.AdvanceUntil(time.Hour, func() bool { return false }) },
		"there is no broker 1: the cluster has 1":                   func(c *rmqtest.Cluster) { c.Broker(1) },
		"create the topic \"a b\"":                                  func(c *rmqtest.Cluster) { c.Seed("a b", "x") },
	} {
		require.Contains(t, failureOf(t, func(t testing.TB) {
			cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1), rmqtest.WithWaitTimeout(5*time.Millisecond))
			cluster.Seed("orders", "o-1", "o-2")
			misuse(cluster)
		}), want)
	}
	require.Contains(t, failureOf(t, func(t testing.TB) { rmqtest.Start(t, rmqtest.WithSetting("listenPort", "x")) }), "listenPort: ")
}
