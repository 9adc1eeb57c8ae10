//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/replica"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func printedBy(t testing.TB, args ...string) string {
	p := spawn(t, args...)
	var lines []string
	for p.stdout.Scan() {
		lines = append(lines, p.stdout.Text())
	}
	require.Zero(t, p.status(), p.stderr())
	return strings.Join(lines, "\n")
}

func TestDevRunsAReplicaGroup(t *testing.T) {
	t.Parallel()
	args := devArgs("--replicas", "3", "--data", t.TempDir())
	dev := spawn(t, args...).ready()
	require.Len(t, strings.Fields(dev.printed["Replicas"]), 3)
	printedBy(t, "topic", "create", "orders", "-n", dev.printed["NameServer"])
	require.Eventually(t, func() bool {
		table := printedBy(t, "cluster", "-n", dev.printed["NameServer"])
		return strings.Count(table, "leader") == 1 && strings.Count(table, "follower") == 2 && strings.Count(table, " 0 B") == 3
	}, processPatience, 20*time.Millisecond)
	require.Zero(t, dev.end(syscall.SIGTERM), dev.stderr())

	dev = spawn(t, args...).ready()
	topics := printedBy(t, "topic", "list", "--json", "-n", dev.printed["NameServer"])
	require.True(t, json.Valid([]byte(topics)))
	require.Contains(t, topics, `"orders"`)
	spawn(t, devArgs("--replicas", "2")...).requireRefusal("3 replicas")
}

// processGroup is a NameServer and three brokers with default settings, each a process.
type processGroup struct {
	t       testing.TB
	admin   *admin.Admin
	sender  *producer.DefaultProducer
	args    map[string][]string // by address
	brokers map[string]*process
}

// freeAddrs keeps below the ports of outgoing connections, which could take that of a broker that is down.
func freeAddrs(n int) (addrs []string) {
	for len(addrs) < n {
		if ln, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 28000+rand.IntN(4000))); err == nil {
			defer ln.Close()
			addrs = append(addrs, ln.Addr().String())
		}
	}
	return addrs
}

func startProcessGroup(t testing.TB) *processGroup {
	g := &processGroup{t: t, args: make(map[string][]string), brokers: make(map[string]*process)}
	nameServer := spawn(t, "namesrv", "--listen", "127.0.0.1:0").ready().unwatched().printed["NameServer"]
	addrs := freeAddrs(2 * replica.Size)
	for i, addr := range addrs[:replica.Size] {
		dir := t.TempDir()
		config := fmt.Sprintf("enableDLegerCommitLog=true\ndLegerGroup=broker-a\ndLegerSelfId=n%d\ndLegerPeers=%s\n", i, replica.FormatPeers(addrs[replica.Size:]))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "broker.conf"), []byte(config), 0o600))
		g.args[addr] = []string{"broker", "--listen", addr, "-n", nameServer, "--config", filepath.Join(dir, "broker.conf"), "--data", filepath.Join(dir, "data")}
		g.start(addr)
	}
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)
	client, err := rocketmq.NewClient(nameServer, rocketmq.WithLogger(quiet))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close(context.Background()) }) // Its brokers may be down.
	g.admin = admin.New(client)
	g.sender, err = producer.New(client)
	require.NoError(t, err)
	g.awaitHealth()
	return g
}

func (g *processGroup) start(addr string) {
	g.brokers[addr] = spawn(g.t, g.args[addr]...).ready().unwatched()
}

// awaitHealth returns the leader's address once all three are in the routes and level.
func (g *processGroup) awaitHealth() (leader string) {
	require.Eventually(g.t, func() bool {
		stats, err := g.admin.BrokerStats(g.t.Context())
		if err != nil || len(stats) != replica.Size || stats[0].Replication.Role != "leader" {
			return false
		}
		leader = stats[0].Broker.Address
		return !slices.ContainsFunc(stats[1:], func(s admin.BrokerStats) bool {
			return *s.Replication != admin.Replication{Role: "follower", Term: stats[0].Replication.Term}
		})
	}, processPatience, 10*time.Millisecond)
	return leader
}

// send returns how many calls of Send failed before one succeeded.
func (g *processGroup) send() (failures int) {
	for deadline := time.Now().Add(processPatience); ; failures++ {
		_, err := g.sender.Send(g.t.Context(), &rocketmq.Message{Topic: "orders", Body: make([]byte, 1024)})
		if err == nil {
			return failures
		}
		require.True(g.t, time.Now().Before(deadline), err)
	}
}

// failOver signals the leader, times the next acknowledged send, and heals the group.
func (g *processGroup) failOver(signal syscall.Signal) (took time.Duration, failures int) {
	g.send()
	addr := g.awaitHealth()
	g.send()
	leader, began := g.brokers[addr], time.Now()
	require.NoError(g.t, leader.cmd.Process.Signal(signal))
	if signal == syscall.SIGKILL {
		leader.status()
	} else {
		_, err := syscall.Wait4(leader.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
		require.NoError(g.t, err)
	}
	failures = g.send()
	took = time.Since(began)
	if signal == syscall.SIGKILL {
		g.start(addr)
	} else {
		require.NoError(g.t, leader.cmd.Process.Signal(syscall.SIGCONT))
	}
	g.awaitHealth()
	return took, failures
}

func TestSendsResumeAfterTheLeadersProcessIsKilledOrFrozen(t *testing.T) {
	t.Parallel()
	g := startProcessGroup(t)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		g.failOver(signal)
	}
	topic, err := g.admin.DescribeTopic(t.Context(), "orders")
	require.NoError(t, err)
	var stored int64
	for _, q := range topic.Queues {
		stored += q.MaxOffset
	}
	require.GreaterOrEqual(t, stored, int64(6), "each round has three acknowledged sends")
}

// BenchmarkFailover measures the time from a signal to the leader to the next acknowledged send.
func BenchmarkFailover(b *testing.B) {
	// A client polls routes quickly for a while after a failure, which would flatter the next round.
	const calm = 6 * time.Second
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		b.Run(map[syscall.Signal]string{syscall.SIGKILL: "kill", syscall.SIGSTOP: "stop"}[signal], func(b *testing.B) {
			g := startProcessGroup(b)
			var times []time.Duration
			failed := 0
			for b.Loop() {
				for until := time.Now().Add(calm); time.Now().Before(until); time.Sleep(time.Millisecond) {
					failed += g.send()
				}
				took, failures := g.failOver(signal)
				times, failed = append(times, took), failed+failures
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
			b.ReportMetric(float64(failed), "failed-sends")
		})
	}
}
