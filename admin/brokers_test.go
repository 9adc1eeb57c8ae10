package admin_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestBrokerStatsWaitForApachesFirstSample(t *testing.T) {
	t.Parallel()
	peer := scripted.Start(t, scripted.Accept)
	bodies := map[int32][]byte{
		protocol.ReqClusterInfo:   protocol.EncodeBody(protocol.ClusterInfo{Brokers: map[string]protocol.BrokerData{"broker-a": scripted.Route(1, peer.Addr).Brokers[0]}}),
		protocol.ReqBrokerRuntime: protocol.EncodeBody(protocol.KVTable{Table: map[string]string{"brokerVersionDesc": "V4_9_7"}}),
	}
	sampled := false
	peer.Follow(func(request *remoting.Command) *remoting.Command {
		if request.Code == protocol.ReqBrokerRuntime && !sampled {
			sampled = true
			return protocol.Refusal(protocol.SystemError, "java.util.NoSuchElementException, java.base/java.util.LinkedList.getLast(LinkedList.java:261)")
		}
		return protocol.NewResponse(protocol.Success, nil, bodies[request.Code])
	})
	client, err := rocketmq.NewClient(peer.Addr)
	require.NoError(t, err)
	defer client.Close(context.Background())

	stats, err := admin.New(client).BrokerStats(t.Context())
	require.NoError(t, err)
	require.Equal(t, "V4_9_7", stats[0].Version)
}
