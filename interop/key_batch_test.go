package interop

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// Apache 5 gives the items of a batch no region, and its Java consumer traces no message without one.
func TestJavaTracesWhatWasQueuedBehindAKey(t *testing.T) {
	t.Parallel()
	bed := apacheBed(t, apache.V5)
	topic, group := bed.Topic(t, 1), bed.Group(t)
	foreignOn(t, bed, apache.V5).consumer(peer.ConsumerConfig{Topic: topic, Group: group, Trace: true})
	p := oursOn(t, bed, rocketmq.WithMessageTrace()).producer(producer.WithGroup("checkout"))
	var ids [20]string
	for i := range ids {
		message := &rocketmq.Message{Topic: topic, ShardingKey: "k", Body: []byte("m")}
		require.NoError(t, p.SendAsync(bed.Context(t), message, func(result producer.Result, err error) {
			assert.NoError(t, err)
			ids[i] = result.ID
		}))
	}
	require.NoError(t, p.Flush(bed.Context(t)))
	for _, id := range ids {
		awaitTrace(t, bed, id, "send checkout 0 ok", "delivery "+group+" 1 ok")
	}
}
