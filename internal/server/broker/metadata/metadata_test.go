package metadata

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestCreatingLeavesWhatExists(t *testing.T) {
	t.Parallel()
	table := NewTable()
	for _, c := range []store.Change{
		UpdateTopic(&protocol.TopicConfig{Name: "t", ReadQueues: 16}),
		CreateTopic(&protocol.TopicConfig{Name: "t", ReadQueues: 4}),
		UpdateGroup(&protocol.GroupConfig{Name: "g", Attributes: map[string]string{"+a": "1", "+b": "2"}}),
		UpdateGroup(&protocol.GroupConfig{Name: "g", MaxRetries: 3, Attributes: map[string]string{"-a": "", "c": "3"}}),
		CreateGroup(&protocol.GroupConfig{Name: "g", MaxRetries: 16}),
	} {
		require.NoError(t, table.Apply(store.Applied{Data: c.Data, Time: 77}))
	}
	restored := NewTable()
	require.NoError(t, restored.Restore(table.Snapshot().Bytes()))
	require.EqualValues(t, 16, restored.Topic("t").ReadQueues)
	require.Equal(t, &protocol.GroupConfig{Name: "g", MaxRetries: 3, Attributes: map[string]string{"b": "2", "c": "3"}}, restored.Group("g"))
	require.Equal(t, protocol.DataVersion{Counter: 5, Time: 77}, restored.Version())
}

func TestFormats(t *testing.T) {
	t.Parallel()
	table := NewTable()
	require.NoError(t, table.Restore([]byte(`{"v":1,"topics":[{"topicName":"t","readQueueNums":2,"writeQueueNums":3,"perm":6}],`+
		`"groups":[{"groupName":"g","consumeEnable":true,"retryMaxTimes":5}]}`)))
	require.Equal(t, &protocol.TopicConfig{Name: "t", ReadQueues: 2, WriteQueues: 3, Perm: 6}, table.Topic("t"))
	require.Equal(t, &protocol.GroupConfig{Name: "g", ConsumeEnabled: true, MaxRetries: 5}, table.Group("g"))
	require.NoError(t, table.Apply(store.Applied{Data: []byte(`{"v":1,"deleteTopic":"t"}`)}))
	require.Nil(t, table.Topic("t"))
	require.ErrorIs(t, table.Apply(store.Applied{Data: []byte(`{"v":2,"topics":{}}`)}), store.ErrNewerFormat)
	require.Error(t, table.Apply(store.Applied{Data: []byte(`{"v":1,"topics":[null]}`)}))
}
