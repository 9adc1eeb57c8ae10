package admin_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestALargeListingIsPartialAndNamesTheHungBroker(t *testing.T) {
	t.Parallel()
	const topics, groups = 1000, 2300
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2))
	conn, err := remoting.Dial(t.Context(), cluster.Broker(0).Addr(), remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	for i := range topics + groups {
		request := protocol.NewRequest(protocol.ReqCreateGroup, nil, protocol.EncodeBody(protocol.NewGroupConfig(fmt.Sprint("g", i))))
		if i >= groups {
			request = protocol.NewRequest(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{Topic: fmt.Sprint("t", i), ReadQueues: 1, WriteQueues: 1, Perm: 6}, nil)
		}
		response, err := conn.Call(t.Context(), request, 0)
		require.NoError(t, err)
		require.NoError(t, protocol.ResponseErr(response, ""))
	}
	hung := cluster.Broker(1)
	hung.On(rmqtest.Any).Hang()
	adm := admin.New(cluster.Client(rocketmq.WithRequestTimeout(2 * time.Second)))
	requireHung := func(t *testing.T, err error) {
		var partial *admin.PartialError
		require.ErrorAs(t, err, &partial)
		require.Len(t, partial.Failures, 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "broker "+hung.Name())
	}
	t.Run("topics", func(t *testing.T) {
		t.Parallel()
		listed, err := adm.Topics(t.Context())
		requireHung(t, err)
		assert.Len(t, slices.DeleteFunc(listed, func(t admin.Topic) bool { return t.System }), topics)
	})
	t.Run("groups", func(t *testing.T) {
		t.Parallel()
		listed, err := adm.Groups(t.Context())
		requireHung(t, err)
		assert.Len(t, slices.DeleteFunc(listed, func(g admin.Group) bool { return g.System }), groups)
	})
	t.Run("diagnosis", func(t *testing.T) {
		t.Parallel()
		findings, err := adm.Diagnose(t.Context())
		require.NoError(t, err)
		require.NotEmpty(t, findings)
		assert.Equal(t, admin.BrokerUnreachable, findings[0].Kind)
		assert.Contains(t, findings[0].Detail, hung.Addr())
		assert.Contains(t, findings[0].Detail, "brokerIP1")
	})
}

func TestChangesReachEveryNameServer(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithNameServers(2), rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 1), rmqtest.WithTopic("gone", 1))
	adm, wiped := admin.New(cluster.Client()), cluster.Broker(0).Name()
	require.NoError(t, adm.DeleteTopic(t.Context(), "gone"))
	require.NoError(t, adm.PutKV(t.Context(), "n", "k", "v"))
	require.NoError(t, adm.WipeWritePermission(t.Context(), wiped))
	for i := range 2 {
		client, err := rocketmq.NewClient(cluster.NameServerAt(i).Addr())
		require.NoError(t, err)
		defer client.Close(t.Context())
		alone := admin.New(client)
		_, err = alone.Routes(t.Context(), "gone")
		require.ErrorIs(t, err, rocketmq.ErrTopicNotFound)
		values, err := alone.KV(t.Context(), "n")
		require.NoError(t, err)
		assert.Equal(t, "v", values["k"])
		routes, err := alone.Routes(t.Context(), "orders")
		require.NoError(t, err)
		assert.Equal(t, []bool{true, false}, []bool{routes[0].Config.DenyWrites, routes[1].Config.DenyWrites})
	}
	require.NoError(t, adm.RestoreWritePermission(t.Context(), wiped))
	routes, err := adm.Routes(t.Context(), "orders", admin.OnBrokers(wiped))
	require.NoError(t, err)
	assert.False(t, routes[0].Config.DenyWrites)

	cluster.NameServerAt(1).Stop()
	assert.ErrorContains(t, adm.PutKV(t.Context(), "n", "k", "w"), "NameServer "+cluster.NameServerAt(1).Addr())
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 4))
	adm, ctx := admin.New(cluster.Client()), t.Context()
	assert.ErrorContains(t, adm.CreateTopic(ctx, "a.b", admin.TopicConfig{}), `holds '.'`)
	assert.ErrorContains(t, adm.UpdateTopic(ctx, "orders", func(c *admin.TopicConfig) { c.ReadQueues = 2 }), "never be read")
	assert.ErrorContains(t, adm.DeleteTopic(ctx, "orders", admin.OnBrokers(cluster.Broker(0).Name())), "whole cluster")
	assert.ErrorIs(t, adm.CreateTopic(ctx, "new", admin.TopicConfig{}, admin.InCluster("other")), admin.ErrNotFound)
	assert.ErrorContains(t, adm.UpdateTopic(ctx, "orders", func(*admin.TopicConfig) { panic("boom") }), "panic: boom")
	require.NoError(t, adm.CreateGroup(ctx, "g", admin.GroupConfig{}))
	assert.ErrorContains(t, adm.UpdateGroup(ctx, "g", func(*admin.GroupConfig) { panic("boom") }), "panic: boom")
	_, err := adm.ResetOffsets(ctx, "g", "orders", admin.Position{})
	assert.ErrorContains(t, err, "no position")
	_, err = adm.Users(ctx)
	assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
}
