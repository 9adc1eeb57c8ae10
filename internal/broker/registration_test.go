package broker

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const anyPort = "127.0.0.1:0"

func routeRequest(topic string) *remoting.Command {
	return protocol.NewRequest(protocol.ReqRoute, &protocol.RouteRequest{Topic: topic}, nil)
}

func (p *peer) route(topic string) protocol.Route {
	p.t.Helper()
	return bodyOf[protocol.Route](p.t, p.expect(protocol.Success, routeRequest(topic)))
}

func (p *peer) routes(topic string) bool {
	return receive(p.t, p.begin(routeRequest(topic))).Code == protocol.Success
}

func TestChangesAreRoutableWhenAcknowledged(t *testing.T) {
	t.Parallel()
	addr := startNameServer(t, anyPort).Addr().String()
	r, ns := newRig(t, "namesrvAddr="+addr), dial(t, addr)
	require.Equal(t, map[int64]string{0: r.broker.Addr()}, ns.route(protocol.TemplateTopic).Brokers[0].Addrs)
	ns.route(protocol.TraceTopic)

	r.send("sent", 0, "x")
	require.Equal(t, []protocol.QueueData{{BrokerName: "broker-a", Perm: 6, ReadQueues: 4, WriteQueues: 4}}, ns.route("sent").Queues)
	r.createTopic("sent", 9)
	require.EqualValues(t, 9, ns.route("sent").Queues[0].ReadQueues)
	r.join("c", consumerData("g"))
	ns.route("%RETRY%g")
	r.expect(protocol.Success, configRequest("brokerPermission=4"))
	require.Equal(t, protocol.PermRead, ns.route("sent").Queues[0].Perm)

	seen, err := r.broker.route(t.Context(), "sent")
	require.NoError(t, err)
	require.Equal(t, ns.route("sent"), seen)

	require.NoError(t, r.broker.Close())
	eventually(t, func() bool { return !ns.routes("sent") })
}

func TestDeadAndHungNameServersAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	hung, err := net.Listen("tcp", anyPort) // connections reach its backlog, and no further
	require.NoError(t, err)
	defer hung.Close()
	dead, live := startNameServer(t, anyPort), startNameServer(t, anyPort)
	r := newRig(t, fmt.Sprintf("namesrvAddr=%s;%s;%s registerBrokerTimeoutMills=3600000", hung.Addr(), dead.Addr(), live.Addr()))
	dead.Close()

	// Waiting for either each time would take 50 s or more.
	ns, deadline := dial(t, live.Addr().String()), time.Now().Add(patience)
	for i := range 200 {
		r.send(fmt.Sprint("topic", i), 0, "x")
		require.True(t, time.Now().Before(deadline))
	}
	eventually(t, func() bool { return ns.routes("topic199") })
}

func TestNameServerThatForgetsIsToldEverythingAgain(t *testing.T) {
	t.Parallel()
	ns := startNameServer(t, anyPort)
	r := newRig(t, "registerNameServerPeriod=3600000 brokerIP1=127.0.0.9 advertisedPort=20911 namesrvAddr="+ns.Addr().String())
	sent := r.send("orders", 0, "x")
	host, _, err := protocol.ParseOffsetID(string(sent.OffsetIDs))
	require.NoError(t, err)
	require.Equal(t, "127.0.0.9:20911", host.String())

	for _, conn := range ns.Conns() {
		conn.Close()
		receive(t, conn.Done())
	}
	eventually(t, func() bool { return len(ns.Conns()) == 1 })
	client := dial(t, ns.Addr().String())
	eventually(t, func() bool { return client.routes("orders") && client.routes(protocol.TemplateTopic) })
	require.Equal(t, "127.0.0.9:20911", client.route("orders").Brokers[0].Addrs[0])
}
