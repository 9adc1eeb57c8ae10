package outbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// capture relays n messages to nowhere, and returns them.
func (s *scene) capture(n int) (messages []*rocketmq.Message) {
	sent := make(chan *rocketmq.Message, n)
	defer s.relay(sendFunc(func(_ context.Context, m *rocketmq.Message, _ ...producer.SendOption) (producer.Result, error) {
		sent <- m
		return producer.Result{}, nil
	}))()
	s.untilEmpty()
	for range n {
		messages = append(messages, <-sent)
	}
	return messages
}

func TestEveryFieldIsKept(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		build := func() []*rocketmq.Message {
			return []*rocketmq.Message{
				{
					Topic: topic, Tag: "已付", Keys: []string{"o-1", "c'2"}, ShardingKey: "nul \x00 ?",
					Properties: map[string]string{"note": `"quoted" \ <😀>`}, Body: []byte{0, 1, 2, 0xFF},
				},
				{Topic: topic, Priority: rocketmq.PriorityLowest, Body: []byte(strings.Repeat("\xfe", 4<<20))},
				{Topic: topic, DelayLevel: 3, Body: []byte("level")},
				{Topic: topic, DeliverAt: time.Date(2040, 1, 2, 3, 4, 5, 6, time.UTC), Body: []byte("at")},
			}
		}
		messages := build()
		s.commit(messages...)
		require.Equal(t, build(), messages, "Send changed a message")
		require.ElementsMatch(t, messages, s.capture(len(messages)))
	})
}

func TestADelayCountsFromSend(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		before := time.Now()
		tx := s.begin(&rocketmq.Message{Topic: topic, Delay: time.Hour, Body: []byte("m")})
		after := time.Now()
		require.NoError(t, tx.Commit())
		sent := s.capture(1)[0]
		require.Zero(t, sent.Delay)
		require.WithinRange(t, sent.DeliverAt, before.Add(time.Hour), after.Add(time.Hour))
	})
}

func TestAnInvalidMessageLeavesTheTransactionUsable(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, from source) {
		s := newScene(t, from, outbox.WithMaxBodySize(10))
		tx := s.begin()
		body := []byte("m")
		for field, m := range map[string]*rocketmq.Message{
			"Message":    nil,
			"Topic":      {Topic: "no spaces", Body: body},
			"Body":       {Topic: topic, Body: make([]byte, 11)},
			"Tag":        {Topic: topic, Tag: "\xff", Body: body},
			"Properties": {Topic: topic, Properties: map[string]string{"UNIQ_KEY": "1"}, Body: body},
			"Delay":      {Topic: topic, Delay: -1, Body: body},
			"DeliverAt":  {Topic: topic, DeliverAt: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), Body: body},
		} {
			var problem *rocketmq.MessageError
			require.ErrorAs(t, s.Send(t.Context(), tx, m), &problem)
			require.Equal(t, field, problem.Field)
		}
		require.ErrorContains(t, s.Send(t.Context(), nil, keyed("k", "m")), "needs a transaction")
		require.NoError(t, s.Send(t.Context(), tx, keyed("k", "m")))
		require.NoError(t, tx.Commit())
		require.EqualValues(t, 1, s.backlog().Messages)
	})
}

func TestTraceContextTravels(t *testing.T) {
	t.Parallel()
	s, cluster := newScene(t, newDatabase(t, outbox.SQLite)), startCluster(t)
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	tx := s.begin()
	require.NoError(t, s.Send(trace.ContextWithSpanContext(t.Context(), span), tx, keyed("k", "m")))
	require.NoError(t, tx.Commit())

	s.relay(newProducer(t, cluster.Client(rocketmq.WithHooks(rocketmq.Hooks{
		BeforeSend: func(ctx context.Context, _ *rocketmq.SendInfo) context.Context {
			assert.Equal(t, span.WithRemote(true), trace.SpanContextFromContext(ctx), "a tracing hook would not find the parent")
			return ctx
		},
	}))))
	require.Equal(t, "00-01000000000000000000000000000000-0200000000000000-01", cluster.WaitForMessages(topic, 1)[0].Properties["traceparent"])
}
