package devserver_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/javaprops"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 20*time.Millisecond)
}

// startLogged returns a server, and a function that reports whether it has logged a text.
func startLogged(t *testing.T, options ...devserver.Option) (*devserver.Server, func(text string) bool) {
	log, logged := logtest.NewNullLogger()
	log.SetLevel(logrus.WarnLevel)
	srv, err := devserver.Start(t.Context(), append(options, devserver.WithLogger(log))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, srv.Close(context.Background())) })
	return srv, func(text string) bool {
		return slices.ContainsFunc(logged.AllEntries(), func(e *logrus.Entry) bool {
			line, _ := e.String()
			return strings.Contains(line, text)
		})
	}
}

// senders returns a check that a message can be sent both over remoting and over gRPC, or over neither.
func senders(t *testing.T, srv *devserver.Server) func(want bool, options ...rocketmq.Option) bool {
	grpcAddr, err := srv.ListenGRPC("127.0.0.1:0")
	require.NoError(t, err)
	sends := func(client *rocketmq.Client, err error) bool {
		require.NoError(t, err)
		defer client.Close(t.Context())
		p, err := producer.New(client, producer.WithRetries(0))
		require.NoError(t, err)
		_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("x")})
		return err == nil
	}
	return func(want bool, options ...rocketmq.Option) bool {
		options = append(options, rocketmq.WithClientID("same"), rocketmq.WithLogger(listener.Silent()))
		return sends(rocketmq.NewClient(srv.NameServer(), options...)) == want && sends(rmqgrpc.NewClient(grpcAddr.String(), options...)) == want
	}
}

func TestAccountsFollowTheirFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "plain_acl.yml")
	write := func(secret, right string) {
		require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "accounts: [{accessKey: app, secretKey: %s, defaultTopicPerm: %s}]", secret, right), 0o600))
	}
	write("first", "PUB")
	srv, logged := startLogged(t, devserver.WithACLFile(file))
	sends := senders(t, srv)
	eventually(t, func() bool { return sends(true, rocketmq.WithCredentials("app", "first")) })

	write("second", "PUBLISH")
	eventually(t, func() bool { return logged("plain_acl.yml:1: a right is") })
	eventually(t, func() bool { return sends(true, rocketmq.WithCredentials("app", "first")) })

	write("second", "PUB")
	eventually(t, func() bool { return sends(true, rocketmq.WithCredentials("app", "second")) })
	require.True(t, sends(false, rocketmq.WithCredentials("app", "first")))
}

func TestCertificatesFollowTheirFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first, err := testcert.New(dir)
	require.NoError(t, err)
	srv, logged := startLogged(t,
		devserver.WithSetting("tls.server.mode", "enforcing"), devserver.WithSetting("tls.server.need.client.auth", "require"),
		devserver.WithSetting("tls.server.certPath", first.CertFile), devserver.WithSetting("tls.server.keyPath", first.KeyFile),
		devserver.WithSetting("tls.server.trustCertPath", first.CAFile))
	sends := senders(t, srv)

	require.NoError(t, os.WriteFile(first.KeyFile, []byte("no key"), 0o600))
	eventually(t, func() bool { return logged("tls.server.keyPath") })
	eventually(t, func() bool { return sends(true, rocketmq.WithTLS(first.MutualClient())) })

	second, err := testcert.New(dir)
	require.NoError(t, err)
	eventually(t, func() bool { return sends(true, rocketmq.WithTLS(second.MutualClient())) })
	retired := first.MutualClient()
	retired.RootCAs = second.Roots
	conn, err := remoting.Dial(t.Context(), srv.Broker(), remoting.Config{TLS: retired})
	if err == nil { // TLS 1.3 reports a refused certificate only with the first answer.
		defer conn.Close()
		_, err = conn.Call(t.Context(), protocol.NewRequest(protocol.ReqBrokerConfig, nil, nil), time.Minute)
	}
	require.Error(t, err)
}

func TestSettingsChangedAtRunTimeOutliveARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(dir, "broker.conf")
	var logged func(string) bool
	// run starts the broker with a file, makes changes, and returns three of its limits.
	run := func(text, changes string, options ...devserver.Option) (limits []string) {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		var srv *devserver.Server
		srv, logged = startLogged(t, append([]devserver.Option{devserver.WithDataDir(dir), devserver.WithConfigFile(file)}, options...)...)
		defer srv.Close(t.Context())
		conn, err := remoting.Dial(t.Context(), srv.Broker(), remoting.Config{})
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Call(t.Context(), protocol.NewRequest(protocol.ReqUpdateBrokerConfig, nil, []byte(changes)), time.Minute)
		require.NoError(t, err)
		shown, err := conn.Call(t.Context(), protocol.NewRequest(protocol.ReqBrokerConfig, nil, nil), time.Minute)
		require.NoError(t, err)
		settings, err := javaprops.Parse(shown.Body)
		require.NoError(t, err)
		return []string{settings["maxTopics"], settings["maxGroups"], settings["popPollingSize"]}
	}
	run("maxTopics=100", "maxTopics=1\nmaxGroups=2\npopPollingSize=3")
	require.Equal(t, []string{"1", "2", "3"}, run("maxTopics=100\ntraceOn=false", ""))
	require.True(t, logged("maxGroups=2 maxTopics=1 popPollingSize=3"))

	require.Equal(t, []string{"101", "2", "3"}, run("maxTopics=101", ""), "the file has another value")
	require.Equal(t, []string{"100", "25000", "3"}, run("maxTopics=100\nmaxGroups=25000", ""), "the file names the default")
	require.Equal(t, []string{"50000", "25000", "7"}, run("", "", devserver.WithSetting("popPollingSize", "7")))
	require.Equal(t, []string{"50000", "25000", "1024"}, run("", ""), "what was replaced does not come back")
	require.False(t, logged("run time"))
}
