//go:build !race

package producer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// The count is the whole process's, so it covers the broker too. The race detector would add to it.
func TestASendAllocatesOnlyTheIDsOfItsResult(t *testing.T) {
	p := newProducer(t, rmqtest.Start(t, rmqtest.WithTopic(topic, 2)).Client())
	ctx, body := t.Context(), []byte("m")
	send(t, p, message())
	var failure error
	allocations := testing.AllocsPerRun(1000, func() {
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: topic, Tag: "paid", Body: body}); err != nil {
			failure = err
		}
	})
	require.NoError(t, failure)
	require.LessOrEqual(t, allocations, 1.0)
}
