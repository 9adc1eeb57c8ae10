package interop

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// These need settings that the shared clusters lack.
func TestLongProducerOnApacheWithItsOwnSettings(t *testing.T) {
	testbed.Long(t)
	eachVersion(t, func(t *testing.T, v apache.Version) {
		cluster := startApache(t, apache.Config{
			Version: v, Masters: 2,
			BrokerSettings:     apache.Settings{"maxMessageSize": "65536"},
			NameServerSettings: apache.Settings{"orderMessageEnable": "true"},
		})
		bed := bedOf(cluster)
		t.Run("batches", func(t *testing.T) { batchesShrinkToTheBrokersLimit(t, bed) })
		t.Run("pinned", func(t *testing.T) { pinnedKeysGoWhereJavasGo(t, foreignOn(t, bed, v)) })
		t.Run("read-only", func(t *testing.T) { aReadOnlyMasterMovesNoKey(t, bed) })
		if v.Major5() {
			t.Run("static", func(t *testing.T) {
				aStaticTopicIsRemappedUnderASharedGroup(t, foreignOn(t, bed, v), cluster.Masters[1].Addr)
			})
		}
	})
}

func producerOn(t *testing.T, bed *testbed.Bed, options ...producer.Option) *producer.DefaultProducer {
	p, err := producer.New(bed.Client(t), append(options, producer.WithTimeout(bed.Patience), producer.WithAttemptTimeout(bed.Patience))...)
	require.NoError(t, err)
	return p
}

func keyedMessage(topic string, key int) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, ShardingKey: strconv.Itoa(key), Body: []byte("m")}
}

func batchesShrinkToTheBrokersLimit(t *testing.T, bed *testbed.Bed) {
	ctx, topic, p := bed.Context(t), bed.Topic(t, 2), producerOn(t, bed, producer.WithAutoBatching())
	message := &rocketmq.Message{Topic: topic, Body: make([]byte, 2<<10)}
	var callers errgroup.Group
	for range 100 {
		callers.Go(func() (err error) {
			for sent := 0; sent < 20 && err == nil; sent++ {
				_, err = p.Send(ctx, message)
			}
			return err
		})
	}
	require.NoError(t, callers.Wait())

	batch := make([]*rocketmq.Message, 500)
	for i := range batch {
		batch[i] = message
	}
	_, err := producerOn(t, bed).SendBatch(ctx, batch)
	require.NoError(t, err)
}

func pinnedKeysGoWhereJavasGo(t *testing.T, f foreign) {
	ctx, topic := f.bed.Context(t), f.bed.Topic(t, 4)
	require.NoError(t, admin.New(f.bed.Client(t)).PutKV(ctx, protocol.OrderTopicKVNamespace, topic, "broker-b:3;broker-a:2;broker-b:2"))
	ours, java := producerOn(t, f.bed), f.producer(peer.ProducerConfig{})
	for key := range 14 {
		result, err := ours.Send(ctx, keyedMessage(topic, key))
		require.NoError(t, err)
		messages := messagesOf(topic, "m")
		messages[0].Keys = []string{strconv.Itoa(key)}
		theirs := f.sendWith(java, peer.Send{Mode: peer.ByKey, Messages: messages})[0].Queue
		require.Equal(t, fmt.Sprint(theirs.Broker, "/", theirs.ID), fmt.Sprint(result.Queue.Broker, "/", result.Queue.ID), key)
	}
}

func aReadOnlyMasterMovesNoKey(t *testing.T, bed *testbed.Bed) {
	ctx, topic, a := bed.Context(t), bed.Topic(t, 4), admin.New(bed.Client(t))
	p := producerOn(t, bed)
	var before [16]rocketmq.Queue
	for key := range before {
		result, err := p.Send(ctx, keyedMessage(topic, key))
		require.NoError(t, err)
		before[key] = result.Queue
	}
	require.NoError(t, a.WipeWritePermission(ctx, "broker-a"))
	defer func() { require.NoError(t, a.RestoreWritePermission(ctx, "broker-a")) }()
	p = producerOn(t, bed, producer.WithRetries(0))
	for key, queue := range before {
		if result, err := p.Send(ctx, keyedMessage(topic, key)); queue.Broker == "broker-a" {
			require.ErrorIs(t, err, rocketmq.ErrQueueUnavailable)
		} else {
			require.NoError(t, err)
			require.Equal(t, queue, result.Queue)
		}
	}
}
