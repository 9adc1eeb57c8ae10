package admin_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// withLetters starts a cluster in which the stopped group "billing" has so many dead letters.
func withLetters(t *testing.T, n int, options ...rmqtest.Option) (*rmqtest.Cluster, *admin.Admin) {
	cluster := rmqtest.Start(t, append(options, rmqtest.WithTopic("orders", 1))...)
	for i := range n {
		cluster.Seed("orders", fmt.Sprint(i))
	}
	push, err := consumer.NewPush(cluster.Client(), "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(0))
	require.NoError(t, err)
	require.NoError(t, push.Subscribe("orders", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { return errors.New("broken") }))
	go func() { _ = push.Run(t.Context()) }() // Close returns the same outcome.
	cluster.WaitForDeadLetters("billing", n)
	require.NoError(t, push.Close(t.Context()))
	return cluster, admin.New(cluster.Client())
}

func TestARedriveKeepsItsRateAndLeavesWhatOthersDoMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, adm := withLetters(t, 30)
		began := time.Now()
		done, err := adm.RedriveLetters(t.Context(), "billing", admin.LetterFilter{}, admin.WithRateLimit(0.5), admin.WithProgress(func(done int) {
			if done == 11 {
				_, err := adm.DiscardLetters(t.Context(), "billing", admin.LetterFilter{})
				assert.NoError(t, err)
			}
		}))
		require.NoError(t, err)
		assert.Equal(t, 11, done)
		assert.InDelta(t, 20, time.Since(began).Seconds(), 0.1)

		_, err = adm.RedriveLetters(t.Context(), "billing", admin.LetterFilter{}, admin.WithRateLimit(-1))
		assert.ErrorContains(t, err, "the rate is -1")
	})
}

func TestARedriveThatCannotMarkStopsAndSkipsNothing(t *testing.T) {
	t.Parallel()
	cluster, adm := withLetters(t, 200)
	sendBacks := cluster.On(rmqtest.SendBack).Count()
	refusal := cluster.On(rmqtest.Send).After(1).Refuse(rmqtest.CodeSystemError)
	first, err := adm.RedriveLetters(t.Context(), "billing", admin.LetterFilter{})
	require.ErrorContains(t, err, "may not be marked")
	assert.LessOrEqual(t, first, 1+64)
	refusal.Clear()
	second, err := adm.RedriveLetters(t.Context(), "billing", admin.LetterFilter{})
	require.NoError(t, err)
	assert.Equal(t, 199, second)
	assert.Equal(t, first+second, sendBacks.Hits())
}

func TestARedriveNamesTheBrokerThatItLeftOut(t *testing.T) {
	t.Parallel()
	cluster, adm := withLetters(t, 10, rmqtest.WithBrokers(2))
	refusal := cluster.Broker(1).On(rmqtest.Any).Refuse(rmqtest.CodeSystemError)
	first, err := adm.RedriveLetters(t.Context(), "billing", admin.LetterFilter{})
	require.ErrorAs(t, err, new(*admin.PartialError))
	require.ErrorContains(t, err, cluster.Broker(1).Name())
	refusal.Clear()
	second, err := adm.RedriveLetters(t.Context(), "billing", admin.LetterFilter{})
	require.NoError(t, err)
	assert.Positive(t, first*second)
	assert.Equal(t, 10, first+second)
}

func TestAConsumerNeedsNoMoreRightsToRecordACause(t *testing.T) {
	t.Parallel()
	account := rmqtest.Account{AccessKey: "billing", SecretKey: "012345678", Subscribe: []string{"orders"}, Groups: []string{"billing"}}
	cluster := rmqtest.Start(t, rmqtest.WithACL(account), rmqtest.WithTopic("orders", 1))
	keys := rocketmq.WithCredentials(account.AccessKey, account.SecretKey)
	for i, client := range []*rocketmq.Client{cluster.Client(keys), cluster.GRPCClient(keys)} {
		push, err := consumer.NewPush(client, "billing", consumer.WithMaxRetries(0))
		require.NoError(t, err)
		require.NoError(t, push.Subscribe("orders", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { return errors.New("broken") }))
		go func() { _ = push.Run(t.Context()) }() // Close returns the same outcome.
		require.NoError(t, push.WaitReady(t.Context()))
		cluster.Seed("orders", "fails")
		cluster.WaitForDeadLetters("billing", i+1)
		cluster.WaitForGroup("billing", "orders")
		require.NoError(t, push.Close(t.Context()))
	}
	var causes []string
	for letter, err := range admin.New(cluster.Client()).Letters(t.Context(), "billing", admin.LetterFilter{}) {
		require.NoError(t, err)
		causes = append(causes, letter.Cause)
	}
	assert.Equal(t, []string{"broken", "broken"}, causes)
}
