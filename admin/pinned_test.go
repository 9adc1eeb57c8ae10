package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestThePinnedListFollowsBrokersAndKeepsItsOrder(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(3))
	adm, ctx := admin.New(cluster.Client()), t.Context()
	requirePinned := func(want string) {
		t.Helper()
		values, err := adm.KV(ctx, protocol.OrderTopicKVNamespace)
		require.NoError(t, err)
		require.Equal(t, want, values["orders"])
	}
	resize := func(queues int, brokers ...string) error {
		_, err := adm.ResizeTopic(ctx, "orders", queues, admin.OnBrokers(brokers...))
		return err
	}
	require.NoError(t, adm.CreateTopic(ctx, "orders", admin.TopicConfig{WriteQueues: 2}, admin.OnBrokers("broker-b", "broker-c")))
	requirePinned("")
	require.NoError(t, adm.UpdateTopic(ctx, "orders", func(c *admin.TopicConfig) { c.Ordered = true }, admin.OnBrokers("broker-c")))
	requirePinned("broker-b:2;broker-c:2")
	require.NoError(t, adm.CreateTopic(ctx, "orders", admin.TopicConfig{WriteQueues: 1}))
	requirePinned("broker-b:2;broker-c:2;broker-a:1")

	cluster.Broker(2).Stop()
	require.Eventually(t, func() bool {
		routes, _ := adm.Routes(ctx, "orders")
		return len(routes) == 2
	}, 30*time.Second, 10*time.Millisecond)
	require.ErrorIs(t, resize(3), admin.ErrBrokerMissing)
	requirePinned("broker-b:3;broker-c:2;broker-a:3")
	require.NoError(t, resize(0, "broker-c"))
	requirePinned("broker-b:3;broker-a:3")
	require.NoError(t, adm.ForgetBroker(ctx, "broker-c"))
	require.ErrorIs(t, resize(0, "broker-c"), admin.ErrNotFound)
	require.ErrorContains(t, resize(0), "no write queue left")
	require.NoError(t, resize(0, "broker-b"))
	requirePinned("broker-a:3")
}

func TestDiagnoseFindsSettingsThatLeaveMessagesUnread(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t)
	adm, ctx := admin.New(cluster.Client()), t.Context()
	require.NoError(t, adm.CreateTopic(ctx, "sound", admin.TopicConfig{Ordered: true}))
	conn, err := remoting.Dial(ctx, cluster.Broker(0).Addr(), remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	group := protocol.NewGroupConfig("g")
	group.RetryQueues = 0
	for _, request := range []*remoting.Command{
		protocol.NewRequest(protocol.ReqCreateGroup, nil, protocol.EncodeBody(group)),
		protocol.NewRequest(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{Topic: "t", ReadQueues: 1, WriteQueues: 2, Perm: 6, Order: true}, nil),
	} {
		response, err := conn.Call(ctx, request, 0)
		require.NoError(t, err)
		require.NoError(t, protocol.ResponseErr(response, ""))
	}
	findings, err := adm.Diagnose(ctx)
	require.NoError(t, err)
	var kinds []admin.FindingKind
	for _, f := range findings {
		if f.Kind != admin.DiskNearlyFull {
			kinds = append(kinds, f.Kind)
		}
	}
	assert.Equal(t, []admin.FindingKind{admin.QueueUnreadable, admin.RetryQueuesMissing, admin.QueuesNotPinned}, kinds)
}
