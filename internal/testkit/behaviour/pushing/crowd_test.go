package pushing_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// Clients of one process have what identical containers have in common: address, host name and process id.
func TestIdenticalMembersOwnDistinctQueues(t *testing.T) {
	s := newScene(t, 6)
	var got stage.Log[int]
	members := []*member{s.start(collect(&got)), s.start(collect(&got)), s.start(collect(&got))}
	s.Until("an even split", func() bool { return !slices.ContainsFunc(members, func(m *member) bool { return !m.reads(2) }) })
	owners, origins := map[rocketmq.Queue]string{}, map[string]bool{}
	for _, m := range members {
		origin, _, _ := strings.Cut(m.client.ID(), "#")
		origins[origin] = true
		for _, q := range m.queues() {
			require.NotContains(t, owners, q.Queue)
			owners[q.Queue] = m.client.ID()
		}
	}
	require.Len(t, origins, 1)
	require.Len(t, owners, 6)
	s.expectOnce(&got, s.send(60))
}

func TestSixtyFourGoroutinesSendPauseSubscribeAndCloseWhileRoutesChange(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 2, rmqtest.WithBrokers(2), rmqtest.WithTopic("side", 1))
	s.ClientOptions = []rocketmq.Option{rocketmq.WithRouteInterval(20 * time.Millisecond)}
	var got, acknowledged stage.Log[int]
	m := s.start(collect(&got)).ready()
	p, err := producer.New(m.client)
	require.NoError(t, err)
	var numbers atomic.Int64
	ignore := func(context.Context, *rocketmq.Delivery) error { return nil }
	visit := func(ctx context.Context, subscriber consumer.Subscriber, err error) {
		if assert.NoError(t, err) && assert.NoError(t, subscriber.Subscribe(s.Topic, rocketmq.All(), ignore)) {
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			_ = subscriber.Run(ctx) // Its last commit may meet the restart.
		}
	}
	send := func(ctx context.Context, _ string) {
		n := int(numbers.Inc())
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: s.Topic, Body: []byte(strconv.Itoa(n))}); err == nil {
			acknowledged.Add(n)
		}
	}
	uses := []func(ctx context.Context, group string){
		send, send,
		func(context.Context, string) { assert.NoError(t, errors.Join(m.Pause(s.Topic), m.Resume())) },
		func(context.Context, string) { assert.NoError(t, m.SetWorkers(1, 1+len(m.Status().Queues))) },
		func(ctx context.Context, _ string) {
			if m.Subscribe("side", rocketmq.All(), ignore) == nil {
				time.Sleep(20 * time.Millisecond)
				_ = m.Unsubscribe(ctx, "side") // Its last commit may meet the restart.
			}
		},
		func(ctx context.Context, group string) {
			push, err := consumer.NewPush(m.client, group, consumer.WithOrdered(), consumer.WithWorkers(1))
			visit(ctx, push, err)
		},
		func(ctx context.Context, group string) {
			pop, err := consumer.NewPop(m.client, group, consumer.WithWorkers(1))
			visit(ctx, pop, err)
		},
		func(ctx context.Context, group string) {
			poller, err := consumer.NewPoller(m.client, group)
			if assert.NoError(t, err) && assert.NoError(t, poller.Subscribe(s.Topic, rocketmq.All())) {
				_, _ = poller.Poll(ctx, 8, consumer.WaitAtMost(100*time.Millisecond))
				_ = poller.Close(ctx)
			}
		},
	}
	ctx, stop := context.WithCancel(t.Context())
	var users sync.WaitGroup
	defer users.Wait()
	defer stop()
	for i := range 64 {
		users.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				uses[i%len(uses)](ctx, "visitor-"+strconv.Itoa(i))
			}
		})
	}
	for _, change := range []func(){func() { s.Cluster.CreateTopic(s.Topic, 3) }, s.Cluster.Broker(0).Restart, func() { s.Cluster.AddBroker() }, stop} {
		goal := got.Len() + 100
		s.Until("progress", func() bool { return got.Len() >= goal })
		change()
	}
	users.Wait()
	s.Until("every acknowledged message", func() bool {
		handled := sorted(&got)
		return !slices.ContainsFunc(acknowledged.All(), func(n int) bool { _, found := slices.BinarySearch(handled, n); return !found })
	})
}

func TestTopicThatMayNotBeReadIsReported(t *testing.T) {
	t.Parallel()
	s := faultyScene(t, 1)
	var got stage.Log[int]
	m := s.start(collect(&got), consumer.WithRebalanceInterval(20*time.Millisecond)).ready()
	denyReads := func(deny bool) {
		require.NoError(t, admin.New(m.client).UpdateTopic(s.Context(t), s.Topic, func(c *admin.TopicConfig) { c.DenyReads = deny }))
	}
	denyReads(true)
	want := s.send(3)
	require.ErrorIs(t, m.awaitEvent(consumer.EventRebalanceFailed).Err, rocketmq.ErrPermissionDenied)
	s.Until("the status to say so", func() bool {
		return slices.ContainsFunc(m.Status().Topics, func(t consumer.TopicStatus) bool { return t.State == consumer.StateRefused })
	})
	denyReads(false)
	s.expectOnce(&got, want)
}
