package interop

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

func TestLongHealthNamesAGroupThatApacheDoesNotCreate(t *testing.T) {
	testbed.Long(t)
	for _, version := range []apache.Version{apache.V4, apache.V5} {
		t.Run(string(version), func(t *testing.T) {
			bed := bedOf(startApache(t, apache.Config{Version: version, BrokerSettings: apache.Settings{"autoCreateSubscriptionGroup": "false"}}))
			o, topic := oursOn(t, bed), bed.Topic(t, 1)
			follow := func(group string, healthy func() error) {
				bed.Await(func() bool { return errors.Is(healthy(), rocketmq.ErrGroupNotFound) })
				require.ErrorIs(t, healthy(), rocketmq.ErrGroupNotFound)
				bed.CreateGroup(t, group)
				bed.Eventually(t, "health", func() bool { return healthy() == nil })
			}

			group := testbed.Name(t)
			push, err := consumer.NewPush(o.Client, group)
			require.NoError(t, err)
			o.listen(push, push.Status, topic, nil)
			follow(group, push.Healthy)

			group = testbed.Name(t)
			poller, err := consumer.NewPoller(o.Client, group)
			require.NoError(t, err)
			require.NoError(t, poller.Subscribe(topic, rocketmq.All()))
			follow(group, poller.Healthy)
			require.NoError(t, poller.Close(context.Background()))

			if bed.Has(testbed.Pop) {
				group = testbed.Name(t)
				pop, err := consumer.NewPop(o.Client, group)
				require.NoError(t, err)
				o.listen(pop, pop.Status, topic, nil)
				follow(group, pop.Healthy)
			}
		})
	}
}
