package namesrv_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const patience = 30 * time.Second

func start(t *testing.T, cfg namesrv.Config) *namesrv.NameServer {
	ln, err := listener.Listen("127.0.0.1:0")
	require.NoError(t, err)
	n, err := namesrv.Start(ln, cfg)
	require.NoError(t, err)
	t.Cleanup(n.Close)
	return n
}

type peer struct {
	*remoting.Conn
	t *testing.T
}

func dial(t *testing.T, n *namesrv.NameServer) peer {
	conn, err := remoting.Dial(t.Context(), n.Addr().String(), remoting.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return peer{conn, t}
}

func (p peer) call(code int32, header protocol.Header, body []byte) *remoting.Command {
	response, err := p.Call(p.t.Context(), protocol.NewRequest(code, header, body), patience)
	require.NoError(p.t, err)
	return response
}

func (p peer) ok(code int32, header protocol.Header, body []byte) *remoting.Command {
	response := p.call(code, header, body)
	require.NoError(p.t, protocol.ResponseErr(response, ""))
	return response
}

func get[T any](p peer, code int32, header protocol.Header) (body T) {
	require.NoError(p.t, protocol.DecodeBody(p.ok(code, header, nil).Body, &body))
	return body
}

func (p peer) route(topic string) protocol.Route {
	return get[protocol.Route](p, protocol.ReqRoute, &protocol.RouteRequest{Topic: topic})
}

func (p peer) hasRoute(topic string) bool {
	return p.call(protocol.ReqRoute, &protocol.RouteRequest{Topic: topic}, nil).Code != protocol.TopicNotExist
}

type broker struct {
	protocol.RegisterBrokerRequest
	version protocol.DataVersion
	queues  int32
}

func newBroker(name string, id int64, addr string) broker {
	return broker{RegisterBrokerRequest: protocol.RegisterBrokerRequest{Cluster: "c", BrokerName: name, BrokerID: id, Addr: addr, HAAddr: addr + "0"}, queues: 4}
}

func (b broker) identity() *protocol.BrokerIdentity {
	return &protocol.BrokerIdentity{Cluster: b.Cluster, BrokerName: b.BrokerName, Addr: b.Addr, BrokerID: b.BrokerID}
}

func (p peer) register(b broker, topics ...string) *remoting.Command {
	table := protocol.TopicTable{Version: b.version, Topics: make(map[string]protocol.TopicConfig)}
	for _, name := range topics {
		table.Topics[name] = protocol.TopicConfig{Name: name, ReadQueues: b.queues, WriteQueues: b.queues, Perm: 6}
	}
	return p.call(protocol.ReqRegisterBroker, &b.RegisterBrokerRequest, protocol.EncodeBody(protocol.Registration{Table: table}))
}

func TestRoutesAndListings(t *testing.T) {
	t.Parallel()
	p := dial(t, start(t, namesrv.Config{}))
	a, b := newBroker("a", 0, "h:1"), newBroker("b", 0, "h:2")
	b.Cluster = "other"
	require.Equal(t, protocol.SystemError, p.register(a, "alone").Code)
	p.register(b, "shared", "onB")
	p.register(a, "shared", "onA")
	p.register(a, "later")

	require.JSONEq(t, `{"filterServerTable":{},"brokerDatas":[
		{"cluster":"c","brokerName":"a","brokerAddrs":{"0":"h:1"},"enableActingMaster":false},
		{"cluster":"other","brokerName":"b","brokerAddrs":{"0":"h:2"},"enableActingMaster":false}],"queueDatas":[
		{"brokerName":"a","perm":6,"readQueueNums":4,"writeQueueNums":4,"topicSysFlag":0},
		{"brokerName":"b","perm":6,"readQueueNums":4,"writeQueueNums":4,"topicSysFlag":0}]}`,
		string(p.ok(protocol.ReqRoute, &protocol.RouteRequest{Topic: "shared"}, nil).Body))
	require.Equal(t, map[string][]string{"c": {"a"}, "other": {"b"}}, get[protocol.ClusterInfo](p, protocol.ReqClusterInfo, nil).Clusters)
	require.Equal(t, []string{"later", "onA", "onB", "shared"}, get[protocol.TopicList](p, protocol.ReqAllTopics, nil).Topics)
	require.Equal(t, []string{"onB", "shared"}, get[protocol.TopicList](p, protocol.ReqClusterTopics, &protocol.ClusterRequest{Cluster: "other"}).Topics)
	require.Equal(t, protocol.TopicList{Topics: []string{"a", "b", "c", "other"}, BrokerAddr: "h:2"}, get[protocol.TopicList](p, protocol.ReqSystemTopics, nil))

	p.ok(protocol.ReqDeleteRoute, &protocol.DeleteRouteRequest{Topic: "shared", Cluster: "c"}, nil)
	require.Len(t, p.route("shared").Queues, 1)
	p.ok(protocol.ReqDeleteRoute, &protocol.DeleteRouteRequest{Topic: "shared"}, nil)
	require.False(t, p.hasRoute("shared"))

	queues := []protocol.QueueData{{BrokerName: "a", ReadQueues: 2}, {BrokerName: "unknown"}}
	p.ok(protocol.ReqRegisterTopic, &protocol.TopicRequest{Topic: "single"}, protocol.EncodeBody(protocol.Route{Queues: queues}))
	require.Equal(t, queues[:1], p.route("single").Queues)
	require.Equal(t, protocol.NotSupported, p.call(protocol.ReqSend, nil, nil).Code)
	require.Contains(t, p.call(protocol.ReqRoute, nil, nil).Remark, "topic is missing")
	a.BodyCRC = 1
	require.Contains(t, p.register(a, "x", "y").Remark, "checksum")
}

func TestReplicaGroup(t *testing.T) {
	t.Parallel()
	p := dial(t, start(t, namesrv.Config{}))
	master, slave := newBroker("a", 0, "h:1"), newBroker("a", 1, "h:2")
	slave.queues = 9
	p.register(master, "t", "u")
	reply := p.register(slave, "t", "u")
	require.Equal(t, "h:1", reply.Fields.Get("masterAddr"))
	require.Equal(t, "h:10", reply.Fields.Get("haServerAddr"))
	require.EqualValues(t, 4, p.route("t").Queues[0].ReadQueues)
	members := func() map[int64]string {
		return get[protocol.BrokerMembers](p, protocol.ReqBrokerMembers, &protocol.BrokerNameRequest{BrokerName: "a"}).Group.Addrs
	}
	require.Equal(t, map[int64]string{0: "h:1", 1: "h:2"}, members())

	slave.BrokerID, slave.version.StateVersion = 0, 2
	p.register(slave, "t", "u")
	require.Equal(t, map[int64]string{0: "h:2"}, members())
	require.Contains(t, p.register(master, "t", "u").Remark, "newer state version")
	master.BrokerID = 1
	p.register(master, "t", "u")

	p.ok(protocol.ReqUnregisterBroker, slave.identity(), nil)
	require.Equal(t, map[int64]string{1: "h:1"}, p.route("t").Brokers[0].Addrs)
	p.ok(protocol.ReqUnregisterBroker, master.identity(), nil)
	require.False(t, p.hasRoute("t"))
	require.Empty(t, members())
}

func TestABrokerLeavesWithItsLatestConnectionOrBySilence(t *testing.T) {
	t.Parallel()
	n := start(t, namesrv.Config{ScanInterval: time.Millisecond})
	client, old, latest := dial(t, n), dial(t, n), dial(t, n)
	b := newBroker("a", 0, "h:1")
	old.register(b, "t", "u")
	latest.register(b, "t", "u")
	require.True(t, client.hasRoute("t"))
	old.Close()
	require.Eventually(t, func() bool { return len(n.Conns()) == 2 }, patience, time.Millisecond)
	require.True(t, client.hasRoute("t"))
	latest.Close()
	require.Eventually(t, func() bool { return !client.hasRoute("t") }, patience, time.Millisecond)

	b.TimeoutMillis = 20
	require.Equal(t, protocol.Success, client.register(b, "t", "u").Code)
	require.Eventually(t, func() bool { return !client.hasRoute("t") }, patience, time.Millisecond)
}

func TestWipedPermissionHoldsUntilTheDataChanges(t *testing.T) {
	t.Parallel()
	p, b := dial(t, start(t, namesrv.Config{})), newBroker("a", 0, "h:1")
	changed := func() string {
		return p.ok(protocol.ReqDataVersion, b.identity(), protocol.EncodeBody(b.version)).Fields.Get("changed")
	}
	perm := func() int32 { return p.route("t").Queues[0].Perm }
	name := &protocol.BrokerNameRequest{BrokerName: "a"}
	require.Equal(t, "true", changed())
	p.register(b, "t", "u")
	require.Equal(t, "false", changed())
	p.ok(protocol.ReqBrokerHeartbeat, b.identity(), nil)

	require.Equal(t, "2", p.ok(protocol.ReqWipeWritePerm, name, nil).Fields.Get("wipeTopicCount"))
	p.register(b, "t", "u")
	require.EqualValues(t, 4, perm())
	require.Equal(t, "2", p.ok(protocol.ReqAddWritePerm, name, nil).Fields.Get("addTopicCount"))
	require.EqualValues(t, 6, perm())

	p.ok(protocol.ReqWipeWritePerm, name, nil)
	b.version.Counter++
	require.Equal(t, "true", changed())
	p.register(b, "t", "u")
	require.EqualValues(t, 6, perm())
}

func TestKVSurvivesARestartAndOrdersTopics(t *testing.T) {
	t.Parallel()
	cfg := namesrv.Config{KVFile: filepath.Join(t.TempDir(), "new", "kv.json")}
	entry := &protocol.KVRequest{Namespace: protocol.OrderTopicKVNamespace, Key: "t", Value: "a:4"}
	first := start(t, cfg)
	dial(t, first).ok(protocol.ReqPutKV, entry, nil)
	first.Close()

	p := dial(t, start(t, cfg))
	require.Equal(t, "a:4", p.ok(protocol.ReqGetKV, entry, nil).Fields.Get("value"))
	require.Equal(t, map[string]string{"t": "a:4"}, get[protocol.KVTable](p, protocol.ReqListKV, entry).Table)
	require.JSONEq(t, `{"table":{"t":"a:4"}}`, string(p.register(newBroker("a", 0, "h:1"), "t", "u").Body))
	require.Equal(t, "a:4", p.route("t").OrderConfig)
	p.ok(protocol.ReqUpdateNameServerConfig, nil, []byte("orderMessageEnable=false\n"))
	require.Empty(t, p.route("t").OrderConfig)
	require.Equal(t, protocol.NoPermission, p.call(protocol.ReqUpdateNameServerConfig, nil, []byte("kvConfigPath=elsewhere")).Code)
	p.ok(protocol.ReqUpdateNameServerConfig, nil, []byte("orderMessageEnable=true\n"))
	require.Contains(t, string(p.ok(protocol.ReqNameServerConfig, nil, nil).Body), "orderMessageEnable=true")
	require.Equal(t, "a:4", p.route("t").OrderConfig)

	huge := &protocol.KVRequest{Namespace: "n", Key: "k", Value: strings.Repeat("\x00", 200_000)} // stored as six bytes each
	require.Contains(t, p.call(protocol.ReqPutKV, huge, nil).Remark, "table would pass its limit")
	p.ok(protocol.ReqDeleteKV, entry, nil)
	require.Equal(t, protocol.QueryNotFound, p.call(protocol.ReqGetKV, entry, nil).Code)
	require.Equal(t, protocol.QueryNotFound, p.call(protocol.ReqListKV, huge, nil).Code)

	require.NoError(t, os.WriteFile(cfg.KVFile, []byte(`{"format":2,"namespaces":[]}`), 0o600))
	ln, err := listener.Listen("127.0.0.1:0")
	require.NoError(t, err)
	_, err = namesrv.Start(ln, cfg)
	require.ErrorContains(t, err, "its format is 2")
}

func TestLimitsRefuseAndKeepWhatIsThere(t *testing.T) {
	t.Parallel()
	p := dial(t, start(t, namesrv.Config{}))
	for i := range 4096 {
		name := strconv.Itoa(i)
		require.Equal(t, protocol.Success, p.register(newBroker(name, 0, name+":1")).Code)
	}
	require.Contains(t, p.register(newBroker("a", 0, "a:1"), "t", "u").Remark, "limit of 4096 brokers")
	require.False(t, p.hasRoute("t"))
	require.Equal(t, protocol.Success, p.register(newBroker("7", 0, "7:1"), "t", "u").Code)
	require.True(t, p.hasRoute("t"))
}
