//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// grownBroker is an rmq dev on real files, whose costs are read from /proc.
type grownBroker struct {
	b *testing.B
	*process
	args []string
	conn *remoting.Conn
}

func startGrown(b *testing.B, settings string) *grownBroker {
	dir := b.TempDir()
	g := &grownBroker{b: b, args: devArgs("--data", dir, "--config", writeBeside(b, dir, "broker.conf", settings))}
	g.start()
	g.createTopic("orders", 8)
	return g
}

func (g *grownBroker) start() {
	g.process = spawn(g.b, g.args...).unwatched().ready()
	conn, err := remoting.Dial(g.b.Context(), g.printed["Broker"], remoting.Config{})
	require.NoError(g.b, err)
	g.b.Cleanup(func() { conn.Close() })
	g.conn = conn
}

func (g *grownBroker) createTopic(name string, queues int32) {
	g.stream(1, func(int) *remoting.Command {
		return protocol.NewRequest(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{Topic: name, ReadQueues: queues, WriteQueues: queues, Perm: 6}, nil)
	})
}

// stream makes n requests, 256 at a time, and returns the longest that one took.
func (g *grownBroker) stream(n int, request func(i int) *remoting.Command) (longest time.Duration) {
	window := make(chan struct{}, 256)
	var mu sync.Mutex
	for i := range n {
		next := request(i)
		window <- struct{}{}
		began := time.Now()
		require.NoError(g.b, g.conn.Go(g.b.Context(), next, processPatience, func(response *remoting.Command, err error) {
			if err == nil {
				err = protocol.ResponseErr(response, "the broker")
			}
			assert.NoError(g.b, err)
			mu.Lock()
			longest = max(longest, time.Since(began))
			mu.Unlock()
			<-window
		}))
	}
	for range cap(window) {
		window <- struct{}{}
	}
	return longest
}

func sendOf(h protocol.SendRequest, body []byte) *remoting.Command {
	request := protocol.NewRequest(protocol.ReqSendV2, nil, body)
	h.Encode(&request.Fields)
	return request
}

// park sends timers that are due at scattered times of the next day.
func (g *grownBroker) park(n, size int) {
	body := make([]byte, size)
	g.stream(n, func(i int) *remoting.Command {
		delay := protocol.AppendProperty(nil, protocol.PropTimerDelaySec, strconv.Itoa(3600+i*7919%80_000))
		return sendOf(protocol.SendRequest{Topic: []byte("orders"), QueueID: int32(i % 8), Properties: delay}, body)
	})
}

// send sends messages of 4 KiB at a steady rate, and returns the longest wait for an answer.
func (g *grownBroker) send(mebibytes, perSecond int) time.Duration {
	const perMebibyte = 256
	body, began := make([]byte, 1<<20/perMebibyte), time.Now()
	return g.stream(mebibytes*perMebibyte, func(i int) *remoting.Command {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond*perMebibyte))))
		return sendOf(protocol.SendRequest{Topic: []byte("orders"), QueueID: int32(i % 8)}, body)
	})
}

// figure reads a number from one of the process's files in /proc.
func (g *grownBroker) figure(file, name string) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", g.cmd.Process.Pid, file))
	require.NoError(g.b, err)
	_, rest, _ := strings.Cut(string(text), name+":")
	n, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	require.NoError(g.b, err)
	return n
}

// BenchmarkGrowth measures what must stay flat as a broker's state grows. Run it with -benchtime 1x.
func BenchmarkGrowth(b *testing.B) {
	for _, state := range []struct {
		name string
		grow func(*grownBroker)
	}{
		{"empty", func(*grownBroker) {}},
		{"timers", func(g *grownBroker) { g.park(1_000_000, 16) }},
		{"pops", func(g *grownBroker) {
			g.stream(400_000, func(i int) *remoting.Command {
				return sendOf(protocol.SendRequest{Topic: []byte("orders"), QueueID: int32(i % 8)}, []byte("x"))
			})
			g.stream(400_000/32, func(int) *remoting.Command {
				return protocol.NewRequest(protocol.ReqPop, &protocol.PopRequest{
					Group: "g", Topic: "orders", QueueID: protocol.AllQueues, MaxMessages: 32, InvisibleMillis: 3_600_000, InitMode: protocol.PopFromMin,
				}, nil)
			})
		}},
	} {
		b.Run("checkpoints/"+state.name, func(b *testing.B) {
			g := startGrown(b, "")
			state.grow(g)
			g.send(32, 32)
			// Each stretch holds one checkpoint. The median leaves out what else the machine did.
			var stalls []time.Duration
			for range 5 {
				stalls = append(stalls, g.send(128, 32))
			}
			slices.Sort(stalls)
			b.ReportMetric(stalls[2].Seconds()*1000, "median-stall-ms")
			b.ReportMetric(stalls[4].Seconds()*1000, "worst-stall-ms")
			b.ReportMetric(g.figure("status", "VmHWM")/1024, "peak-MiB")
		})
	}

	b.Run("restart", func(b *testing.B) {
		const topics, queues, batches, perBatch = 60, 1000, 10, 10
		g := startGrown(b, "")
		for i := range topics {
			g.createTopic(fmt.Sprint("t", i), queues)
		}
		batch := bytes.Repeat((&protocol.BatchItem{Body: []byte("x")}).Append(nil), perBatch)
		g.stream(topics*queues*batches, func(i int) *remoting.Command {
			return sendOf(protocol.SendRequest{Topic: fmt.Append(nil, "t", i/queues%topics), QueueID: int32(i % queues), Batch: true}, batch)
		})
		g.end(syscall.SIGKILL)
		began := time.Now()
		g.start()
		b.ReportMetric(time.Since(began).Seconds(), "restart-s")
	})

	b.Run("retention", func(b *testing.B) {
		const sent = 640
		g := startGrown(b, "maxCommitLogBytes=134217728")
		g.park(100_000, 3000)
		before := g.figure("io", "wchar")
		g.send(sent, 32)
		b.ReportMetric((g.figure("io", "wchar")-before)/(sent<<20), "written/sent")
		segments, err := filepath.Glob(filepath.Join(g.printed["Data"], "commitlog", "*.log"))
		require.NoError(b, err)
		var size int64
		for _, path := range segments {
			if info, err := os.Stat(path); err == nil {
				size += info.Size()
			}
		}
		b.ReportMetric(float64(size>>20), "log-MiB")
	})
}
