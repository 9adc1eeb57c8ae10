//go:build unix

package main

import (
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const descriptorLimit = "RMQ_TEST_DESCRIPTOR_LIMIT"

// A child lowers its own limit, since exec.Cmd cannot.
var _ = os.Getenv(descriptorLimit) != "" && syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: 128}) == nil

func TestFilesAndConnectionsShareFewDescriptors(t *testing.T) {
	const queues, perQueue = 1024, 32
	dir := t.TempDir()
	// Each checkpoint gives 64 queues their index files.
	filled, err := store.Open(store.Options{Dir: dir, Ephemeral: true})
	require.NoError(t, err)
	var batch store.Batch
	for i := range int32(queues * perQueue) {
		batch.Add(store.Entry{Message: &protocol.Record{Topic: []byte("orders"), QueueID: i % queues, Body: []byte("x")}})
	}
	filled.Append(&batch, nil)
	for range queues / 64 {
		require.NoError(t, filled.Checkpoint())
	}
	require.NoError(t, filled.Close())

	t.Setenv(descriptorLimit, "128")
	p := spawn(t, devArgs("--data", dir, "--config", writeBeside(t, t.TempDir(), "broker.conf", "mappedFileSizeCommitLog=4096"))...).ready()
	dial := func() *remoting.Conn {
		conn, err := remoting.Dial(t.Context(), p.printed["Broker"], remoting.Config{})
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	succeeds := func(conn *remoting.Conn, request *remoting.Command) error {
		response, err := conn.Call(t.Context(), request, processPatience)
		if err != nil {
			return err
		}
		return protocol.ResponseErr(response, "the broker")
	}
	first := dial()
	require.NoError(t, succeeds(first, protocol.NewRequest(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{Topic: "orders", ReadQueues: queues, WriteQueues: queues, Perm: 6}, nil)))
	readAll := func() {
		ids := make([]int32, queues)
		for id := range ids {
			ids[id] = int32(id)
		}
		require.NoError(t, syncx.Each(64, ids, func(id int32) error {
			return succeeds(first, protocol.NewRequest(protocol.ReqPull, &protocol.PullRequest{
				Group: "g", Topic: "orders", QueueID: id, MaxMessages: 1, SysFlag: protocol.PullFlagExpression, Expression: "*",
			}, nil))
		}))
	}
	send := protocol.NewRequest(protocol.ReqSendV2, nil, make([]byte, 8<<10))
	(&protocol.SendRequest{Topic: []byte("orders")}).Encode(&send.Fields)
	readAll()
	for range 20 {
		require.NoError(t, succeeds(dial(), send), "the index files leave room for new clients")
	}

	for _, server := range []string{"Broker", "NameServer", "gRPC"} {
		for range 128 {
			idle, err := net.Dial("tcp", p.printed[server])
			require.NoError(t, err)
			defer idle.Close()
		}
	}
	require.Error(t, succeeds(dial(), send))
	readAll()
	for range 3 {
		require.NoError(t, succeeds(first, send), "idle connections leave room for the next segment")
	}
	require.Zero(t, p.end(syscall.SIGTERM))
	require.Contains(t, p.stderr(), "ulimit -n")
	require.NotContains(t, p.stderr(), "too many open files")
}
