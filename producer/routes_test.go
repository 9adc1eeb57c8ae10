package producer_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// places returns where the keys "0" to "3" go, which hash to the first four queues in order, or "" for one that is unavailable.
func places(t *testing.T, p *producer.DefaultProducer) (queues [4]string) {
	t.Helper()
	for key := range queues {
		result, err := p.Send(t.Context(), keyed(strconv.Itoa(key)))
		if err != nil {
			require.ErrorIs(t, err, rocketmq.ErrQueueUnavailable)
			require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
			continue
		}
		queues[key] = result.Queue.Broker + "/" + strconv.Itoa(result.Queue.ID)
	}
	return queues
}

func awaitPlaces(t *testing.T, cluster *rmqtest.Cluster, p *producer.DefaultProducer, want [4]string) {
	t.Helper()
	cluster.WaitUntil("the keys to go to their new queues", func() bool { return places(t, p) == want })
}

// routedBy returns a producer whose NameServer gives the route of the cluster's two brokers, as changed by the last call of edit.
func routedBy(t *testing.T, cluster *rmqtest.Cluster, first func(*protocol.Route)) (p *producer.DefaultProducer, edit func(func(*protocol.Route))) {
	ns := scripted.Start(t, scripted.Silent)
	edit = func(change func(*protocol.Route)) {
		route := scripted.Route(2, cluster.Broker(0).Addr(), cluster.Broker(1).Addr())
		change(&route)
		ns.Follow(scripted.Answer(protocol.EncodeBody(route)))
	}
	edit(first)
	client, err := rocketmq.NewClient(ns.Addr, rocketmq.WithRouteInterval(10*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close(context.Background())) })
	return newProducer(t, client, producer.WithRetries(0)), edit
}

var allFour = [4]string{"broker-a/0", "broker-a/1", "broker-b/0", "broker-b/1"}

func TestAReadOnlyMasterKeepsItsPlace(t *testing.T) {
	cluster := start(t, 2)
	a := admin.New(cluster.Client())
	require.NoError(t, a.WipeWritePermission(t.Context(), "broker-a"))
	var log eventLog
	p := newProducer(t, cluster.Client(log.option()), producer.WithRetries(0))
	require.Equal(t, [4]string{"", "", "broker-b/0", "broker-b/1"}, places(t, p))
	_, err := p.Send(t.Context(), keyed("0"))
	require.ErrorContains(t, err, "read-only")
	for range 4 {
		require.Equal(t, "broker-b", send(t, p, message()).Queue.Broker)
	}

	require.NoError(t, a.RestoreWritePermission(t.Context(), "broker-a"))
	awaitPlaces(t, cluster, p, allFour)
	require.Empty(t, log.of(rocketmq.EventKeysMoved))
}

func TestAMasterWithoutWriteQueuesIsRetired(t *testing.T) {
	cluster := start(t, 2)
	p, edit := routedBy(t, cluster, func(*protocol.Route) {})
	require.Equal(t, allFour, places(t, p))
	edit(func(r *protocol.Route) { r.Queues[0].WriteQueues = 0 })
	awaitPlaces(t, cluster, p, [4]string{"broker-b/0", "broker-b/1", "broker-b/0", "broker-b/1"})
}

func TestATopicMadeAnewOnFewerMastersLeavesNoKeyBehind(t *testing.T) {
	cluster := start(t, 2, rmqtest.WithSetting("autoCreateTopicEnable", "false"))
	var log eventLog
	p := newProducer(t, cluster.Client(log.option(), rocketmq.WithRouteInterval(10*time.Millisecond)), producer.WithRetries(0))
	require.Equal(t, allFour, places(t, p))

	a := admin.New(cluster.Client())
	require.NoError(t, a.DeleteTopic(t.Context(), topic))
	_, err := p.Send(t.Context(), message())
	require.Error(t, err)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.NoError(t, a.CreateTopic(t.Context(), topic, admin.TopicConfig{WriteQueues: 2}, admin.OnBrokers("broker-b")))
	eventually(t, func() bool { _, err := p.Send(t.Context(), keyed("0")); return err == nil })
	require.Equal(t, places(t, newProducer(t, cluster.Client())), places(t, p))
	require.NotEmpty(t, log.of(rocketmq.EventKeysMoved))
}

func TestAKeyFollowsAShrinkThatItsBrokerReportsFirst(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(rocketmq.WithRouteInterval(time.Hour)), producer.WithRetries(10))
	require.Equal(t, 1, send(t, p, keyed("1")).Queue.ID)
	cluster.CreateTopic(topic, 1)
	require.Equal(t, 0, send(t, p, keyed("1")).Queue.ID)
}

func TestAPinnedListIsUsedAsWritten(t *testing.T) {
	cluster := start(t, 2)
	p, edit := routedBy(t, cluster, func(r *protocol.Route) { r.OrderConfig = "broker-b:1;gone:1;broker-a:2" })
	require.Equal(t, [4]string{"broker-b/0", "", "broker-a/0", "broker-a/1"}, places(t, p))

	edit(func(r *protocol.Route) { r.OrderConfig = "broker-a:2;broker-b:1;broker-a:1" })
	awaitPlaces(t, cluster, p, [4]string{"broker-a/0", "broker-a/1", "broker-b/0", "broker-a/0"})

	edit(func(r *protocol.Route) { r.OrderConfig, r.Queues[1].Perm = "broker-b:2;broker-a:2", protocol.PermRead })
	awaitPlaces(t, cluster, p, [4]string{"", "", "broker-a/0", "broker-a/1"})
}

func TestAPinnedListThatCannotBeReadFailsOnlyKeys(t *testing.T) {
	p, _ := routedBy(t, start(t, 2), func(r *protocol.Route) { r.OrderConfig = "broker-a:2;broker-b=2" })
	_, err := p.Send(t.Context(), keyed("0"))
	require.ErrorContains(t, err, `orderTopicConf for orders: the entry "broker-b=2"`)
	send(t, p, message())
}

func TestNothingIsSentToAQueueThatNoConsumerReads(t *testing.T) {
	p, _ := routedBy(t, start(t, 2), func(r *protocol.Route) { r.Queues[0].ReadQueues, r.Queues[1].ReadQueues = 1, 0 })
	require.Equal(t, [4]string{"broker-a/0"}, places(t, p))
	_, err := p.Send(t.Context(), keyed("1"))
	require.ErrorContains(t, err, "1 read queues")
	for range 4 {
		require.Equal(t, rocketmq.Queue{Topic: topic, Broker: "broker-a"}, send(t, p, message()).Queue)
	}
}
