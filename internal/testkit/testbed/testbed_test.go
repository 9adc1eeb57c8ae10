package testbed_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestTopicsAndGroupsAreRoutableOnReturn(t *testing.T) {
	bed := testbed.Get(t)
	topic, group := bed.Topic(t, 3), bed.Group(t)
	for name, queues := range map[string]int32{topic: 3, protocol.RetryTopic(group): 1} {
		response, err := bed.Call(t, bed.NameServer, protocol.NewRequest(protocol.ReqRoute, &protocol.RouteRequest{Topic: name}, nil))
		require.NoError(t, err)
		var route protocol.Route
		require.NoError(t, protocol.DecodeBody(response.Body, &route))
		require.Equal(t, queues, route.Queues[0].ReadQueues)
	}
	require.Zero(t, bed.Committed(t, group, topic))
}

func TestNamesAreValidAndNew(t *testing.T) {
	t.Run("a long name, with spaces/slashes, ünïcode and 5.5.0", func(t *testing.T) {
		require.NoError(t, protocol.CheckTopic(testbed.Name(t)))
		require.NotEqual(t, testbed.Name(t), testbed.Name(t))
	})
}
