package admin_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestLagCountsABrokerThatTheGroupHasNeverRead(t *testing.T) {
	t.Parallel()
	client := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 1)).Client()
	adm, ctx := admin.New(client), t.Context()
	require.NoError(t, adm.CreateGroup(ctx, "g", admin.GroupConfig{}, admin.OnBrokers("broker-a")))
	_, err := adm.ResetOffsets(ctx, "g", "orders", admin.AtEnd(), admin.OnBrokers("broker-a"))
	require.NoError(t, err)
	sender, err := producer.New(client, producer.WithoutFaultTolerance())
	require.NoError(t, err)
	for range 4 {
		_, err := sender.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("a")})
		require.NoError(t, err)
	}
	lag, err := adm.Lag(ctx, "g")
	require.NoError(t, err)
	require.Len(t, lag.Queues, 2)
	require.EqualValues(t, 4, lag.Total)
}
