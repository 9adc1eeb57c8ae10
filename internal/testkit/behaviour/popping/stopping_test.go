package popping_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// laggingConn's reads and close each take a moment of the bubble's clock to have their effect.
type laggingConn struct{ net.Conn }

func (c laggingConn) Read(p []byte) (int, error) {
	defer time.Sleep(2 * time.Millisecond)
	return c.Conn.Read(p)
}

func (c laggingConn) Close() error {
	time.AfterFunc(5*time.Millisecond, func() { _ = c.Conn.Close() })
	return c.SetDeadline(time.Now())
}

func runInBubble(t *testing.T, cluster *rmqtest.Cluster, work func(), options ...consumer.PopOption) *consumer.PopConsumer {
	client := cluster.Client(rocketmq.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := cluster.Dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return laggingConn{conn}, nil
	}))
	pop, err := consumer.NewPop(client, "billing", append(options, consumer.WithStart(consumer.FromFirst()))...)
	require.NoError(t, err)
	require.NoError(t, pop.Subscribe("orders", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error {
		work()
		return nil
	}))
	go pop.Run(t.Context()) //nolint:errcheck // The bubble fails if it does not end.
	return pop
}

func TestAStoppingMembersLastAckDoesNotWakeAPopOfItsClosedConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
		cluster.Seed("orders", "a")
		finish := make(chan struct{})
		first := runInBubble(t, cluster, func() { <-finish }, consumer.WithOrdered())
		time.Sleep(5 * time.Second)
		cluster.Seed("orders", "b")
		time.AfterFunc(time.Millisecond, func() { close(finish) })
		require.NoError(t, first.Close(t.Context()))
		runInBubble(t, cluster, func() {}, consumer.WithOrdered())
		cluster.WaitForGroup("billing", "orders") // for less than a lease
	})
}

func TestAReplyOnItsWayToAStoppingMemberIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
		cluster.Seed("orders", "a")
		first := runInBubble(t, cluster, func() {})
		cluster.WaitForGroup("billing", "orders")
		time.Sleep(time.Second)
		cluster.Seed("orders", "b")
		require.NoError(t, first.Close(t.Context()))
		runInBubble(t, cluster, func() {})
		cluster.WaitForGroup("billing", "orders") // for less than a lease
	})
}

func TestAnAckDuringARenewalDoesNotStopSynctestsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
		cluster.Seed("orders", "a")
		runInBubble(t, cluster, func() { time.Sleep(20*time.Second + time.Millisecond) })
		cluster.WaitForGroup("billing", "orders")
	})
}
