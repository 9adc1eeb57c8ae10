package producer_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestKeyHashes(t *testing.T) {
	cluster := start(t, 1)
	cluster.CreateTopic(topic, 7)
	java, clientGo := newProducer(t, cluster.Client()), newProducer(t, cluster.Client(), producer.WithKeyHash(producer.ClientGoHash))
	// The hashCodes are 2598919, -392709271, 20013 and the smallest int.
	for key, want := range map[string]int{"TagA": 2598919 % 7, "order-created": 392709271 % 7, "中": 20013 % 7, "polygenelubricants": (1 << 31) % 7} {
		require.Equal(t, want, send(t, java, keyed(key)).Queue.ID, key)
	}
	require.Equal(t, (31*0xD83D+0xDE00)%7, send(t, java, keyed("😀")).Queue.ID, "Java hashes the two halves of a surrogate pair")
	// FNV's own test vectors.
	for key, want := range map[string]int{"a": 0xe40c292c % 7, "foobar": 0xbf9cf968 % 7} {
		require.Equal(t, want, send(t, clientGo, keyed(key)).Queue.ID, key)
	}
}

func TestProducersAgreeWhateverTheOrderOfARoute(t *testing.T) {
	cluster := start(t, 3)
	route := scripted.Route(2, cluster.Broker(0).Addr(), cluster.Broker(1).Addr(), cluster.Broker(2).Addr())
	var placements [2][]rocketmq.Queue
	for i := range placements {
		client, err := rocketmq.NewClient(scripted.NameServer(t, route).Addr)
		require.NoError(t, err)
		p := newProducer(t, client)
		for key := range 12 {
			placements[i] = append(placements[i], send(t, p, keyed(strconv.Itoa(key))).Queue)
		}
		require.NoError(t, client.Close(t.Context()))
		slices.Reverse(route.Brokers)
		slices.Reverse(route.Queues)
	}
	require.Equal(t, placements[0], placements[1])
}

func TestKeysOfAnAbsentBrokerFailRatherThanMove(t *testing.T) {
	cluster := start(t, 2)
	var log eventLog
	p := newProducer(t, cluster.Client(log.option()), producer.WithRetries(0))
	// "0" to "3" hash to the four queues in order.
	onA, onB := send(t, p, keyed("1")).Queue, send(t, p, keyed("2")).Queue
	require.Equal(t, []string{"broker-a", "broker-b"}, []string{onA.Broker, onB.Broker})

	cluster.Broker(0).Stop()
	eventually(t, func() bool { return len(log.of(rocketmq.EventRouteChanged)) > 0 })
	_, err := p.Send(t.Context(), keyed("1"))
	require.ErrorIs(t, err, rocketmq.ErrQueueUnavailable)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.Equal(t, onB, send(t, p, keyed("2")).Queue)

	cluster.Broker(0).Restart()
	eventually(t, func() bool { return len(log.of(rocketmq.EventRouteChanged)) > 1 })
	require.Equal(t, onA, send(t, p, keyed("1")).Queue)
	require.Empty(t, log.of(rocketmq.EventKeysMoved))
}

func TestAResizeIsReported(t *testing.T) {
	cluster := start(t, 1)
	var log eventLog
	p := newProducer(t, cluster.Client(log.option(), rocketmq.WithRouteInterval(20*time.Millisecond)))
	require.Equal(t, 1, send(t, p, keyed("3")).Queue.ID)
	cluster.CreateTopic(topic, 4)
	eventually(t, func() bool { return len(log.of(rocketmq.EventRouteChanged)) > 0 })
	require.Equal(t, 3, send(t, p, keyed("3")).Queue.ID)
	moved := log.of(rocketmq.EventKeysMoved)
	require.Len(t, moved, 1)
	require.Equal(t, topic, moved[0].Topic)
	require.EqualValues(t, 4, moved[0].Count)
}

func TestKeysStayPutWhileATopicIsCreatedOnOneBrokerAfterAnother(t *testing.T) {
	cluster := start(t, 2)
	var log eventLog
	p := newProducer(t, cluster.Client(log.option()))
	place := func(key string) string {
		return send(t, p, &rocketmq.Message{Topic: "new", ShardingKey: key, Body: []byte("m")}).Queue.String()
	}
	require.Equal(t, "new/broker-a/0", place("0"))
	cluster.On(rmqtest.Route).Topic("new").Count().Wait(2) // By the second poll, the route with broker-a alone is in use.
	require.Equal(t, "new/broker-b/1", place("5"))
	require.Equal(t, "new/broker-a/0", place("0"))
	require.Empty(t, log.of(rocketmq.EventKeysMoved))
}

func TestAKeyWaitsForItsRetriesAndOnlyItsOwn(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), producer.WithAttemptTimeout(patience))
	held := cluster.On(rmqtest.Send).Times(1).Hang()
	first := sendAsync(t, p, &rocketmq.Message{Topic: topic, ShardingKey: "0", Body: []byte("first")})
	held.Wait(1)
	second := sendAsync(t, p, &rocketmq.Message{Topic: topic, ShardingKey: "0", Body: []byte("second")})
	send(t, p, keyed("1"))

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := p.Send(ctx, keyed("0"))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	cluster.On(rmqtest.Send).Times(2).Refuse(rmqtest.CodeBusy)
	third := sendAsync(t, p, &rocketmq.Message{Topic: topic, ShardingKey: "0", Body: []byte("third")})
	held.Clear()
	require.NoError(t, errors.Join(<-first, <-second, <-third))
	var order []string
	for _, d := range cluster.Messages(topic) {
		if d.ShardingKey == "0" {
			order = append(order, string(d.Body))
		}
	}
	require.Equal(t, []string{"first", "second", "third"}, order)
}

func TestABadSelectorFailsTheSend(t *testing.T) {
	cluster := start(t, 1)
	for text, selector := range map[string]producer.SelectorFunc{
		"no idea": func(*rocketmq.Message, []rocketmq.Queue) (rocketmq.Queue, error) {
			return rocketmq.Queue{}, errors.New("no idea")
		},
		"not among": func(*rocketmq.Message, []rocketmq.Queue) (rocketmq.Queue, error) { return rocketmq.Queue{ID: 9}, nil },
		"panic":     func(_ *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) { return queues[9], nil },
	} {
		require.ErrorContains(t, <-sendAsync(t, newProducer(t, cluster.Client(), producer.WithSelector(selector)), message()), text)
	}
	require.Empty(t, cluster.Messages(topic))
}
