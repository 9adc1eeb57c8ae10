package overgrpc_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

var errFailed = errors.New("the handler failed")

func TestBodiesThatARemotingProducerCompressedArriveInflated(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	body := strings.Repeat("compressible ", 10_000)
	for _, codec := range []producer.Compression{producer.Zlib, producer.LZ4, producer.Zstd} {
		p, err := producer.New(s.NewClient(), producer.WithCompression(codec, 0))
		require.NoError(t, err)
		_, err = p.Send(s.ctx, s.message(body))
		require.NoError(t, err)
	}
	for _, d := range s.receive(s.pop(), rocketmq.All(), 3) {
		require.True(t, body == string(d.Body), "offset %d has %d bytes", d.Offset, len(d.Body))
	}
}

func TestABodyThatCannotBeInflatedIsDeadLettered(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	s.SendUndecodable()
	s.Send("good")
	s.push(s.client, s.note)
	require.Equal(t, []string{"good"}, stage.Bodies(s.awaitHandled(1)))
	if s.IsApache() { // The bundled gateway inflates, so it finds the damage before the client can.
		s.AwaitEvent(consumer.EventDeadLettered)
	}
	s.AwaitEnd(rocketmq.Queue{Topic: protocol.DeadLetterTopic(s.Group), Broker: s.Queue(0).Broker}, 1)
}

func TestFiltersPassOnlyWhatMatches(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	s.SendMessage(rocketmq.Message{Body: []byte("colliding"), Tag: stage.CollidingTag, Properties: map[string]string{"n": "1"}})
	s.SendMessage(rocketmq.Message{Body: []byte("wanted"), Tag: stage.Tag, Properties: map[string]string{"n": "2"}})
	for _, filter := range []rocketmq.Filter{rocketmq.Tags(stage.Tag), rocketmq.SQL("n > 1")} {
		s.Group = s.Bed.Group(t)
		require.Equal(t, []string{"wanted"}, stage.Bodies(s.receive(s.pop(), filter, 1)), filter)
	}
}

func TestAReceivedMessageCanBeExtendedHandedBackAndDeadLettered(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	s.Send("a")
	c := s.pop()
	first := s.receive(c, rocketmq.All(), 1)[0]
	require.NoError(t, c.Extend(s.ctx, first, time.Hour))
	require.NoError(t, c.Nack(s.ctx, first, time.Second))

	second := s.receive(c, rocketmq.All(), 1)[0]
	require.Equal(t, []any{first.ID, s.Topic, 2}, []any{second.ID, second.Topic, second.Attempt})
	require.True(t, protocol.IsRetryTopic(second.Queue.Topic), second.Queue)
	require.NoError(t, c.Extend(s.ctx, second, time.Hour))
	require.NoError(t, c.DeadLetter(s.ctx, second, errFailed))
	require.Equal(t, first.ID, s.DeadLetters(1).Messages[0].ID)

	s.Topic, s.Group = protocol.DeadLetterTopic(s.Group), s.Bed.Group(t)
	require.Equal(t, first.ID, s.receive(s.pop(), rocketmq.All(), 1)[0].ID)
}

func TestALateAckSaysSoForItsMessageAlone(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	s.Send("late", "timely")
	c := s.pop()
	got := s.receive(c, rocketmq.All(), 2)
	require.NoError(t, c.Extend(s.ctx, got[0], 100*time.Millisecond))
	require.Equal(t, got[0].ID, s.receive(c, rocketmq.All(), 1)[0].ID)
	err := c.Ack(s.ctx, got...)
	require.ErrorIs(t, err, consumer.ErrLeaseExpired)
	require.ErrorContains(t, err, got[0].ID)
	require.NotContains(t, err.Error(), got[1].ID)
}

func TestAFIFOGroupRetriesInPlaceAndGoesOnAfterADeadLetter(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	s.makeFIFO()
	s.Send("first", "poison", "last")
	s.push(s.client, func(ctx context.Context, d *rocketmq.Delivery) error {
		if s.handled.Add(d); string(d.Body) == "poison" {
			return consumer.RetryAfter(time.Millisecond, errFailed)
		}
		return nil
	}, consumer.WithOrdered(), consumer.WithMaxRetries(2))
	s.awaitHandled(5)
	s.Send("next pop")
	require.Equal(t, []string{"first", "poison", "poison", "poison", "last", "next pop"}, stage.Bodies(s.awaitHandled(6)))
	require.Equal(t, []string{"poison"}, stage.Bodies(s.DeadLetters(1).Messages))
	require.False(t, slices.ContainsFunc(s.Events.All(), func(e rocketmq.Event) bool { return e.Kind == consumer.EventAckFailed }))
}

func TestAMemberThatTheGroupsSettingsWouldOverruleFailsAndNamesTheFix(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	fails := func(fix string, options ...consumer.PushOption) {
		_, ended := s.push(s.client, s.note, options...)
		err := <-ended
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
		require.ErrorContains(t, err, fix)
	}
	s.Send("a")
	fails("--ordered", consumer.WithOrdered())
	fails("--max-retries 17", consumer.WithMaxRetries(17))
	s.Group = s.Bed.Group(t)
	s.makeFIFO()
	fails("use WithOrdered")
	require.Zero(t, s.handled.Len())
}

func TestAnInvisibleTimeThatTheProxyRefusesNamesTheOption(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	if !s.IsApache() {
		t.Skip("only Apache's proxy has a minimum")
	}
	_, err := s.pop(consumer.WithInvisibleTime(100*time.Millisecond)).Receive(s.ctx, s.Topic, rocketmq.All(), 1)
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.ErrorContains(t, err, "WithInvisibleTime(100ms)")
}

func TestAMemberThatHasClosedCostsTheNextMessageNoAttempt(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	closed, _ := s.push(s.client, s.note)
	require.NoError(t, closed.WaitReady(s.ctx))
	require.NoError(t, closed.Close(s.ctx))
	s.Send("a")
	s.AwaitEnd(s.Queue(0), 1)
	s.push(s.client, s.note)
	require.Equal(t, 1, s.awaitHandled(1)[0].Attempt)
}

func TestAPausedTopicIsNeitherHandledNorUnhealthy(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	c, err := consumer.NewPush(s.client, s.Group)
	require.NoError(t, err)
	require.NoError(t, errors.Join(c.Subscribe(s.Topic, rocketmq.All(), s.note), c.Pause()))
	run(c)
	require.NoError(t, c.WaitReady(s.ctx))
	s.Send("a", "b")
	s.Until("the one message that it holds", func() bool { return c.Status().Queues[0].Buffered == 1 })
	require.Equal(t, consumer.StatePaused, c.Status().Queues[0].State)
	require.NoError(t, c.Healthy())
	require.Zero(t, s.handled.Len())
	require.NoError(t, c.Resume())
	s.awaitHandled(2)
}

func TestABacklogIsHandledOnceInBatchesAndSeenByHooks(t *testing.T) {
	const n = 1000
	s := newScene(t, 4, "NORMAL")
	s.Backlog(n, 4)
	var hooked atomic.Int64
	c, err := consumer.NewPush(s.GRPCClient(t, rocketmq.WithHooks(rocketmq.Hooks{
		AfterHandle: func(_ context.Context, h *rocketmq.HandleInfo, _ rocketmq.HandleOutcome) {
			hooked.Add(int64(len(h.Deliveries)))
		},
	})), s.Group, consumer.WithBatchSize(10))
	require.NoError(t, err)
	require.NoError(t, c.SubscribeBatch(s.Topic, rocketmq.All(), func(ctx context.Context, batch []*rocketmq.Delivery) error {
		assert.LessOrEqual(t, len(batch), 10)
		for _, d := range batch {
			s.handled.Add(d)
		}
		return nil
	}))
	run(c)
	s.awaitHandled(n)
	require.NoError(t, c.Close(s.ctx))
	ids := map[string]bool{}
	for _, d := range s.handled.All() {
		ids[d.ID] = true
	}
	require.Equal(t, []int{n, n, n}, []int{len(ids), s.handled.Len(), int(hooked.Load())})
}

// A group that has never had a retry has no offset in any retry topic, and Apache's brokers do not list a proxy's clients.
func TestARedriveReachesAGroupThatHasNeverRetried(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	s.Send("letter")
	first := s.pop()
	require.NoError(t, first.DeadLetter(s.ctx, s.receive(first, rocketmq.All(), 1)[0], errFailed))
	require.NoError(t, first.Close(s.ctx))
	s.DeadLetters(1)
	sent, err := admin.New(s.NewClient()).RedriveLetters(s.ctx, s.Group, admin.LetterFilter{})
	require.NoError(t, err)
	require.Equal(t, 1, sent)
	require.Equal(t, []string{"letter"}, stage.Bodies(s.receive(s.pop(), rocketmq.All(), 1)))
}

func TestARedriveToARunningFIFOGroupFailsAndLeavesTheLetterOpen(t *testing.T) {
	s := newScene(t, 1, "NORMAL")
	s.makeFIFO()
	s.Send("letter")
	s.push(s.client, func(context.Context, *rocketmq.Delivery) error { return consumer.DeadLetter(errFailed) }, consumer.WithOrdered())
	s.DeadLetters(1)
	for range 2 {
		_, err := admin.New(s.NewClient()).RedriveLetters(s.ctx, s.Group, admin.LetterFilter{})
		require.ErrorContains(t, err, "consumeMessageOrderly")
	}
}
