package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestWithReplicasAFailedMessageGoesBackAsASend(t *testing.T) {
	t.Parallel()
	for _, mayView := range []bool{true, false} {
		t.Run(fmt.Sprint("may view: ", mayView), func(t *testing.T) {
			t.Parallel()
			cluster := rmqtest.Start(t, rmqtest.WithReplicas(3), rmqtest.WithTopic("orders", 1))
			sendBacks, wantSendBacks := cluster.On(rmqtest.SendBack).Count(), 1 // A dead letter counts as one in either form.
			if !mayView {
				cluster.On(rmqtest.Request(protocol.ReqViewMessage)).Refuse(protocol.NoPermission)
				wantSendBacks = 3
			}
			sent := rocketmq.Message{Topic: "orders", Tag: "paid", Keys: []string{"k"}, Body: bytes.Repeat([]byte("compressed"), 1000)}
			cluster.SeedMessages(&sent)

			push, err := consumer.NewPush(cluster.Client(), "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(2))
			require.NoError(t, err)
			attempts := make(chan int, 10)
			require.NoError(t, push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
				assert.Equal(t, sent, d.Message)
				clear(d.Body)
				attempts <- d.Attempt
				return errors.New("no stock")
			}))
			go func() { assert.NoError(t, push.Run(t.Context())) }()

			cluster.AdvanceUntil(time.Minute, func() bool { return len(cluster.DeadLetters("billing")) > 0 })
			assert.Equal(t, []int{1, 2, 3}, []int{<-attempts, <-attempts, <-attempts})
			assert.Equal(t, sent.Body, cluster.DeadLetters("billing")[0].Body)
			assert.Equal(t, wantSendBacks, sendBacks.Hits())
		})
	}
}
