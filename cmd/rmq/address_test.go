package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestASecretInAURLIsTakenOnlyFromTheEnvironmentAndNeverShown(t *testing.T) {
	cluster := rmqtest.Start(t, rmqtest.WithTopic("shop%orders", 1),
		rmqtest.WithACL(rmqtest.Account{AccessKey: "application", SecretKey: "hush/hush", Publish: []string{"shop%orders"}}))
	url := "rocketmq://application:hush/hush@" + cluster.NameServer() + "/shop"
	rmq := func(args ...string) (status int, output string) {
		var out lockedBuffer
		status = run(t.Context(), args, strings.NewReader(""), &out, &out)
		require.NotContains(t, out.String(), "hush")
		return status, out.String()
	}
	status, output := rmq("send", "orders", "a", "-n", url)
	require.NotZero(t, status)
	require.Contains(t, output, "$NAMESRV_ADDR")

	t.Setenv("NAMESRV_ADDR", url)
	status, output = rmq("send", "orders", "a")
	require.Zero(t, status, output)
	_, output = rmq("broker", "--data", t.TempDir(), "--listen", "127.0.0.1:0")
	require.Contains(t, output, "takes no URL")
	_, output = rmq("broker", "--help")
	require.Contains(t, output, cluster.NameServer())

	t.Setenv("NAMESRV_ADDR", "rocketmq://application:hush")
	rmq("broker", "--help")
	status, _ = rmq("topic", "list")
	require.NotZero(t, status)
}
