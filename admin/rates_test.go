package admin_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestRatesMatchASteadyLoadDespiteBrowsingAndRetries(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const perSecond = 20
		client := rmqtest.Start(t, rmqtest.WithTopic("orders", 1), rmqtest.WithSetting("messageDelayLevel", "1h")).Client()
		adm, ctx := admin.New(client), t.Context()
		push, err := consumer.NewPush(client, "billing", consumer.WithStart(consumer.FromFirst()))
		require.NoError(t, err)
		require.NoError(t, push.Subscribe("orders", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { return errors.New("no stock") }))
		go push.Run(ctx) //nolint:errcheck // The bubble fails if it does not end.
		sender, err := producer.New(client)
		require.NoError(t, err)

		for i := range 15 * perSecond {
			sent, err := sender.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("x")})
			require.NoError(t, err)
			_, err = adm.FindByOffset(ctx, sent.Queue, sent.Offset)
			require.NoError(t, err)
			time.Sleep(time.Second / perSecond)
			if i < 12*perSecond || i%4 != 0 {
				continue
			}
			stats, err := adm.BrokerStats(ctx)
			require.NoError(t, err)
			lag, err := adm.Lag(ctx, "billing")
			require.NoError(t, err)
			assert.InEpsilonSlice(t, []float64{perSecond, perSecond, perSecond}, []float64{stats[0].SendRate, stats[0].ConsumeRate, lag.Rate}, 0.02)
		}
	})
}
