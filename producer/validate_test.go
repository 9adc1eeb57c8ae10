package producer_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// offlineClient fails the test on any attempt at I/O.
func offlineClient(t *testing.T, options ...rocketmq.Option) *rocketmq.Client {
	client, err := rocketmq.NewClient("localhost:1", append(options, rocketmq.WithDialer(func(context.Context, string, string) (net.Conn, error) {
		t.Error("the client dialed")
		return nil, errors.New("offline")
	}))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close(context.Background())) })
	return client
}

func requireInvalid(t *testing.T, err error, field string) {
	t.Helper()
	var problem *rocketmq.MessageError
	require.ErrorAs(t, err, &problem)
	require.ErrorIs(t, err, rocketmq.ErrInvalidMessage)
	require.Equal(t, field, problem.Field, "%v", err)
}

func TestBadMessagesAreRefusedBeforeAnyIO(t *testing.T) {
	type M = rocketmq.Message
	p := newProducer(t, offlineClient(t))
	for field, changes := range map[string][]func(*M){
		"Body": {func(m *M) { m.Body = nil }, func(m *M) { m.Body = make([]byte, 4<<20+1) }},
		"Topic": {
			func(m *M) { m.Topic = "" }, func(m *M) { m.Topic = "a.b" }, func(m *M) { m.Topic = strings.Repeat("t", 128) },
			func(m *M) { m.Topic = "SCHEDULE_TOPIC_XXXX" },
		},
		"Tag":         {func(m *M) { m.Tag = "a\x01b" }, func(m *M) { m.Tag = "\xff" }},
		"ShardingKey": {func(m *M) { m.ShardingKey = "a\x02DELAY\x013" }},
		"Keys":        {func(m *M) { m.Keys = []string{"a b"} }, func(m *M) { m.Keys = []string{"a", ""} }, func(m *M) { m.Keys = []string{"\x02"} }},
		"Properties": {
			func(m *M) { m.Properties = map[string]string{"a\x01": "b"} }, func(m *M) { m.Properties = map[string]string{"a": "\x02"} },
			func(m *M) { m.Properties = map[string]string{"a": ""} }, func(m *M) { m.Properties = map[string]string{"TIMER_DELAY_MS": "1"} },
			func(m *M) { m.Properties = map[string]string{"a": strings.Repeat("v", 32<<10)} },
		},
		"DelayLevel": {func(m *M) { m.DelayLevel = -1 }},
		"Delay":      {func(m *M) { m.Delay = -1 }, func(m *M) { m.DelayLevel, m.Delay = 1, 1 }},
		"DeliverAt":  {func(m *M) { m.Delay, m.DeliverAt = 1, time.Now() }},
		"Priority":   {func(m *M) { m.Priority = -2 }, func(m *M) { m.Priority, m.ShardingKey = 1, "k" }},
	} {
		for _, change := range changes {
			m := message()
			change(m)
			_, err := p.Send(t.Context(), m)
			requireInvalid(t, err, field)
			require.Equal(t, err, producer.Validate(m))
			requireInvalid(t, p.SendOneway(t.Context(), m), field)
			requireInvalid(t, p.SendAsync(t.Context(), m, func(producer.Result, error) { t.Error("a refused message got a callback") }), field)
			_, err = p.Request(t.Context(), m)
			requireInvalid(t, err, field)
			_, err = p.SendBatch(t.Context(), []*M{message(), m})
			requireInvalid(t, err, field)
			require.ErrorContains(t, err, "message 1 ")
		}
	}
	_, err := p.Send(t.Context(), nil)
	requireInvalid(t, err, "Message")
	_, err = p.Send(t.Context(), message(), producer.ToQueue(rocketmq.Queue{Topic: "other"}))
	requireInvalid(t, err, "Topic")
}

func TestValidateGoesByTheOptions(t *testing.T) {
	large := &rocketmq.Message{Topic: topic, Body: make([]byte, 5<<20)}
	require.NoError(t, producer.Validate(large, producer.WithMaxBodySize(5<<20)))
	require.ErrorContains(t, producer.Validate(large, producer.WithMaxBodySize(0)), "WithMaxBodySize needs")
	requireInvalid(t, producer.Validate(nil), "Message")
}

func TestANilOptionFailsTheSend(t *testing.T) {
	client := offlineClient(t)
	_, err := newProducer(t, client).Send(t.Context(), message(), nil)
	require.ErrorContains(t, err, "an option is nil")
	tx, err := producer.NewTransactional(client, "tx", []string{topic}, neverAsked)
	require.NoError(t, err)
	_, err = tx.Send(t.Context(), message(), func(context.Context, producer.Result) (producer.State, error) { return producer.Commit, nil }, nil)
	require.ErrorContains(t, err, "an option is nil")
}

func TestBatchesAndTransactionsRefuseWhatBrokersWouldIgnore(t *testing.T) {
	client := offlineClient(t)
	p := newProducer(t, client)
	tx, err := producer.NewTransactional(client, "tx", []string{topic}, neverAsked)
	require.NoError(t, err)
	for field, m := range map[string]rocketmq.Message{"DelayLevel": {DelayLevel: 1}, "Delay": {Delay: 1}, "DeliverAt": {DeliverAt: time.Now()}, "Priority": {Priority: 1}} {
		m.Topic, m.Body = topic, []byte("m")
		_, err := p.SendBatch(t.Context(), []*rocketmq.Message{&m})
		requireInvalid(t, err, field)
		_, err = tx.Send(t.Context(), &m, commit)
		requireInvalid(t, err, field)
	}
	_, err = tx.Send(t.Context(), &rocketmq.Message{Topic: "undeclared", Body: []byte("m")}, commit)
	requireInvalid(t, err, "Topic")
	_, err = producer.NewTransactional(client, "tx", []string{topic}, neverAsked)
	require.ErrorContains(t, err, "already answers")
}

func TestAHookCannotAddAReservedProperty(t *testing.T) {
	var seen error
	p := newProducer(t, offlineClient(t, rocketmq.WithHooks(rocketmq.Hooks{
		BeforeSend: func(ctx context.Context, send *rocketmq.SendInfo) context.Context {
			send.SetProperty("DELAY", "3")
			return ctx
		},
		AfterSend: func(_ context.Context, _ *rocketmq.SendInfo, outcome rocketmq.SendOutcome) { seen = outcome.Err },
	})))
	_, err := p.Send(t.Context(), message())
	requireInvalid(t, err, "Properties")
	require.Equal(t, err, seen)
}

func TestBadOptionsAreNamed(t *testing.T) {
	client := offlineClient(t)
	for name, option := range map[string]producer.Option{
		"WithRetries": producer.WithRetries(-1), "WithTimeout": producer.WithTimeout(0), "WithAttemptTimeout": producer.WithAttemptTimeout(0),
		"WithMaxBodySize": producer.WithMaxBodySize(16 << 20), "WithCompression": producer.WithCompression(9, 0),
		"WithAsyncBuffer": producer.WithAsyncBuffer(0, 1), "WithKeyHash": producer.WithKeyHash(7), "group name": producer.WithGroup("a b"),
	} {
		_, err := producer.New(client, option)
		require.ErrorContains(t, err, name)
	}
	require.NoError(t, client.Close(t.Context()))
	_, err := producer.New(client)
	require.ErrorIs(t, err, rocketmq.ErrClosed)
}
