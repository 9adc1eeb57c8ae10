package rmqtest_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

// consumeInBubble runs a member of the group billing until the test ends.
func consumeInBubble(t *testing.T, client *rocketmq.Client, kind string, handler consumer.Handler) {
	var member interface {
		Subscribe(string, rocketmq.Filter, consumer.Handler) error
		Run(context.Context) error
	}
	var err error
	switch first := consumer.WithStart(consumer.FromFirst()); kind {
	case "push":
		member, err = consumer.NewPush(client, "billing", first)
	case "ordered":
		member, err = consumer.NewPush(client, "billing", first, consumer.WithOrdered())
	case "pop":
		member, err = consumer.NewPop(client, "billing", first)
	}
	require.NoError(t, err)
	require.NoError(t, member.Subscribe("orders", rocketmq.All(), handler))
	go member.Run(t.Context()) //nolint:errcheck // One that is cut off ends with an error. The bubble fails if it does not end.
}

func TestUnderSynctestSleepingRunsDelaysAndRetries(t *testing.T) {
	for _, kind := range []string{"push", "ordered", "pop"} {
		inBubble(t, kind, func(t *testing.T) {
			cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 2))
			var calls atomic.Int64
			consumeInBubble(t, cluster.Client(), kind, func(context.Context, *rocketmq.Delivery) error {
				if calls.Inc() < 3 {
					return errors.New("not yet")
				}
				return nil
			})
			cluster.SeedMessages(&rocketmq.Message{Topic: "orders", Body: []byte("m"), Delay: time.Minute})
			time.Sleep(time.Minute - time.Second)
			require.Zero(t, calls.Load())
			time.Sleep(time.Minute)
			require.EqualValues(t, 3, calls.Load())
			cluster.WaitForGroup("billing", "orders")
		})
	}
}

func TestUnderSynctestEveryShapeOfClusterSurvivesACrash(t *testing.T) {
	for name, options := range map[string][]rmqtest.Option{
		"plain":    nil,
		"secure":   {rmqtest.WithTLS(), rmqtest.WithACL(), rmqtest.WithSyncFlush()},
		"several":  {rmqtest.WithBrokers(2), rmqtest.WithNameServers(2)},
		"replicas": {rmqtest.WithReplicas(3), rmqtest.WithTLS()},
	} {
		inBubble(t, name, func(t *testing.T) {
			cluster := rmqtest.Start(t, append(options, rmqtest.WithTopic("orders", 2), rmqtest.WithWaitTimeout(2*time.Minute))...)
			client := cluster.Client()
			consumeInBubble(t, client, "push", func(context.Context, *rocketmq.Delivery) error { return nil })
			p, err := producer.New(client, producer.WithRetries(10), producer.WithAutoBatching(), producer.WithCompression(producer.NoCompression, 0))
			require.NoError(t, err)
			sendAll := func() {
				for i := range 50 { // Enough in a row for a caller to read its own answers.
					_, err := p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: make([]byte, 1+i*i*50)})
					require.NoError(t, err)
				}
				for i := range 50 {
					message := &rocketmq.Message{Topic: "orders", ShardingKey: strconv.Itoa(i % 3), Body: []byte("m")}
					require.NoError(t, p.SendAsync(t.Context(), message, func(_ producer.Result, err error) { assert.NoError(t, err) }))
				}
				require.NoError(t, p.Flush(t.Context()))
			}
			sendAll()
			leader := cluster.Leader()
			leader.Crash()
			leader.Restart()
			sendAll()
			cluster.WaitForMessages("orders", 200)
			cluster.WaitForGroup("billing", "orders")
		})
	}
}

func TestUnderSynctestATimeoutTakesExactlyItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t)
		client, err := rocketmq.NewClient(cluster.NameServer(), rocketmq.WithDialer(cluster.Dial))
		require.NoError(t, err)
		defer client.Close(t.Context())
		p, err := producer.New(client, producer.WithRetries(0))
		require.NoError(t, err)
		cluster.On(rmqtest.Send).Hang()
		start := time.Now()
		_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("m")})
		require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
		require.Equal(t, 4*time.Second, time.Since(start))
	})
}

func TestUnderSynctestRealSocketsFailAtOnce(t *testing.T) {
	const advice = "call rmqtest.Start inside the bubble"
	outside := rmqtest.Start(t).NameServer()
	synctest.Test(t, func(t *testing.T) {
		_, err := rocketmq.NewClient(outside)
		require.ErrorContains(t, err, advice)
		_, err = devserver.Start(t.Context())
		require.ErrorContains(t, err, advice)
		_, err = remoting.Dial(t.Context(), outside, remoting.Config{})
		require.ErrorContains(t, err, advice)

		client, err := rocketmq.NewClient(outside, rocketmq.WithDialer(new(net.Dialer).DialContext))
		require.NoError(t, err)
		defer client.Close(t.Context())
		require.ErrorContains(t, client.Ping(t.Context()), advice)
	})
}

func TestUnderSynctestAMemberTakesOverFromOneThatIsCutOff(t *testing.T) {
	for _, kind := range []string{"push", "ordered", "pop"} {
		inBubble(t, kind, func(t *testing.T) {
			cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 4), rmqtest.WithWaitTimeout(5*time.Minute))
			lost := cluster.Client()
			for _, client := range []*rocketmq.Client{lost, cluster.Client()} {
				consumeInBubble(t, client, kind, func(context.Context, *rocketmq.Delivery) error {
					time.Sleep(time.Second)
					return nil
				})
			}
			cluster.Seed("orders", slices.Repeat([]string{"m"}, 40)...)
			cluster.CutOff(lost)
			cluster.WaitForGroup("billing", "orders")
		})
	}
}

func TestUnderSynctestAnOpenTransactionIsChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
		tx, err := producer.NewTransactional(cluster.Client(), "shop", []string{"orders"},
			func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Commit, nil })
		require.NoError(t, err)
		_, err = tx.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("m")},
			func(context.Context, producer.Result) (producer.State, error) { return producer.Unknown, nil })
		require.NoError(t, err)
		require.Empty(t, cluster.Messages("orders"))
		time.Sleep(2 * time.Minute)
		require.Len(t, cluster.Messages("orders"), 1)
	})
}
