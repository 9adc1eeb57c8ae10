package broker

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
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

	seen, err := r.broker.registrar.Route(t.Context(), "sent")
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

func TestTopicsThatGoLeaveTheRoutes(t *testing.T) {
	t.Parallel()
	addr := startNameServer(t, anyPort).Addr().String()
	r, ns := newRig(t, "namesrvAddr="+addr), dial(t, addr)
	newRig(t, "brokerName=broker-b namesrvAddr="+addr)
	retries := protocol.PopRetryV1.Topic("g", "orders")
	for _, name := range []string{"orders", retries, "kept"} {
		r.createTopic(name, 1)
	}
	r.commit("g", "orders", 0, 0)

	r.ok(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: "orders"})
	require.Equal(t, []bool{false, false, true}, []bool{ns.routes("orders"), ns.routes(retries), ns.routes("kept")})
	r.expect(protocol.Success, configRequest("autoCreateTopicEnable=false"))
	left := ns.route(protocol.TemplateTopic).Brokers
	require.Len(t, left, 1)
	require.Equal(t, "broker-b", left[0].BrokerName)
}

func TestAdvertisedNamesAndIPv6(t *testing.T) {
	t.Parallel()
	for host, want := range map[string][2]string{
		"localhost": {"localhost:20911", "127.0.0.1:20911"},
		"[::1]":     {"::1:20911", "[::1]:20911"},
	} {
		addr := startNameServer(t, anyPort).Addr().String()
		r := newRig(t, "advertisedPort=20911 brokerIP1="+host+" namesrvAddr="+addr)
		inID, _, err := protocol.ParseOffsetID(string(r.send("orders", 0, "x").OffsetIDs))
		require.NoError(t, err)
		require.Equal(t, want, [2]string{dial(t, addr).route("orders").Brokers[0].Addrs[0], inID.String()})
		require.Equal(t, inID, r.records("orders", 0)[0].StoreHost)
	}
}

func TestPopAssignmentsSpanBrokers(t *testing.T) {
	t.Parallel()
	settings := "defaultMessageRequestMode=POP namesrvAddr=" + startNameServer(t, anyPort).Addr().String()
	r := newRig(t, settings)
	r.createTopic("jobs", 2)
	newRig(t, settings+" brokerName=broker-b").createTopic("jobs", 3)
	r.join("c", consumerData("g"))
	got := bodyOf[protocol.Assignments](t, r.expect(protocol.Success, bodyRequest(protocol.ReqQueryAssignment, protocol.QueryAssignment{
		Group: "g", Topic: "jobs", ClientID: "c", Strategy: "AVG", Model: protocol.ModelClustering,
	})))
	require.Equal(t, []protocol.Assignment{
		{Queue: protocol.Queue{Topic: "jobs", BrokerName: "broker-a", ID: protocol.AllQueues}, Mode: protocol.ModePop},
		{Queue: protocol.Queue{Topic: "jobs", BrokerName: "broker-b", ID: protocol.AllQueues}, Mode: protocol.ModePop},
	}, got.Assignments)
}
