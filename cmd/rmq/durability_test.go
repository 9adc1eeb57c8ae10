//go:build unix

package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// heldWork sends timers and transactions, and pops them, across the lives of one broker.
type heldWork struct {
	sequence, sent atomic.Int64
	// owed holds the bodies that must be delivered, and returned those that came back after a lease.
	owed, returned sync.Map
}

func verdict(body []byte) producer.State {
	if strings.HasPrefix(string(body), "rollback") {
		return producer.Rollback
	}
	return producer.Commit
}

// serve answers check-backs and pops until ctx ends. It acknowledges no first delivery.
func (w *heldWork) serve(ctx context.Context, app *application, running *sync.WaitGroup) *producer.TransactionalProducer {
	tx, err := producer.NewTransactional(app.client, "orders-tx", []string{"orders"},
		func(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
			return verdict(half.Body), nil
		})
	require.NoError(app.t, err)
	pop, err := consumer.NewPop(app.client, "jobs", consumer.WithInvisibleTime(time.Second), consumer.WithStart(consumer.FromFirst()))
	require.NoError(app.t, err)
	running.Go(func() { _ = tx.Run(ctx) }) // its broker may be dead by the end
	running.Go(func() {
		for ctx.Err() == nil {
			deliveries, _ := pop.Receive(ctx, "orders", rocketmq.All(), 32)
			for _, d := range deliveries {
				if d.Attempt > 1 {
					w.returned.Store(string(d.Body), true)
					_ = pop.Ack(ctx, d) // a lost one only repeats the message
				}
			}
		}
	})
	return tx
}

func (w *heldWork) send(ctx context.Context, app *application, tx *producer.TransactionalProducer) {
	n := w.sequence.Inc()
	kind := [...]string{"timer", "commit", "rollback", "check"}[n%4]
	message := &rocketmq.Message{Topic: "orders", Body: fmt.Append(nil, kind, n)}
	var stored bool
	if kind == "timer" {
		message.Delay = time.Duration(1+n%500) * time.Millisecond
		_, err := app.producer.Send(ctx, message)
		stored = err == nil
	} else {
		_, _ = tx.Send(ctx, message, func(context.Context, producer.Result) (producer.State, error) {
			if stored = true; kind == "check" {
				return producer.Unknown, nil
			}
			return verdict(message.Body), nil
		})
	}
	if stored && kind != "rollback" {
		w.owed.Store(string(message.Body), true)
		w.sent.Inc()
	}
}

func TestTimersTransactionsAndPopsSurviveKill(t *testing.T) {
	t.Parallel()
	const senders, perRound, rounds = 8, 300, 3
	dir := t.TempDir()
	config := writeBeside(t, dir, "broker.conf", "transactionTimeOut=100\ntransactionCheckInterval=500\ntransactionCheckMax=1000\n")
	args := devArgs("--data", filepath.Join(dir, "data"), "--config", config)
	var work heldWork
	var running sync.WaitGroup
	defer running.Wait()
	start := func(ctx context.Context) (*process, *application, *producer.TransactionalProducer) {
		p := spawn(t, args...).ready()
		app := newApplication(t, p.printed["NameServer"])
		require.NoError(t, app.send(ctx, "creates the topic"))
		return p, app, work.serve(ctx, app, &running)
	}
	for round := range int64(rounds) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		p, app, tx := start(ctx)
		for range senders {
			running.Go(func() {
				for ctx.Err() == nil {
					work.send(ctx, app, tx)
				}
			})
		}
		require.Eventually(t, func() bool { return work.sent.Load() > (round+1)*perRound }, processPatience, time.Millisecond)
		require.Equal(t, -1, p.end(syscall.SIGKILL))
		stop()
		running.Wait()
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, app, _ := start(ctx)
	for body := range work.owed.Range {
		if _, seen := work.returned.Load(body); !seen {
			require.Eventually(t, func() bool { _, seen := work.returned.Load(body); return seen }, processPatience, time.Millisecond, "lost %s", body)
		}
	}
	stored := app.stored()
	for body := range work.owed.Range {
		require.Equal(t, 1, stored[body.(string)], body)
	}
	for body := range stored {
		require.NotContains(t, body, "rollback")
	}
}

func TestTenThousandQueuesCostLittleOnARealDisk(t *testing.T) {
	t.Parallel()
	const topics, queues = 10, 1000
	data := filepath.Join(t.TempDir(), "data")
	p := spawn(t, devArgs("--data", data)...).ready()
	conn, err := remoting.Dial(t.Context(), p.printed["Broker"], remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	answers := make(chan error, queues)
	begin := func(request *remoting.Command) {
		require.NoError(t, conn.Go(t.Context(), request, processPatience, func(response *remoting.Command, err error) {
			if err == nil {
				err = protocol.ResponseErr(response, "")
			}
			answers <- err
		}))
	}
	for i := range topics {
		topic := fmt.Sprint("topic", i)
		begin(protocol.NewRequest(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{Topic: topic, ReadQueues: queues, WriteQueues: queues, Perm: 6}, nil))
		require.NoError(t, <-answers)
		for id := range int32(queues) {
			send := protocol.NewRequest(protocol.ReqSendV2, nil, make([]byte, 1024))
			(&protocol.SendRequest{Topic: []byte(topic), QueueID: id}).Encode(&send.Fields)
			begin(send)
		}
		for range queues {
			require.NoError(t, <-answers)
		}
	}
	if runtime.GOOS == "linux" {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.cmd.Process.Pid))
		require.NoError(t, err)
		require.Less(t, len(open), 1024)
	}
	require.Zero(t, p.end(syscall.SIGTERM))

	var apparent, allocated int64
	require.NoError(t, filepath.Walk(data, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			apparent += info.Size()
			allocated += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	require.Greater(t, apparent, int64(topics*queues*1024))
	require.Less(t, max(apparent, allocated), int64(64<<20))
	t.Logf("%d bytes, in %d allocated", apparent, allocated)
}
