package interop

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

// Apache's brokers keep a shrunk topic's queues while they hold back a message of any topic, so this needs new ones.
func TestLongShrinkingDropsEmptyQueuesOnApache(t *testing.T) {
	testbed.Long(t)
	eachVersion(t, func(t *testing.T, v apache.Version) {
		bed := bedOf(startApache(t, apache.Config{Version: v}))
		adm, topic := admin.New(bed.Client(t)), bed.Topic(t, 2)
		kept, err := adm.ResizeTopic(t.Context(), topic, 1)
		require.NoError(t, err)
		require.Empty(t, kept)
		routes, err := adm.Routes(t.Context(), topic)
		require.NoError(t, err)
		require.Equal(t, admin.TopicConfig{WriteQueues: 1, ReadQueues: 1}, routes[0].Config)
	})
}

func TestLongAdminOnApacheWithOtherSettings(t *testing.T) {
	testbed.Long(t)
	bed := bedOf(startApache(t, apache.Config{
		Version:            apache.V5,
		NameServerSettings: apache.Settings{"orderMessageEnable": "true"},
		BrokerSettings:     apache.Settings{"enableRetryTopicV2": "true"},
	}))
	adm := admin.New(bed.Client(t))

	t.Run("the route pins an ordered topic", func(t *testing.T) {
		topic := testbed.Name(t)
		require.NoError(t, adm.CreateTopic(t.Context(), topic, admin.TopicConfig{WriteQueues: 2, Ordered: true}))
		response, err := bed.Call(t, bed.NameServer, protocol.NewRequest(protocol.ReqRoute, &protocol.RouteRequest{Topic: topic}, nil))
		require.NoError(t, err)
		require.Contains(t, string(response.Body), `"orderTopicConf":"broker-a:2"`)
	})
	for _, readsV1 := range []bool{true, false} {
		t.Run("redrive where pops read the old retry topic is "+strconv.FormatBool(readsV1), func(t *testing.T) {
			require.NoError(t, adm.UpdateBrokerConfig(t.Context(), map[string]string{"retrieveMessageFromPopRetryTopicV1": strconv.FormatBool(readsV1)}))
			redriveToAPopGroupAndDeleteItsTopic(t, bed, adm)
		})
	}
}

func redriveToAPopGroupAndDeleteItsTopic(t *testing.T, bed *testbed.Bed, adm *admin.Admin) {
	o, ctx := oursOn(t, bed), t.Context()
	topic, group := bed.Topic(t, 1), bed.Group(t)
	pop, err := consumer.NewPop(bed.Client(t), group, consumer.WithMaxRetries(1), consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	var calls atomic.Int32
	require.NoError(t, pop.Subscribe(topic, rocketmq.All(), func(context.Context, *rocketmq.Delivery) error {
		if calls.Add(1) <= 2 {
			return consumer.RetryAfter(0, errors.New("broken"))
		}
		return nil
	}))
	running, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- pop.Run(running) }()
	o.send(o.producer(), rocketmq.Message{Topic: topic, Body: []byte("letter")})

	var letter *rocketmq.Delivery
	bed.Eventually(t, "a dead letter", func() bool {
		for d := range adm.DeadLetters(ctx, group, time.Time{}, time.Time{}) {
			letter = d
		}
		return letter != nil
	})
	_, err = adm.Redrive(ctx, group, letter)
	require.NoError(t, err)
	bed.Eventually(t, "the letter to arrive", func() bool { return calls.Load() == 3 })
	stop()
	require.NoError(t, <-ended)

	require.NoError(t, adm.DeleteTopic(ctx, topic))
	require.False(t, bed.HasRoute(t, protocol.PopRetryV1.Topic(group, topic)))
	require.False(t, bed.HasRoute(t, protocol.PopRetryV2.Topic(group, topic)))
}
