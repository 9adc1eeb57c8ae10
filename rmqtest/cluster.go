package rmqtest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/bubble"
)

// Cluster is one test's handle on running NameServers and brokers.
type Cluster struct {
	t      testing.TB
	shared *Shared
	log    logrus.FieldLogger

	mu      sync.Mutex
	callers map[*rocketmq.Client]*caller
}

// Start runs a cluster until the test ends. It is ready for clients at once.
// Under testing/synctest it runs in memory, on the bubble's clock.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	shared, err := launch(options, newTestLog(t))
	if err != nil {
		t.Fatalf("rmqtest: %v", err)
	}
	t.Cleanup(func() {
		if err := shared.Close(); err != nil {
			t.Errorf("rmqtest: %v", err)
		}
	})
	return shared.For(t)
}

// StartShared runs a cluster for many tests, from TestMain. The caller must close it.
func StartShared(options ...Option) (*Shared, error) { return launch(options, os.Stderr) }

// For returns a test's handle on the cluster. Its clients and faults end with the test.
// Messages, stopped servers and the clock are shared with every other test.
func (s *Shared) For(t testing.TB) *Cluster {
	t.Helper()
	if bubble.Inside() && !s.network.inMemory {
		t.Fatalf("rmqtest: the shared cluster runs outside the bubble, and %v", bubble.ErrSocket)
	}
	s.panics.watch(t)
	return &Cluster{t: t, shared: s, log: s.logTo(newTestLog(t)), callers: make(map[*rocketmq.Client]*caller)}
}

// NameServer returns the NameServers' addresses, separated by ";", for any RocketMQ client.
func (c *Cluster) NameServer() string { return c.shared.NameServer() }

// TLSConfig returns a client configuration that trusts the cluster, or nil without [WithTLS].
func (c *Cluster) TLSConfig() *tls.Config { return c.shared.clientTLS() }

// Client returns a new client of the cluster, which is closed when the test ends. It has
// what [WithTLS] and [WithACL] call for; options come after that and can replace it.
func (c *Cluster) Client(options ...rocketmq.Option) *rocketmq.Client {
	c.t.Helper()
	return c.newClient(rocketmq.NewClient, c.NameServer(), options)
}

func (c *Cluster) newClient(connect func(string, ...rocketmq.Option) (*rocketmq.Client, error), addr string, options []rocketmq.Option) *rocketmq.Client {
	c.t.Helper()
	who := new(caller)
	client, err := connect(addr, append(c.shared.clientOptions(who, c.log), options...)...)
	c.must(err)
	c.mu.Lock()
	c.callers[client] = who
	c.mu.Unlock()
	c.t.Cleanup(func() {
		// A test may well end with its brokers down, so a failed goodbye is no failure.
		ctx, cancel := context.WithTimeout(context.Background(), c.shared.patience)
		defer cancel()
		if err := client.Close(ctx); err != nil {
			c.t.Logf("rmqtest: close a client: %v", err)
		}
	})
	return client
}

// Now returns the time on the brokers' clock: the real time plus every [Cluster.Advance].
func (c *Cluster) Now() time.Time { return c.shared.clock.Now() }

// Advance moves the brokers' clock ahead, for delayed messages, retries, pop leases and transaction
// checks. What has come due happens promptly, though perhaps after Advance returns.
// Heartbeats, queue locks and registrations keep real time, and so do clients.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	if d < 0 {
		c.t.Fatalf("rmqtest: the clock cannot go back %v", -d)
	}
	c.shared.clock.Advance(d)
}

// AdvanceUntil advances the clock by step, every few milliseconds, until done returns true.
// It suits chains of waits, such as retries, in which each begins only when a client has acted.
func (c *Cluster) AdvanceUntil(step time.Duration, done func() bool) {
	c.t.Helper()
	start := c.Now()
	c.await("the condition of AdvanceUntil", func() error {
		if done() {
			return nil
		}
		c.Advance(step)
		return fmt.Errorf("it was still false with the clock moved by %v", c.Now().Sub(start).Round(time.Second))
	})
}

// WaitUntil waits until done returns true, for effects outside the cluster such as a row in a database.
// what names the condition in the failure. It does not move the clock.
func (c *Cluster) WaitUntil(what string, done func() bool) {
	c.t.Helper()
	c.await(what, func() error {
		if done() {
			return nil
		}
		return errors.New("it was still false")
	})
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("rmqtest: %v", err)
	}
}

// await polls until look returns nil, or fails the test with what look last saw.
func (c *Cluster) await(what string, look func() error) {
	c.t.Helper()
	if seen := poll(c.shared.patience, look); seen != nil {
		c.t.Fatalf("rmqtest: waited %v for %s: %v", c.shared.patience, what, seen)
	}
}

func poll(limit time.Duration, look func() error) error {
	longestPause := 10 * time.Millisecond
	if bubble.Inside() { // Minutes pass at no cost there, apart from the looks.
		longestPause = time.Second
	}
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(pause+max(time.Millisecond/2, pause/20), longestPause) {
		if seen := look(); seen == nil || time.Now().After(deadline) {
			return seen
		}
		time.Sleep(pause)
	}
}

// testLog writes to a test's log until the test ends, after which that would panic.
type testLog struct {
	mu  sync.Mutex
	out io.Writer
}

func newTestLog(t testing.TB) *testLog {
	l := &testLog{out: t.Output()}
	t.Cleanup(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.out = io.Discard
	})
	return l
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Write(line)
}
