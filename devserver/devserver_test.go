package devserver_test

import (
	"context"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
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
	require.NoError(t, srv.Close(t.Context()))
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
