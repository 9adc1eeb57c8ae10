package producer_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestBadIDsAreRefused(t *testing.T) {
	p := newProducer(t, offlineClient(t))
	for _, id := range []string{"", "order-1", strings.Repeat("a", 32), "A" + strings.Repeat("\x01", 30) + "A", producer.NewID() + "0"} {
		_, err := p.Send(t.Context(), message(), producer.WithID(id))
		require.ErrorContains(t, err, "WithID needs 32")
	}
	_, err := p.SendBatch(t.Context(), []*rocketmq.Message{message(), message()}, producer.WithID(producer.NewID()))
	require.ErrorContains(t, err, "cannot go with SendBatch")
}

// If the id were the token, the broker would drop a whole batch that begins with a message which it has seen.
func TestAGivenIDIsNotTheIdempotencyToken(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), producer.WithIdempotence())
	id := producer.NewID()
	for range 2 {
		_, err := p.Send(t.Context(), keyed("k"), producer.WithID(id))
		require.NoError(t, err)
	}
	require.Len(t, cluster.Messages(topic), 2)
}
