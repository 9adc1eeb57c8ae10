package interop

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

// A 4.9 broker gives all messages of such a batch one id.
func TestDeduplicationTellsApartAJava5BatchOn49(t *testing.T) {
	bed := onApache(t, apache.V4)
	f, topic, keys := foreignOn(t, bed, apache.V5), bed.Topic(t, 1), numbered("k", 5)
	f.sendWith(f.producer(peer.ProducerConfig{}), peer.Send{Mode: peer.Batch, Messages: mapped(keys, func(key string) peer.Message {
		return peer.Message{Topic: topic, Keys: []string{key}, Body: []byte("the same")}
	})})

	store, err := consumer.NewMemoryDedupStore(10)
	require.NoError(t, err)
	var handled []string
	handle := consumer.Deduplicate(store)(func(_ context.Context, d *rocketmq.Delivery) error {
		handled = append(handled, d.Keys...)
		return nil
	})
	got := oursOn(t, bed).receive(topic, len(keys))
	for _, d := range append(got, got...) {
		require.NoError(t, handle(t.Context(), d))
	}
	require.ElementsMatch(t, keys, handled)
}
