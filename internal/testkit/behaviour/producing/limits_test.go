package producing

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestAReadOnlyTopicRefusesSendsButNotReplies(t *testing.T) {
	s := newScene(t)
	requester, err := producer.New(s.Client(t))
	require.NoError(t, err)
	answered := make(chan error, 1)
	go func() {
		_, err := requester.Request(s.ctx, s.message("ping"))
		answered <- err
	}()
	request := s.stored(1)[0]

	require.NoError(t, admin.New(s.client).UpdateTopic(s.ctx, s.topic, func(c *admin.TopicConfig) { c.DenyWrites = true }))
	s.client = s.Client(t)
	p := s.newProducer(producer.WithRetries(0))
	_, err = p.Send(s.ctx, &rocketmq.Message{Topic: s.topic, ShardingKey: "k", Body: []byte("m")})
	require.ErrorIs(t, err, rocketmq.ErrQueueUnavailable)
	require.ErrorContains(t, err, "read-only")
	require.NoError(t, p.Reply(s.ctx, request, &rocketmq.Message{Body: []byte("pong")}))
	require.NoError(t, <-answered)
}

func TestOddTextArrivesUnchangedOnEveryPath(t *testing.T) {
	s := newScene(t)
	tx, _ := s.transactional(answering(producer.Commit))
	want := rocketmq.Message{
		Topic: s.topic, Tag: "|a | b\x00😀", Keys: []string{"a\tb", "#", "\u00a0", "a#b"}, ShardingKey: " k ", Body: []byte("m"),
		Properties: map[string]string{"\tname\n": " value ", "blank": " ", "a=b": "c=d\n\x00", "tags": "x", "😀": "\ufffd\u2028"},
	}
	s.send(&want)
	_, err := s.producer.SendBatch(s.ctx, []*rocketmq.Message{&want, &want})
	require.NoError(t, err)
	_, err = tx.Send(s.ctx, &want, ending(producer.Commit))
	require.NoError(t, err)
	delayed := want
	delayed.DelayLevel = 1
	s.send(&delayed)
	for _, d := range s.stored(5) {
		require.Equal(t, want, d.Message)
	}
}

func TestAFailedAsyncSendLeavesNoGapInItsKey(t *testing.T) {
	s := newScene(t)
	// The selector holds the first send until the others are queued.
	queued := make(chan struct{})
	p := s.newProducer(producer.WithMaxBodySize(2*protocol.DefaultMaxBodySize), producer.WithCompression(producer.NoCompression, 0),
		producer.WithSelector(producer.SelectorFunc(func(_ *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
			<-queued
			return queues[0], nil
		})))
	var outcomes [3]error
	for i, body := range []string{strings.Repeat("x", protocol.DefaultMaxBodySize+1), "second", "third"} {
		message := &rocketmq.Message{Topic: s.topic, ShardingKey: "k", Body: []byte(body)}
		require.NoError(t, p.SendAsync(s.ctx, message, func(_ producer.Result, err error) { outcomes[i] = err }))
	}
	close(queued)
	_, err := p.Send(s.ctx, &rocketmq.Message{Topic: s.topic, ShardingKey: "k", Body: []byte("synchronous")})
	require.NoError(t, err)
	require.NoError(t, p.Flush(s.ctx))
	require.ErrorIs(t, outcomes[0], &rocketmq.ResponseError{Code: protocol.MessageIllegal})
	require.ErrorIs(t, outcomes[1], rocketmq.ErrEarlierSendFailed)
	require.ErrorIs(t, outcomes[2], rocketmq.ErrEarlierSendFailed)
	require.Equal(t, []string{"synchronous"}, bodies(s.stored(1)))
}

// The bundled broker refuses such a commit. Apache's deliver it, from the copy that they had set aside.
func TestLongACommitAfterTheLastCheckIsDeliveredOrReported(t *testing.T) {
	testbed.Long(t)
	s := newScene(t)
	const lastCheck = 15
	var checks atomic.Int64
	asked := make(chan string, 1000)
	tx, _ := s.transactional(func(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
		if string(half.Body) != "open" {
			asked <- string(half.Body)
			return producer.Rollback, nil
		}
		count, err := strconv.Atoi(half.SystemProperty(protocol.PropCheckTimes))
		checks.Store(int64(count))
		return producer.Unknown, err
	})
	open := func(body string) {
		_, err := tx.Send(t.Context(), s.message(body), ending(producer.Unknown))
		require.NoError(t, err)
	}
	result, err := tx.Send(t.Context(), s.message("slow"), func(context.Context, producer.Result) (producer.State, error) {
		// Brokers check in order, so a younger transaction's checks run out after those of this one.
		open("open")
		for count := range int64(lastCheck) {
			s.Eventually(t, "the next check", func() bool { return checks.Load() > count })
		}
		for round := range 2 {
			marker := fmt.Sprint("marker ", round)
			open(marker)
			s.Eventually(t, "a check of "+marker, func() bool { return len(asked) > 0 && <-asked == marker })
		}
		return producer.Commit, nil
	})
	require.Equal(t, producer.Commit, result.State)
	require.Equal(t, s.IsApache(), result.Settled)
	if s.ctx = s.Context(t); result.Settled {
		require.NoError(t, err)
		assert.Equal(t, result.ID, s.stored(1)[0].ID)
	} else {
		require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	}
}

func TestAProducerFollowsItsTopicBeingMadeAnewWithFewerQueues(t *testing.T) {
	s := newScene(t, producer.WithRetries(10))
	last := &rocketmq.Message{Topic: s.topic, ShardingKey: "3", Body: []byte("m")}
	require.Equal(t, 3, s.send(last).Queue.ID)
	require.NoError(t, admin.New(s.Client(t)).DeleteTopic(s.ctx, s.topic))
	s.CreateTopic(t, s.topic, 2)
	require.Equal(t, 1, s.send(last).Queue.ID)
}
