package devserver_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) // importing gnet starts two goroutines
}

func routedBroker(t *testing.T, nameServer string) string {
	conn, err := remoting.Dial(t.Context(), nameServer, remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	response, err := conn.Call(t.Context(), protocol.NewRequest(protocol.ReqClusterInfo, nil, nil), time.Minute)
	require.NoError(t, err)
	var info protocol.ClusterInfo
	require.NoError(t, protocol.DecodeBody(response.Body, &info))
	return info.Brokers["broker-a"].Addrs[protocol.MasterID]
}

func TestStartNeedsNothingAndLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	srv, err := devserver.Start(ctx)
	cancel()
	require.NoError(t, err)
	require.Contains(t, srv.Broker(), "127.0.0.1:")
	require.Equal(t, srv.Broker(), routedBroker(t, srv.NameServer()))
	require.DirExists(t, srv.DataDir())
	require.NoError(t, srv.Close(t.Context()))
	for range 20 {
		require.NoError(t, srv.Close(ctx), "a stopped server needs no time")
	}
	require.NoDirExists(t, srv.DataDir())
}

func TestServersRunApart(t *testing.T) {
	nameServer, err := devserver.StartNameServer(t.Context())
	require.NoError(t, err)
	defer nameServer.Close(t.Context())
	broker, err := devserver.StartBroker(t.Context(), devserver.WithSetting("namesrvAddr", nameServer.NameServer()), devserver.WithDataDir(t.TempDir()))
	require.NoError(t, err)
	require.Equal(t, broker.Broker(), routedBroker(t, broker.NameServer()))
	require.NoError(t, broker.Close(t.Context()))
	require.Empty(t, routedBroker(t, nameServer.NameServer()))
	require.DirExists(t, broker.DataDir())
}

func TestAFailedStartLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for want, option := range map[string]devserver.Option{
		"broker: cannot listen":     devserver.WithBrokerListen(taken.Addr().String()),
		"NameServer: cannot listen": devserver.WithNameServerListen(taken.Addr().String()),
		"colour: unknown setting":   devserver.WithSetting("colour", "red"),
		"needs accounts":            devserver.WithSetting("aclEnable", "true"),
		"read the accounts":         devserver.WithACLFile(temp),
		"tls.server.certPath":       devserver.WithSetting("tls.server.mode", "enforcing"),
	} {
		_, err := devserver.Start(t.Context(), option)
		require.ErrorContains(t, err, want)
	}
	_, err = devserver.StartBroker(t.Context())
	require.ErrorContains(t, err, "set namesrvAddr")
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestOptionsForAnAbsentServerAreRefused(t *testing.T) {
	for _, option := range []devserver.Option{devserver.WithBrokerListen("127.0.0.1:0"), devserver.WithACLFile("unread"), devserver.WithReplicas(3)} {
		_, err := devserver.StartNameServer(t.Context(), option)
		require.ErrorContains(t, err, "does not fit a NameServer")
	}
	_, err := devserver.StartBroker(t.Context(), devserver.WithNameServerListen("127.0.0.1:0"))
	require.ErrorContains(t, err, "does not fit a broker")
}

func TestTheFirstClientToConnectSeesTheBroker(t *testing.T) {
	// The warning about a trusted address comes between the two servers' starts, so it can hold the broker back.
	accounts := filepath.Join(t.TempDir(), "plain_acl.yml")
	require.NoError(t, os.WriteFile(accounts, []byte("globalWhiteRemoteAddresses: [127.0.0.1]"), 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr := free.Addr().String()
	require.NoError(t, free.Close())

	var conn *remoting.Conn
	answer := make(chan *remoting.Command, 1)
	log := logrus.New()
	log.SetLevel(logrus.WarnLevel)
	log.SetOutput(onWrite(sync.OnceFunc(func() {
		conn, err = remoting.Dial(t.Context(), addr, remoting.Config{})
		require.NoError(t, err)
		request := protocol.NewRequest(protocol.ReqRoute, &protocol.RouteRequest{Topic: protocol.TemplateTopic}, nil)
		require.NoError(t, conn.Go(t.Context(), request, time.Minute, func(response *remoting.Command, _ error) { answer <- response }))
		// An answer to this shows that the request before it has been read.
		_, err = conn.Call(t.Context(), protocol.NewRequest(protocol.ReqUnregisterBroker, nil, nil), time.Minute)
		require.NoError(t, err)
	})))
	srv, err := devserver.Start(t.Context(), devserver.WithNameServerListen(addr), devserver.WithACLFile(accounts), devserver.WithLogger(log))
	require.NoError(t, err)
	defer srv.Close(t.Context())
	defer conn.Close()
	require.Contains(t, string((<-answer).Body), srv.Broker())
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestLimitsAreRefusedByName(t *testing.T) {
	options := []devserver.Option{devserver.WithSetting("maxFrameSize", "5000000")}
	for _, key := range []string{"maxTopics", "maxGroups", "maxQueuesPerTopic", "maxParkedRequests"} {
		options = append(options, devserver.WithSetting(key, "20"))
	}
	srv, err := devserver.Start(t.Context(), append(options, devserver.WithLogger(listener.Silent()))...)
	require.NoError(t, err)
	defer srv.Close(t.Context())
	conn, err := remoting.Dial(t.Context(), srv.Broker(), remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	call := func(request *remoting.Command) error {
		response, err := conn.Call(t.Context(), request, time.Minute)
		if err != nil {
			return err
		}
		return protocol.ResponseErr(response, "")
	}
	createTopic := func(name string, queues int32) error {
		return call(protocol.NewRequest(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{Topic: name, ReadQueues: queues, WriteQueues: queues, Perm: 6}, nil))
	}
	pull := func(language, filter string) *remoting.Command {
		return protocol.NewRequest(protocol.ReqPull, &protocol.PullRequest{
			Group: protocol.ToolsConsumerGroup, Topic: "t0", MaxMessages: 1, HoldMillis: time.Minute.Milliseconds(),
			SysFlag: protocol.PullFlagHold | protocol.PullFlagExpression, ExpressionType: language, Expression: filter,
		}, nil)
	}

	require.ErrorContains(t, createTopic("wide", 21), "20")
	for i := range 20 {
		require.NoError(t, createTopic(fmt.Sprint("t", i), 1))
	}
	require.ErrorContains(t, createTopic("one-more", 1), "maxTopics")
	for i := 0; i <= 20 && err == nil; i++ {
		err = call(protocol.NewRequest(protocol.ReqCreateGroup, nil, protocol.EncodeBody(protocol.NewGroupConfig(fmt.Sprint("g", i)))))
	}
	require.ErrorContains(t, err, "maxGroups")

	badFilter := &remoting.ResponseError{Code: protocol.FilterParseFailed}
	require.ErrorIs(t, call(pull(protocol.ExpressionTag, strings.Repeat("a||", 20_000))), badFilter)
	require.ErrorIs(t, call(pull(protocol.ExpressionSQL92, strings.Repeat("(", 100)+"a = 1"+strings.Repeat(")", 100))), badFilter)

	answers := make(chan *remoting.Command, 21)
	for range cap(answers) {
		require.NoError(t, conn.Go(t.Context(), pull(protocol.ExpressionTag, "*"), 0, func(response *remoting.Command, _ error) { answers <- response }))
	}
	require.Contains(t, (<-answers).Remark, "maxParkedRequests")
	require.ErrorIs(t, call(protocol.NewRequest(protocol.ReqSend, nil, make([]byte, 5_000_000))), remoting.ErrClosed)
}
