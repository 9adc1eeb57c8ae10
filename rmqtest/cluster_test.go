package rmqtest_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

var shared *rmqtest.Shared

// The leak check is a user's, with no exceptions.
func TestMain(m *testing.M) {
	var err error
	if shared, err = rmqtest.StartShared(rmqtest.WithTopic("shared", 1)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	goleak.VerifyTestMain(closing{m})
}

type closing struct{ *testing.M }

func (m closing) Run() int {
	defer shared.Close()
	return m.M.Run()
}

// routed lists the brokers in a topic's route, as a new client sees it.
func routed(t *testing.T, cluster *rmqtest.Cluster, topic string) (names []string) {
	route, err := convert.Instance(cluster.Client()).Route(t.Context(), topic)
	require.NoError(t, err)
	for _, b := range route.Brokers {
		names = append(names, b.Name)
	}
	return names
}

func TestServersComeAndGo(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithNameServers(2), rmqtest.WithTopic("orders", 2))
	require.Len(t, strings.Split(cluster.NameServer(), ";"), 2)
	require.Equal(t, []string{"broker-a", "broker-b"}, routed(t, cluster, "orders"))

	require.Equal(t, "broker-c", cluster.AddBroker().Name())
	cluster.Broker(0).Crash()
	cluster.Broker(1).Stop()
	require.Equal(t, []string{"broker-c"}, routed(t, cluster, "orders"))
	_, err := net.Dial("tcp", cluster.Broker(0).Addr())
	require.Error(t, err)

	cluster.NameServerAt(0).Crash()
	cluster.Broker(0).Restart()
	cluster.NameServerAt(0).Restart()
	cluster.NameServerAt(1).Stop()
	require.Equal(t, []string{"broker-a", "broker-c"}, routed(t, cluster, "orders"))
	require.Empty(t, cluster.Messages("orders"))
}
