package rmqtest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestARetriedRequestIsAnsweredAcrossAccounts(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("quotes", 1), rmqtest.WithSetting("messageDelayLevel", "1ms"), rmqtest.WithACL(
		rmqtest.Account{AccessKey: "shop", SecretKey: "secret", Publish: []string{"quotes"}},
		rmqtest.Account{AccessKey: "pricing", SecretKey: "secret", Subscribe: []string{"quotes"}, Groups: []string{"pricing"}}))
	pricing := cluster.Client(rocketmq.WithCredentials("pricing", "secret"))
	responder, err := producer.New(pricing)
	require.NoError(t, err)
	push, err := consumer.NewPush(pricing, "pricing", consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	require.NoError(t, push.Subscribe("quotes", rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return errors.New("not yet")
		}
		return responder.Reply(ctx, d, &rocketmq.Message{Body: []byte("3")})
	}))
	go func() { _ = push.Run(t.Context()) }() // Without it no reply comes.

	requester, err := producer.New(cluster.Client(rocketmq.WithCredentials("shop", "secret")))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reply, err := requester.Request(ctx, &rocketmq.Message{Topic: "quotes", Body: []byte("tea")})
	require.NoError(t, err)
	require.Equal(t, "3", string(reply.Body))
}
