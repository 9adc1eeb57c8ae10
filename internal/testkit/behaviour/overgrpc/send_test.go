package overgrpc_test

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestAMessageReachesConsumersOfBothProtocolsWhole(t *testing.T) {
	s := newScene(t, 2, "NORMAL")
	s.client = s.GRPCClient(t, rocketmq.WithHooks(rocketmq.Hooks{BeforeSend: func(ctx context.Context, send *rocketmq.SendInfo) context.Context {
		send.Properties = map[string]string{"hook": "added", "region": "replaced"}
		return ctx
	}}))
	sent := rocketmq.Message{
		Topic: s.Topic, Tag: "标签", Keys: []string{"k1", "k2"}, Properties: map[string]string{"region": "eu", "é": "a b"},
		Body: bytes.Repeat([]byte{0, 1, 2, 0xFF}, 1<<20-1024),
	}
	result, err := s.grpcProducer().Send(s.ctx, &sent)
	require.NoError(t, err)
	require.Equal(t, -1, result.Queue.ID)
	sent.Properties = map[string]string{"hook": "added", "region": "replaced", "é": "a b"}

	popped := s.receive(s.pop(), rocketmq.All(), 1)[0]
	s.Group = s.Bed.Group(t)
	s.readDirectly()
	pulled := s.awaitHandled(1)[0]
	for _, d := range []*rocketmq.Delivery{popped, pulled} {
		require.True(t, bytes.Equal(sent.Body, d.Body))
		d.Body = sent.Body[:0]
		require.Equal(t, rocketmq.Message{Topic: s.Topic, Tag: sent.Tag, Keys: sent.Keys, Properties: sent.Properties, Body: d.Body}, d.Message)
		require.Equal(t, []any{result.ID, result.Offset, 1}, []any{d.ID, d.Offset, d.Attempt})
	}
	require.Equal(t, []any{pulled.Queue, pulled.OffsetID(), pulled.BornAt, pulled.StoredAt}, []any{popped.Queue, popped.OffsetID(), popped.BornAt, popped.StoredAt})
}

func TestEachMessageOfABatchKeepsItsOwnFields(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	var batch []*rocketmq.Message
	for _, name := range stage.Names("m", 20) {
		batch = append(batch, &rocketmq.Message{Topic: s.Topic, Tag: name, Properties: map[string]string{name: "own"}, Body: []byte(name)})
	}
	batch[7].Tag = ""
	results, err := s.grpcProducer().SendBatch(s.ctx, batch)
	require.NoError(t, err)
	s.readDirectly()
	for i, d := range s.awaitHandled(len(batch)) {
		require.Equal(t, *batch[i], d.Message)
		require.Equal(t, []any{d.ID, d.Offset}, []any{results[i].ID, results[i].Offset})
	}
}

func TestEachKeyStaysOnOneQueueAndInOrder(t *testing.T) {
	s := newScene(t, 4, "FIFO")
	p, keys := s.grpcProducer(), stage.Names("key", 8)
	var batch []*rocketmq.Message
	for i := range 10 {
		for _, key := range keys {
			m := &rocketmq.Message{Topic: s.Topic, ShardingKey: key, Body: []byte(strconv.Itoa(i))}
			if i >= 5 {
				batch = append(batch, m)
				continue
			}
			require.NoError(t, p.SendAsync(s.ctx, m, func(_ producer.Result, err error) { assert.NoError(t, err) }))
		}
	}
	_, err := p.SendBatch(s.ctx, batch)
	require.NoError(t, err)
	s.readDirectly()
	byKey := map[string][]*rocketmq.Delivery{}
	for _, d := range s.awaitHandled(80) {
		byKey[d.ShardingKey] = append(byKey[d.ShardingKey], d)
	}
	for _, key := range keys {
		require.Equal(t, stage.Names("", 10), stage.Bodies(byKey[key]), key)
		for _, d := range byKey[key] {
			require.Equal(t, byKey[key][0].Queue, d.Queue, key)
		}
	}
}

func TestADelayedMessageIsNotEarlyAndCanBeRecalled(t *testing.T) {
	s := newScene(t, 1, "DELAY")
	p := s.grpcProducer()
	s.push(s.client, func(ctx context.Context, d *rocketmq.Delivery) error {
		assert.WithinRange(t, time.Now(), d.BornAt.Add(2900*time.Millisecond), time.Now()) // Apache's timers here have steps of 100 ms.
		return s.note(ctx, d)
	})
	recalled, err := p.Send(s.ctx, &rocketmq.Message{Topic: s.Topic, Body: []byte("recalled"), Delay: 3 * time.Second})
	require.NoError(t, err)
	require.NoError(t, p.Recall(s.ctx, recalled.RecallHandle))
	_, err = p.Send(s.ctx, &rocketmq.Message{Topic: s.Topic, Body: []byte("delay"), Delay: 3 * time.Second})
	require.NoError(t, err)
	_, err = p.Send(s.ctx, &rocketmq.Message{Topic: s.Topic, Body: []byte("at"), DeliverAt: time.Now().Add(4 * time.Second)})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"delay", "at"}, stage.Bodies(s.awaitHandled(2)))
}

func TestAPriorityPicksTheQueue(t *testing.T) {
	s := newScene(t, 4, "PRIORITY")
	p := s.grpcProducer()
	for _, priority := range []int{rocketmq.PriorityLowest, 3, 1} {
		_, err := p.Send(s.ctx, &rocketmq.Message{Topic: s.Topic, Body: []byte("x"), Priority: priority})
		require.NoError(t, err)
	}
	queues := map[int]int{}
	for _, d := range s.receive(s.pop(), rocketmq.All(), 3) {
		queues[d.Priority] = d.Queue.ID
	}
	require.Equal(t, map[int]int{rocketmq.PriorityLowest: 0, 1: 1, 3: 3}, queues)
}

func TestARefusedSendNamesTheFixAndStoresNothing(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	if !s.IsApache() {
		t.Skip("only Apache's proxy is this strict")
	}
	p := s.grpcProducer()
	for fix, m := range map[string]rocketmq.Message{
		"message.type=FIFO":     {Topic: s.Topic, ShardingKey: "k"},
		"message.type=DELAY":    {Topic: s.Topic, Delay: time.Second},
		"message.type=PRIORITY": {Topic: s.Topic, Priority: 1},
		"create the topic":      {Topic: testbed.Name(t)},
	} {
		m.Body = []byte("x")
		_, err := p.Send(s.ctx, &m)
		require.ErrorContains(t, err, fix)
		require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	}
	_, err := s.transactional("g", s.Topic, answer(producer.Commit)).Send(s.ctx, s.message("x"), decide(producer.Commit))
	require.ErrorContains(t, err, "message.type=TRANSACTION")
}

func TestANamespaceNamesTheSameTopicOverBothProtocols(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	s.InNamespace("tenant", 1)
	s.client = s.NewGRPCClient()
	s.Send("direct")
	_, err := s.grpcProducer().Send(s.ctx, s.message("grpc"))
	require.NoError(t, err)
	c := s.pop()
	got := s.receive(c, rocketmq.All(), 2)
	require.Equal(t, []string{"direct", "grpc"}, stage.Bodies(got))
	require.Equal(t, s.Topic, got[0].Topic)
	require.NoError(t, c.Ack(s.ctx, got...))
}

func decide(state producer.State) producer.LocalFunc {
	return func(context.Context, producer.Result) (producer.State, error) { return state, nil }
}

func answer(state producer.State) producer.CheckFunc {
	return func(context.Context, *rocketmq.Delivery) (producer.State, error) { return state, nil }
}

func (s *scene) transactional(group, topic string, check producer.CheckFunc) *producer.TransactionalProducer {
	p, err := producer.NewTransactional(s.client, group, []string{topic}, check, producer.WithTimeout(s.Patience), producer.WithAttemptTimeout(s.Patience))
	require.NoError(s.T, err)
	return p
}

func TestOnlyACommittedTransactionIsDelivered(t *testing.T) {
	s := newScene(t, 1, "TRANSACTION")
	p := s.transactional("g", s.Topic, answer(producer.Unknown))
	for _, state := range []producer.State{producer.Rollback, producer.Unknown, producer.Commit} {
		result, err := p.Send(s.ctx, s.message(state.String()), decide(state))
		require.NoError(t, err)
		require.Equal(t, state != producer.Unknown, result.Settled)
	}
	s.readDirectly()
	require.Equal(t, *s.message("commit"), s.awaitHandled(1)[0].Message)
}

func TestACheckReachesASuccessorAndNoOtherGroup(t *testing.T) {
	s := newScene(t, 1, "TRANSACTION")
	run(s.transactional("others", s.Topic, func(context.Context, *rocketmq.Delivery) (producer.State, error) {
		t.Error("another group was asked")
		return producer.Rollback, nil
	}))
	crashed, bodies := s.transactional("ours", s.Topic, answer(producer.Unknown)), stage.Names("open", 6)
	for _, body := range bodies {
		_, err := crashed.Send(s.ctx, s.message(body), decide(producer.Unknown), producer.CheckAfter(time.Second))
		require.NoError(t, err)
	}
	require.NoError(t, crashed.Close(s.ctx))

	run(s.transactional("ours", s.Topic, func(_ context.Context, d *rocketmq.Delivery) (producer.State, error) {
		assert.Equal(t, *s.message(string(d.Body)), d.Message)
		return producer.Commit, nil
	}))
	s.readDirectly()
	s.Until("every commit", func() bool {
		return len(slices.Compact(slices.Sorted(slices.Values(stage.Bodies(s.handled.All()))))) == len(bodies)
	})
}
