package rmqtest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestAGroupOutlivesItsLeaders(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithReplicas(3), rmqtest.WithTopic("orders", 1), rmqtest.WithTLS(), rmqtest.WithACL())
	sender, err := producer.New(cluster.Client())
	require.NoError(t, err)
	acknowledged := make(map[int64]string)
	send := func(step string) {
		for i := range 5 {
			body := fmt.Sprint(step, i)
			require.Eventually(t, func() bool {
				result, err := sender.Send(context.Background(), &rocketmq.Message{Topic: "orders", Body: []byte(body)})
				if err == nil {
					acknowledged[result.Offset] = body
				}
				return err == nil
			}, time.Minute, time.Millisecond)
		}
	}
	send("healthy")
	for _, fault := range []struct{ begin, end func(*rmqtest.Server) }{
		{(*rmqtest.Server).Crash, (*rmqtest.Server).Restart},
		{(*rmqtest.Server).Isolate, (*rmqtest.Server).Rejoin},
		{(*rmqtest.Server).LoseDisk, (*rmqtest.Server).Restart},
		{(*rmqtest.Server).Stop, (*rmqtest.Server).Restart},
	} {
		old := cluster.Leader()
		fault.begin(old)
		send(fmt.Sprint("after ", len(acknowledged), ": "))
		require.NotEqual(t, old.Addr(), cluster.Leader().Addr())
		fault.end(old)
	}
	require.Len(t, acknowledged, 25)
	stored := cluster.Messages("orders")
	for offset, body := range acknowledged {
		require.Equal(t, body, string(stored[offset].Body))
	}
}
