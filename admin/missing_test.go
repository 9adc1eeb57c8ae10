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
	_, err = adm.DescribeTopic(ctx, "orders")
	assert.ErrorContains(t, err, "no broker is registered")
}

// stopWithoutTrace stops a broker as under Apache's NameServer, which keeps no sign of it.
func stopWithoutTrace(cluster *rmqtest.Cluster, broker int) {
	cluster.Broker(broker).Stop()
	cluster.NameServerAt(0).Stop()
	cluster.NameServerAt(0).Restart()
}

func TestReadsWriteNothingAndAnAdminRemembersWhatItSaw(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 1))
	watcher, ctx := admin.New(cluster.Client()), t.Context()
	look := func() error {
		_, err := watcher.Trace(ctx, "k")
		_, diagnosisErr := watcher.Diagnose(ctx)
		require.NoError(t, diagnosisErr)
		return err
	}
	require.NoError(t, look())
	stopWithoutTrace(cluster, 1)
	require.ErrorIs(t, look(), admin.ErrBrokerMissing)
	notes, err := watcher.KV(ctx, "RMQ_KNOWN_BROKERS")
	require.NoError(t, err)
	assert.Empty(t, notes)

	for range 2 {
		require.NoError(t, admin.New(cluster.Client()).ForgetBroker(ctx, "broker-b"))
		require.NoError(t, look(), "another program has forgotten it")
		cluster.Broker(1).Restart()
		require.NoError(t, look())
		stopWithoutTrace(cluster, 1)
		require.ErrorIs(t, look(), admin.ErrBrokerMissing, "it came back, and has gone again")
	}
}

func TestAChangeNotesTheBrokersForEveryAdmin(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*admin.Admin) error{
		"RememberBrokers": func(adm *admin.Admin) error { return adm.RememberBrokers(t.Context()) },
		"CreateGroup": func(adm *admin.Admin) error {
			return adm.CreateGroup(t.Context(), "g", admin.GroupConfig{}, admin.OnBrokers("broker-a"))
		},
	} {
		cluster := rmqtest.Start(t, rmqtest.WithBrokers(2))
		require.NoError(t, change(admin.New(cluster.Client())), name)
		stopWithoutTrace(cluster, 1)
		_, err := admin.New(cluster.Client()).Brokers(t.Context())
		assert.ErrorIs(t, err, admin.ErrBrokerMissing, name)
	}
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
