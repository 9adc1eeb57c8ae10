package featuretest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func setMode(topic, group, mode string) *remoting.Command {
	return protocol.NewRequest(protocol.ReqSetRequestMode, nil, protocol.EncodeBody(protocol.RequestMode{Topic: topic, Group: group, Mode: mode}))
}

func TestAssignmentFollowsTheRequestMode(t *testing.T) {
	t.Parallel()
	listener, err := listener.Listen("127.0.0.1:0")
	require.NoError(t, err)
	nameServer, err := namesrv.Start(listener, namesrv.Config{})
	require.NoError(t, err)
	t.Cleanup(nameServer.Close)
	r := newRig(t, smallLog, func(c *broker.Config) { c.NameServers = []string{nameServer.Addr().String()} })

	join := func() {
		for _, id := range these("a", "b") {
			r.conn = r.dial()
			r.ok(protocol.ReqHeartbeat, nil, protocol.EncodeBody(protocol.Heartbeat{
				ClientID: id, Consumers: []protocol.ConsumerData{{Group: group, ConsumeType: "CONSUME_PASSIVELY", Model: protocol.ModelClustering}},
			}))
		}
	}
	ask := func(clientID string) []protocol.Assignment {
		var answer protocol.Assignments
		require.NoError(t, protocol.DecodeBody(r.ok(protocol.ReqQueryAssignment, nil, protocol.EncodeBody(protocol.QueryAssignment{
			Topic: topic, Group: group, ClientID: clientID, Strategy: "AVG", Model: protocol.ModelClustering,
		})).Body, &answer))
		return answer.Assignments
	}
	queue := func(id int32, mode string) protocol.Assignment {
		return protocol.Assignment{Queue: protocol.Queue{Topic: topic, BrokerName: r.config.BrokerName, ID: id}, Mode: mode}
	}
	pulled := []protocol.Assignment{queue(2, protocol.ModePull), queue(3, protocol.ModePull)}

	require.Nil(t, ask("b"), "an unknown group keeps what it has")
	r.expect(protocol.Success, setMode(topic, group, protocol.ModePull))
	join()
	require.Equal(t, pulled, ask("b"))
	require.Equal(t, []protocol.Assignment{}, ask("stranger"))

	r.expect(protocol.NoPermission, setMode(protocol.RetryTopic(group), group, protocol.ModePop))
	r.expect(protocol.TopicNotExist, setMode("absent", group, protocol.ModePop))
	r.expect(protocol.InvalidParameter, setMode(topic, group, "PUSH"))
	r.expect(protocol.Success, setMode(topic, group, protocol.ModePop))
	r.expireLog()
	join()
	require.Equal(t, []protocol.Assignment{queue(protocol.AllQueues, protocol.ModePop)}, ask("b"))

	r.recreateTopic()
	require.Equal(t, pulled, ask("b"))
}
