package broker

import (
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/clients"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func membersRequest(group string) *remoting.Command {
	return protocol.NewRequest(protocol.ReqGroupMembers, &protocol.GroupRequest{Group: group}, nil)
}

func TestMembersHearOfEachChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	g := consumerData("g", tagged("orders", "*", 1))
	hears := func(want ...string) {
		t.Helper()
		require.Equal(t, "g", r.nextAsked(protocol.ReqMembersChanged).Fields.Get("consumerGroup"))
		require.Equal(t, want, bodyOf[protocol.GroupMembers](t, r.expect(protocol.Success, membersRequest("g"))).ClientIDs)
	}
	r.refused(protocol.SystemError, "no consumer", membersRequest("g"))
	r.join("b", g)
	hears("b")
	r.ok(protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: "%RETRY%g"})

	a, twin := r.dial(), r.dial()
	a.join("a", g)
	hears("a", "b")
	twin.join("a", g)
	hears("a", "b")
	twin.conn.Close()
	hears("a", "b")
	a.join("a", consumerData("g", tagged("orders", "*", 2), tagged("refunds", "*", 2)))
	hears("a", "b")
	a.ok(protocol.ReqUnregisterClient, &protocol.UnregisterClientRequest{ClientID: "a", ConsumerGroup: "g"})
	hears("b")
	require.Equal(t, map[string]int{"producers": 2}, r.broker.Snapshot().Producers)
}

func TestOneConnectionCannotJoinWithoutLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	heartbeat := protocol.Heartbeat{ClientID: "c"}
	for i := range clients.MaxGroupsPerConnection + 1 {
		heartbeat.Producers = append(heartbeat.Producers, protocol.ProducerData{Group: strconv.Itoa(i)})
	}
	r.refused(protocol.InvalidParameter, "may join", bodyRequest(protocol.ReqHeartbeat, heartbeat))
	require.Empty(t, r.broker.Snapshot().Producers)
}

func TestSilentMemberExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t, "channelExpiredTimeout=1")
	r.join("silent", consumerData("g"))
	eventually(t, func() bool { return len(r.broker.Snapshot().Consumers) == 0 })
}

func TestGroupsThatMayNotConsume(t *testing.T) {
	t.Parallel()
	r := newRig(t, "autoCreateSubscriptionGroup=false maxGroups=1")
	r.send("orders", 0, "a")
	pull := pullRequest(pullHeader("orders", 0, 0))
	broadcaster := consumerData("g")
	broadcaster.Model = protocol.ModelBroadcasting
	r.join("c", broadcaster)
	r.refused(protocol.GroupNotExist, "create it", pull)
	r.refused(protocol.SystemError, "does not exist", membersRequest("g"))

	group := protocol.NewGroupConfig("g")
	group.ConsumeEnabled = false
	r.expect(protocol.Success, bodyRequest(protocol.ReqCreateGroup, group))
	r.refused(protocol.NoPermission, "consumeEnable", pull)
	group.ConsumeEnabled, group.BroadcastEnabled = true, false
	r.expect(protocol.Success, bodyRequest(protocol.ReqCreateGroup, group))
	r.expect(protocol.Success, pull)
	r.join("c", broadcaster)
	r.refused(protocol.NoPermission, "consumeBroadcastEnable", pull)

	r.refused(protocol.NoPermission, "maxGroups", bodyRequest(protocol.ReqCreateGroup, protocol.NewGroupConfig("second")))
	r.expect(protocol.Success, configRequest("autoCreateSubscriptionGroup=true"))
	r.refused(protocol.NoPermission, "maxGroups", commitRequest("second", "orders", 0, 1))
	r.commit(protocol.ToolsConsumerGroup, "orders", 0, 1)
}

func TestLocksOutliveTheirConnection(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createTopic("orders", 4)
	q0, q1 := protocol.Queue{Topic: "orders", BrokerName: "broker-a"}, protocol.Queue{Topic: "orders", BrokerName: "broker-a", ID: 1}
	lock := func(p *peer, code int32, client string, queues ...protocol.Queue) *remoting.Command {
		return p.expect(protocol.Success, bodyRequest(code, protocol.LockQueues{Group: "g", ClientID: client, Queues: queues}))
	}
	first := r.dial()
	lock(first, protocol.ReqLockQueues, "a", q0)
	first.conn.Close()
	eventually(t, func() bool { return r.broker.Snapshot().Connections == 1 })
	require.Equal(t, []protocol.Queue{q1}, bodyOf[protocol.LockedQueues](t, lock(r.peer, protocol.ReqLockQueues, "b", q0, q1)).Queues)
	lock(r.peer, protocol.ReqUnlockQueues, "a", q0)
	require.Equal(t, []protocol.Queue{q0, q1}, bodyOf[protocol.LockedQueues](t, lock(r.peer, protocol.ReqLockQueues, "b", q0, q1)).Queues)
}

func TestRelays(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	id := string(r.send("orders", 0, "again").OffsetIDs)
	info := protocol.NewRequest(protocol.ReqRunningInfo, &protocol.RunningInfoRequest{Group: "g", ClientID: "c", Stacks: true}, nil)
	r.refused(protocol.SystemError, "not online", info)

	consumer := r.dial()
	consumer.join("c", consumerData("g"))
	consumer.answers <- protocol.NewResponse(protocol.Success, nil, []byte("its info"))
	require.Equal(t, "its info", string(r.expect(protocol.Success, info).Body))
	require.Equal(t, "true", consumer.nextAsked(protocol.ReqRunningInfo).Fields.Get("jstackEnable"))

	consumer.answers <- protocol.Refusal(protocol.SystemError, "not a push consumer")
	r.refused(protocol.SystemError, "not a push consumer",
		protocol.NewRequest(protocol.ReqConsumeDirectly, &protocol.ConsumeDirectlyRequest{Group: "g", ClientID: "c", OffsetID: id}, nil))
	direct := consumer.nextAsked(protocol.ReqConsumeDirectly)
	require.Equal(t, "again", bodiesOf(t, direct))
	require.Equal(t, "broker-a", direct.Fields.Get("brokerName"))

	held := protocol.QueueMap[int64]{{Topic: "orders", BrokerName: "broker-a"}: 7}
	consumer.answers <- bodyResponse(protocol.ReportedOffsets{Offsets: held})
	reported := bodyOf[protocol.ClientOffsets](t, r.ok(protocol.ReqClientOffsets, &protocol.TopicGroupRequest{Topic: "orders", Group: "g"}))
	require.Equal(t, map[string]protocol.QueueMap[int64]{"c": held}, reported.Clients)

	consumer.nextAsked(protocol.ReqReportOffsets)
	unanswered := r.begin(info)
	consumer.nextAsked(protocol.ReqRunningInfo)
	consumer.conn.Close()
	require.Equal(t, protocol.SystemError, receive(t, unanswered).Code)
}

func TestMadeUpQueuesTakeNoLocks(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createTopic("orders", 1)
	queues := []protocol.Queue{{Topic: "orders"}, {Topic: "orders", ID: 1 << 20}, {Topic: "orders", ID: -1}, {Topic: "unknown"}}
	response := r.expect(protocol.Success, bodyRequest(protocol.ReqLockQueues, protocol.LockQueues{Group: "g", ClientID: "c", Queues: queues}))
	require.Equal(t, queues[:1], bodyOf[protocol.LockedQueues](t, response).Queues)
}

func TestAHeartbeatFailsIfItsGroupCannotBeStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createTopic("orders", 1)
	r.disk.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpWrite {
			return errors.New("planted")
		}
		return nil
	})
	r.refused(protocol.ServiceNotAvailable, "planted", bodyRequest(protocol.ReqHeartbeat, protocol.Heartbeat{ClientID: "c", Consumers: []protocol.ConsumerData{consumerData("g")}}))
	r.join("producer")
	r.disk.SetFault(nil)
	r.join("c", consumerData("g"))
	require.NotNil(t, r.broker.catalog.topic("%RETRY%g"))
}
