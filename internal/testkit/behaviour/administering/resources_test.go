package administering

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
)

func TestBrokersReportFiguresAndSettings(t *testing.T) {
	f := setUp(t)
	f.send(f.topic(1), "a")
	brokers, err := f.Brokers(f.ctx)
	require.NoError(t, err)
	assert.Equal(t, f.bed.Masters(t)[0], brokers[0].Address)

	stats, err := f.BrokerStats(f.ctx, admin.InCluster(brokers[0].Cluster))
	require.NoError(t, err)
	assert.Regexp(t, `^V[45]_`, stats[0].Version)
	assert.Positive(t, stats[0].Received)

	require.NoError(t, f.UpdateBrokerConfig(f.ctx, map[string]string{"transactionCheckMax": "14"}))
	configs, err := f.BrokerConfigs(f.ctx, admin.OnBrokers(brokers[0].Name))
	require.NoError(t, err)
	assert.Equal(t, "14", configs[0].Settings["transactionCheckMax"])
	require.ErrorIs(t, f.UpdateBrokerConfig(f.ctx, map[string]string{"fileReservedTme": "1"}), admin.ErrNotFound)
	_, err = f.BrokerStats(f.ctx, admin.OnBrokers("nobody"))
	require.ErrorIs(t, err, admin.ErrNotFound)
}

func TestKV(t *testing.T) {
	f, namespace := setUp(t), testbed.Name(t)
	require.NoError(t, f.PutKV(f.ctx, namespace, "k", `中 "v"`))
	require.NoError(t, f.PutKV(f.ctx, namespace, "gone", "v"))
	require.NoError(t, f.DeleteKV(f.ctx, namespace, "gone"))
	values, err := f.KV(f.ctx, namespace)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"k": `中 "v"`}, values)
	values, err = f.KV(f.ctx, namespace+"-absent")
	require.NoError(t, err)
	assert.Empty(t, values)
}

func TestTopicLifeInANamespace(t *testing.T) {
	f := setUpAlone(t, rocketmq.WithNamespace(fmt.Sprint("ns", rand.Uint32())))
	topic := f.topic(2)
	require.ErrorIs(t, f.CreateTopic(f.ctx, topic, admin.TopicConfig{}), admin.ErrExists)
	f.send(topic, "a", "b", "c", "d")
	require.NoError(t, f.UpdateTopic(f.ctx, topic, func(c *admin.TopicConfig) { c.DenyWrites = true }))

	routes, err := f.Routes(f.ctx, topic)
	require.NoError(t, err)
	want := admin.TopicConfig{WriteQueues: 2, ReadQueues: 2, DenyWrites: true}
	assert.Equal(t, want, routes[0].Config)
	topics, err := f.Topics(f.ctx)
	require.NoError(t, err)
	require.Len(t, topics, 1, "other namespaces stay hidden")
	assert.Equal(t, topic, topics[0].Name)
	detail, err := f.DescribeTopic(f.ctx, topic)
	require.NoError(t, err)
	require.Len(t, detail.Queues, 2)
	assert.Equal(t, rocketmq.Queue{Topic: topic, Broker: routes[0].Broker, ID: 1}, detail.Queues[1].Queue)
	assert.EqualValues(t, 4, detail.Queues[0].MaxOffset+detail.Queues[1].MaxOffset)

	// A registration that Apache's broker sent just before the deletion can bring the route back.
	f.bed.Eventually(t, "the route to go", func() bool { return errors.Is(f.DeleteTopic(f.ctx, topic), rocketmq.ErrTopicNotFound) })
	topics, err = f.Topics(f.ctx)
	require.NoError(t, err)
	assert.Empty(t, topics)
}

func TestTopicAttributes(t *testing.T) {
	f, topic := setUpAlone(t), testbed.Name(t)
	attributes := map[string]string{"message.type": "PRIORITY"}
	err := f.CreateTopic(f.ctx, topic, admin.TopicConfig{Attributes: attributes})
	if !f.bed.Has(testbed.Attributes) {
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
		return
	}
	require.NoError(t, err)
	_, err = f.ResizeTopic(f.ctx, topic, 9)
	require.NoError(t, err)
	detail, err := f.DescribeTopic(f.ctx, topic)
	require.NoError(t, err)
	assert.Equal(t, admin.TopicConfig{WriteQueues: 9, ReadQueues: 9, Attributes: attributes}, detail.Brokers[detail.Queues[0].Queue.Broker])
}

func TestShrinkingKeepsQueuesWhileTheyHoldAnything(t *testing.T) {
	f := setUpAlone(t)
	topic, group := f.topic(3), f.group()
	f.send(topic, "a", "b", "c")
	resize := func(queues, wantKept, wantReadable int, options ...admin.Option) {
		t.Helper()
		kept, err := f.ResizeTopic(f.ctx, topic, queues, options...)
		require.NoError(t, err)
		assert.Len(t, kept, wantKept)
		routes, err := f.Routes(f.ctx, topic)
		require.NoError(t, err)
		assert.Equal(t, admin.TopicConfig{WriteQueues: queues, ReadQueues: wantReadable}, routes[0].Config)
	}
	resize(1, 2, 3, admin.DropReadQueues())
	areIn := func(state admin.DrainState) bool {
		draining, err := f.Draining(f.ctx, topic)
		require.NoError(t, err)
		require.Len(t, draining, 2)
		return draining[0].State == state && draining[1].State == state
	}
	assert.True(t, areIn(admin.DrainUnread))

	m := f.push(group, topic, rocketmq.All(), nil)
	assert.ElementsMatch(t, []string{"a", "b", "c"}, bodies(f.await(m, 3)))
	m.stop()
	// A shared broker of Apache's may hold another test's delayed messages.
	assert.True(t, areIn(admin.DrainRead) || f.bed.IsApache() && !areIn(admin.DrainUnread))
	resize(1, 2, 3)
	resize(1, 0, 1, admin.DropReadQueues())
	resize(3, 0, 3)
	assert.ElementsMatch(t, []string{"a", "b", "c"}, bodies(f.collect(f.FindByTime(f.ctx, topic, time.Time{}, time.Time{}))))
}

func TestShrinkingStrandsNoDelayedMessage(t *testing.T) {
	f := setUpAlone(t)
	topic, group := f.topic(2), f.group()
	for _, body := range []string{"a", "b"} {
		_, err := f.sender.Send(f.ctx, &rocketmq.Message{Topic: topic, Body: []byte(body), DelayLevel: 17})
		require.NoError(t, err)
	}
	_, err := f.ResizeTopic(f.ctx, topic, 1)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"a", "b"}, bodies(f.await(f.push(group, topic, rocketmq.All(), nil), 2)))
}

func TestShrinkingDropsEmptyQueues(t *testing.T) {
	f := setUpAlone(t)
	if f.bed.IsApache() {
		t.Skip("any other test's timer would keep the queues, so the interop suite checks this on a broker of its own")
	}
	topic := f.topic(2)
	kept, err := f.ResizeTopic(f.ctx, topic, 1)
	require.NoError(t, err)
	require.Empty(t, kept)
	routes, err := f.Routes(f.ctx, topic)
	require.NoError(t, err)
	assert.Equal(t, admin.TopicConfig{WriteQueues: 1, ReadQueues: 1}, routes[0].Config)
}

func TestGroupLife(t *testing.T) {
	f := setUp(t)
	topic, group := f.topic(1), f.group()
	require.ErrorIs(t, f.CreateGroup(f.ctx, group, admin.GroupConfig{}), admin.ErrExists)
	require.NoError(t, f.UpdateGroup(f.ctx, group, func(c *admin.GroupConfig) { c.MaxRetries, c.DenyBroadcasting = 3, true }))
	hasFIFO := f.bed.Has(testbed.Pop)
	if err := f.UpdateGroup(f.ctx, group, func(c *admin.GroupConfig) { c.Ordered = true }); hasFIFO {
		require.NoError(t, err)
	} else {
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	}
	described, err := f.DescribeGroup(f.ctx, group)
	require.NoError(t, err)
	require.Len(t, described.Brokers, 1)
	for _, config := range described.Brokers {
		assert.Equal(t, 3, config.MaxRetries)
		assert.Equal(t, []bool{true, false, hasFIFO}, []bool{config.DenyBroadcasting, config.DenyConsuming, config.Ordered})
	}
	if err := f.SetConsumeMode(f.ctx, group, topic, admin.ModePop); f.bed.Has(testbed.Pop) {
		require.NoError(t, err)
	} else {
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	}

	f.send(topic, "a")
	_, err = f.ResetOffsets(f.ctx, group, topic, admin.AtEnd())
	require.NoError(t, err)
	require.NoError(t, f.DeleteGroup(f.ctx, group))
	lag, err := f.Lag(f.ctx, group)
	require.NoError(t, err)
	assert.Empty(t, lag.Queues)
	require.ErrorIs(t, f.DeleteGroup(f.ctx, group), admin.ErrNotFound)
	_, err = f.ResetOffsets(f.ctx, group, topic, admin.AtEnd())
	require.ErrorIs(t, err, admin.ErrNotFound)
}

func TestDeletingAPopGroupLeavesNoTopicOfIt(t *testing.T) {
	f := setUp(t, rocketmq.WithNamespace("ns"))
	f.bed.Require(t, testbed.Pop)
	topic, group := f.topic(1), f.group()
	client := f.bed.Client(t, f.options...)
	pop, err := consumer.NewPop(client, group, consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	m := f.run(client, pop, topic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return consumer.RetryAfter(0, nil)
		}
		return nil
	})
	f.send(topic, "a")
	f.await(m, 1)
	m.stop()
	ofGroup := func() []admin.Topic {
		topics, err := f.Topics(f.ctx)
		require.NoError(t, err)
		return slices.DeleteFunc(topics, func(t admin.Topic) bool { return !strings.Contains(t.Name, group) })
	}
	require.NotEmpty(t, ofGroup())
	require.NoError(t, f.DeleteGroup(f.ctx, group))
	assert.Empty(t, ofGroup())
}
