package instance

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestGoAwayMovesToANewConnectionAndLetsTheOldOneFinish(t *testing.T) {
	var refusals atomic.Int32
	server := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		switch {
		case request.Code == protocol.ReqPull:
			return nil
		case refusals.Dec() >= 0:
			return protocol.Refusal(protocol.GoAway, "stopping")
		}
		return scripted.Accept(request)
	})
	in := start(t, nil)
	parked, withdraw := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		_, err := in.Call(parked, server.Addr, protocol.NewRequest(protocol.ReqPull, nil, nil))
		ended <- err
	}()
	eventually(t, func() bool { return server.Count(protocol.ReqPull) == 1 })

	refusals.Store(1)
	_, err := in.Do(t.Context(), server.Addr, pingRequest())
	require.NoError(t, err)
	require.Equal(t, 2, server.Connections())
	withdraw()
	require.ErrorIs(t, <-ended, context.Canceled)
	eventually(t, func() bool { return server.Connections() == 1 })

	refusals.Store(3)
	_, err = in.Do(t.Context(), server.Addr, pingRequest())
	require.ErrorIs(t, err, &remoting.ResponseError{Code: protocol.GoAway})
	require.EqualValues(t, 1, refusals.Load(), "it is sent twice at most")
}

func TestAProxysBrokersAreReachedAtTheAddressThatWasDialled(t *testing.T) {
	advertised := scripted.Route(2, "127.0.0.1:1", "127.0.0.1:1")
	advertised.Brokers[0].Addrs[1] = "127.0.0.1:1"
	proxy := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		if request.Code != protocol.ReqRoute {
			return protocol.Refusal(protocol.NotSupported, "not supported")
		}
		response := protocol.NewResponse(protocol.Success, nil, protocol.EncodeBody(advertised))
		if request.Fields.Get("topic") != "orders" {
			response = noTopic(request)
		}
		response.Fields.Add(protocol.PropTraceOn, "false")
		return response
	})
	in := start(t, nil, proxy)
	require.NoError(t, in.Ping(t.Context()))
	for _, b := range mustRoute(t, in, "orders").Brokers {
		require.Equal(t, map[int64]string{protocol.MasterID: proxy.Addr}, b.Addrs)
	}

	_, err := in.Route(t.Context(), "new")
	require.ErrorIs(t, err, ErrTopicNotFound)
	in.AssumeQueue("new", "broker-b")
	require.Equal(t, []protocol.Queue{{Topic: "new", BrokerName: "broker-b"}}, mustRoute(t, in, "new").Readable)
}

func TestAStaticQueueIsServedByTheBrokerWithTheHighestEpoch(t *testing.T) {
	t.Parallel()
	data := scripted.Route(8, "127.0.0.1:1", "127.0.0.1:2")
	data.StaticMappings = map[string]protocol.StaticMapping{
		"broker-a": {BrokerName: "broker-a", Scope: "__global__", Epoch: 2, TotalQueues: 3, Queues: map[int32]int32{1: 5}},
		"broker-b": {BrokerName: "broker-b", Scope: "__global__", Epoch: 1, TotalQueues: 3, Queues: map[int32]int32{0: 0, 1: 1}},
	}
	route, err := newRoute("t", data)
	require.NoError(t, err)
	var hosts []string
	for id, q := range route.Readable {
		require.Equal(t, protocol.Queue{Topic: "t", BrokerName: "__syslo__global__", ID: int32(id)}, q)
		hosts = append(hosts, route.Host(q))
	}
	require.Equal(t, []string{"broker-b", "broker-a", "__syslo__global__"}, hosts)
	_, err = route.Master(hosts[2])
	require.ErrorIs(t, err, ErrQueueUnavailable)
}
