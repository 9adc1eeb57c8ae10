package interop

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

func TestLongPollersDrainAnApacheSlave(t *testing.T) {
	testbed.Long(t)
	cluster := startApache(t, apache.Config{Version: apache.V5, Replication: apache.SyncSlave})
	s := stage.On(t, bedOf(cluster), 1)
	s.Until("the slave has the topic", func() bool {
		reply, err := s.Call(t, cluster.Replicas[0].Addr, protocol.NewRequest(protocol.ReqAllTopicConfigs, nil, nil))
		return err == nil && bytes.Contains(reply.Body, []byte(s.Topic))
	})
	const backlog = 100
	s.Until("the slave takes messages", func() bool {
		_, err := s.Producer().Send(s.Context(t), &rocketmq.Message{Topic: s.Topic, Body: []byte("probe")})
		return err == nil
	})
	s.SendTo(s.Queue(0), stage.Names("m", backlog)...)

	open := func(group string) *consumer.Poller {
		poller, err := consumer.NewPoller(s.NewClient(), group, consumer.WithStart(consumer.FromFirst()), consumer.WithBufferMessages(4))
		require.NoError(t, err)
		require.NoError(t, poller.Subscribe(s.Topic, rocketmq.All()))
		require.NoError(t, poller.WaitReady(s.Context(t)))
		return poller
	}
	// read checks that the offsets from next on come one by one, up to the body given.
	read := func(poller *consumer.Poller, next int64, last string) int64 {
		for d, err := range poller.Messages(s.Context(t)) {
			require.NoError(t, err)
			require.Equal(t, next, d.Offset)
			if next++; string(d.Body) == last {
				break
			}
		}
		return next
	}
	before := open(s.Group)
	next := read(before, 0, "m10")

	cluster.Masters[0].Kill()
	end := read(before, next, "m99")
	assert.True(t, before.Status().Queues[0].FromReplica)
	assert.Equal(t, end, read(open(testbed.Name(t)), 0, "m99"))
}
