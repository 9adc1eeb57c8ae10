package rmqgrpc_test

import (
	"cmp"
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestASendsErrorSaysWhetherTheMessageMayBeStored(t *testing.T) {
	t.Parallel()
	for code, want := range map[rmqpb.Code]struct {
		is       error
		unknown  bool
		attempts int
	}{
		rmqpb.Code_UNAUTHORIZED:              {rocketmq.ErrPermissionDenied, false, 1},
		rmqpb.Code_MESSAGE_BODY_TOO_LARGE:    {nil, false, 1},
		rmqpb.Code_SLAVE_PERSISTENCE_TIMEOUT: {rocketmq.ErrNotDurable, false, 1},
		rmqpb.Code_TOPIC_NOT_FOUND:           {rocketmq.ErrTopicNotFound, false, 2},
		rmqpb.Code_TOO_MANY_REQUESTS:         {nil, false, 2},
		rmqpb.Code_PROXY_TIMEOUT:             {context.DeadlineExceeded, true, 2},
		rmqpb.Code_INTERNAL_SERVER_ERROR:     {nil, true, 2},
		rmqpb.Code_CODE_UNSPECIFIED:          {nil, true, 2},
	} {
		p := startProxy(t)
		p.onSend = func(context.Context) (*rmqpb.Status, error) { return &rmqpb.Status{Code: code}, nil }
		_, err := newProducer(t, newClient(t, p.addr), producer.WithRetries(1)).Send(t.Context(), message())
		require.ErrorIs(t, err, &rocketmq.ResponseError{Code: int32(code)})
		require.ErrorIs(t, err, cmp.Or(want.is, err), code)
		require.Equal(t, want.unknown, errors.Is(err, rocketmq.ErrOutcomeUnknown), code)
		require.Equal(t, want.attempts, p.sent.Len(), code)
	}
}

func TestASendThatLosesItsProxyHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	p.onSend = func(ctx context.Context) (*rmqpb.Status, error) {
		go p.server.Stop()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	_, err := newProducer(t, newClient(t, p.addr)).Send(t.Context(), message())
	require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
}

// Brokers up to 5.3.3 would put the properties of a request's first message over those of the others.
func TestEachMessageOfABatchGoesInARequestOfItsOwn(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	_, err := newProducer(t, newClient(t, p.addr)).SendBatch(t.Context(), []*rocketmq.Message{message(), message(), message()})
	require.NoError(t, err)
	require.Equal(t, 3, p.sent.Len())
}

func TestAMixedTopicGetsNoTransaction(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	p.route[0].AcceptMessageTypes = []rmqpb.MessageType{rmqpb.MessageType_NORMAL, rmqpb.MessageType_FIFO, rmqpb.MessageType_DELAY, rmqpb.MessageType_TRANSACTION}
	client := newClient(t, p.addr)
	unknown := func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Unknown, nil }
	transactional, err := producer.NewTransactional(client, "g", []string{"orders"}, unknown)
	require.NoError(t, err)
	_, err = transactional.Send(t.Context(), message(), func(context.Context, producer.Result) (producer.State, error) { return producer.Commit, nil })
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.ErrorContains(t, err, "message.type=TRANSACTION")
}

func TestWhatGRPCCannotCarryIsRefusedBeforeAnyIO(t *testing.T) {
	t.Parallel()
	p := newProducer(t, offline(t))
	for field, m := range map[string]rocketmq.Message{
		"Tag":         {Tag: "a|b"},
		"Keys":        {Keys: []string{"\xff"}},
		"ShardingKey": {ShardingKey: "a\tb"},
		"Properties":  {Properties: map[string]string{"a": "two\nlines"}},
	} {
		m.Topic, m.Body = "orders", []byte("x")
		_, err := p.Send(t.Context(), &m)
		var invalid *rocketmq.MessageError
		require.ErrorAs(t, err, &invalid)
		require.Equal(t, field, invalid.Field)
	}
}
