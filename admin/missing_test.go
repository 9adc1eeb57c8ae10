package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/outage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestOneOfTwoMastersIsDown(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2))
	outage.OneOfTwoMasters(t, testbed.At(cluster.NameServer(), testbed.Bundled), cluster.Broker(1).Crash)
}

func TestTheBundledNameServerReportsABrokerThatNoAdminSaw(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	began := time.Now().Truncate(time.Second)
	cluster.Broker(0).Stop()
	stopped := time.Now()
	adm, ctx := admin.New(cluster.Client()), t.Context()

	_, err := adm.DescribeTopic(ctx, "orders")
	require.NotErrorIs(t, err, rocketmq.ErrTopicNotFound)
	var partial *admin.PartialError
	require.ErrorAs(t, err, &partial)
	assert.Equal(t, cluster.Broker(0).Addr(), partial.Failures[0].Address)
	assert.WithinRange(t, partial.Failures[0].MissingSince, began, stopped)
	require.NotErrorIs(t, adm.CreateTopic(ctx, "orders", admin.TopicConfig{}), admin.ErrExists, "no broker said so")

	require.NoError(t, adm.ForgetBroker(ctx, "broker-a"))
	_, err = adm.Topics(ctx)
	assert.ErrorContains(t, err, "no broker is registered")
}

func TestAMissingBrokerOutlastsTheNameServerThatSawItGo(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2))
	adm, ctx := admin.New(cluster.Client()), t.Context()
	_, err := adm.Brokers(ctx)
	require.NoError(t, err)
	cluster.Broker(1).Stop()
	cluster.NameServerAt(0).Stop()
	cluster.NameServerAt(0).Restart()
	brokers, err := admin.New(cluster.Client()).Brokers(ctx)
	require.ErrorIs(t, err, admin.ErrBrokerMissing)
	assert.Len(t, brokers, 1)

	cluster.Broker(1).Restart()
	_, err = adm.Brokers(ctx)
	require.NoError(t, err)
	notes, err := adm.KV(ctx, "RMQ_KNOWN_BROKERS")
	require.NoError(t, err)
	assert.NotContains(t, notes["broker-b"], "missingSince", "or its next absence would date from this one")
}

func TestAMissingBrokerConcernsOnlyItsOwnClustersTopics(t *testing.T) {
	t.Parallel()
	adm, ctx := admin.New(rmqtest.Start(t, rmqtest.WithTopic("orders", 1)).Client()), t.Context()
	require.NoError(t, adm.PutKV(ctx, "RMQ_KNOWN_BROKERS", "far", `{"cluster":"other","address":"127.0.0.1:1"}`))
	_, err := adm.DescribeTopic(ctx, "orders")
	require.NoError(t, err)
	_, err = adm.Topics(ctx, admin.InCluster("DefaultCluster"))
	require.NoError(t, err)
	_, err = adm.Topics(ctx)
	assert.ErrorIs(t, err, admin.ErrBrokerMissing)
}
