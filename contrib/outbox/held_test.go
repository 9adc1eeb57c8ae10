package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// outcome is a sender that stores nothing.
func outcome(of func(context.Context, *rocketmq.Message) error) producer.Sender {
	return sendFunc(func(ctx context.Context, m *rocketmq.Message, _ ...producer.SendOption) (producer.Result, error) {
		return producer.Result{}, of(ctx, m)
	})
}

func oneEach(prefix string, keys int) (messages []*rocketmq.Message) {
	for i := range keys {
		messages = append(messages, keyed(fmt.Sprint(prefix, i), "m"))
	}
	return messages
}

// holdAll leaves the rows as an outage does.
func (s *scene) holdAll() { s.exec("UPDATE rocketmq_outbox SET hold = key_hash") }

func TestEveryHeldKeyGetsItsTurn(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.fill(2000, 1)
		s.commit(oneEach("quiet", 20)...)
		s.holdAll()
		var busy, busyBeforeLast atomic.Int64
		s.relay(outcome(func(_ context.Context, m *rocketmq.Message) error {
			if m.ShardingKey == "key0" {
				busy.Add(1)
			} else {
				busyBeforeLast.Store(busy.Load())
			}
			return nil
		}))
		s.untilEmpty()
		require.LessOrEqual(t, busyBeforeLast.Load(), int64(1500), "the others waited until the busy key had caught up")
	})
}

func TestMessagesGoOnceAWrongAddressIsMended(t *testing.T) {
	t.Parallel()
	s, cluster := newScene(t, newDatabase(t, outbox.SQLite)), startCluster(t)
	wrong, err := rocketmq.NewClient(cluster.Broker(0).Addr())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, wrong.Close(context.Background())) })
	s.commit(oneEach("k", 20)...)
	stop := s.relay(newProducer(t, wrong))
	s.until("the failures", func() bool { return s.backlog().Failed == 20 })
	stop()
	require.Zero(t, s.backlog().Parked)
	require.Contains(t, s.failures()[0].Cause, "is a broker")
	s.relay(newProducer(t, cluster.Client()))
	cluster.WaitForMessages(topic, 20)
}

func TestOnlyARefusalForSizeParksAMessage(t *testing.T) {
	t.Parallel()
	const illegalSize = "the message is illegal, maybe msg body or properties length not matched."
	refusal := func(code int32, remark string) error { return &rocketmq.ResponseError{Code: code, Remark: remark} }
	causes := map[string]error{
		"parked: producer":         &rocketmq.MessageError{Field: "Body"},
		"parked: broker":           refusal(13, illegalSize),
		"parked: broker's encoder": refusal(1, "message body size exceeded"),
		"parked: broker over gRPC": refusal(50001, "CODE: 13  DESC: "+illegalSize),
		"parked: proxy over gRPC":  refusal(41301, "message body cannot exceed the max 4194304"),

		"topic's type":           refusal(13, "TopicMessageType validate failed, the expected type is FIFO, but actual type is NORMAL"),
		"topic's type over gRPC": refusal(40014, "TopicMessageType validate failed"),
		"compacted topic":        refusal(13, "Required message key is missing"),
		"not due soon enough":    refusal(13, "timer message illegal, the delay time should not be bigger than the max delay"),
		"timers turned off":      fmt.Errorf("%w: %w", rocketmq.ErrUnsupported, refusal(1, "timerWheelEnable is false")),
		"hook's property":        &rocketmq.MessageError{Field: "Properties"},
	}
	s := newScene(t, newDatabase(t, outbox.SQLite))
	for name := range causes {
		s.commit(keyed(name, "m"))
	}
	s.relay(outcome(func(_ context.Context, m *rocketmq.Message) error {
		return fmt.Errorf("send: %w", causes[m.ShardingKey])
	}))
	s.until("the failures", func() bool { return s.backlog().Failed == int64(len(causes)) })
	for _, failure := range s.failures() {
		name := failure.Message.ShardingKey
		assert.Equal(t, strings.HasPrefix(name, "parked"), failure.Parked, name)
	}
}

// frozenBroker answers for the keys that begin with "frozen" only after thaw, whatever a send's deadline.
type frozenBroker struct {
	thaw   func()
	thawed chan struct{}
	others atomic.Int64

	mu       sync.Mutex
	received map[string][]string
}

func (s *scene) relayToFrozenBroker() *frozenBroker {
	b := &frozenBroker{thawed: make(chan struct{}), received: map[string][]string{}}
	b.thaw = sync.OnceFunc(func() { close(b.thawed) })
	s.relay(outcome(b.send))
	s.t.Cleanup(b.thaw)
	return b
}

func (b *frozenBroker) send(ctx context.Context, m *rocketmq.Message) error {
	if !strings.HasPrefix(m.ShardingKey, "frozen") {
		b.others.Add(1)
		return nil
	}
	b.mu.Lock()
	b.received[m.ShardingKey] = append(b.received[m.ShardingKey], string(m.Body))
	b.mu.Unlock()
	select {
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			return context.Cause(ctx)
		}
		<-b.thawed
	case <-b.thawed:
	}
	return nil
}

func TestAFrozenBrokerHoldsUpOnlyItsKeysAndKeepsTheirOrder(t *testing.T) {
	for _, held := range []bool{false, true} {
		t.Run(fmt.Sprint("held=", held), func(t *testing.T) {
			onEach(t, func(t *testing.T, s *scene) {
				frozen, want := numbered("frozen", 0, 6)
				s.commit(frozen[:3]...)
				s.commit(append(oneEach("frozen", 300), oneEach("healthy", 600)...)...)
				if held {
					s.holdAll()
				}
				broker := s.relayToFrozenBroker()
				s.untilBacklog(303, 0, 0)
				s.commit(append(frozen[3:], keyed("healthy0", "m"))...)
				s.untilBacklog(306, 0, 0)
				broker.thaw()
				s.untilEmpty()
				require.Equal(t, want, broker.received["frozen"])
				require.EqualValues(t, 601, broker.others.Load())
			})
		})
	}
}

func TestSendsBeyondTheLimitOfStragglersAreGivenUpAndRepeated(t *testing.T) {
	t.Parallel()
	s := newScene(t, newDatabase(t, outbox.SQLite))
	s.commit(append(oneEach("healthy", 1), oneEach("frozen", outbox.MaxStragglers)...)...)
	broker := s.relayToFrozenBroker()
	s.untilBacklog(outbox.MaxStragglers, 0, 0)
	s.until("all to straggle", func() bool { return s.number("SELECT COUNT(*) FROM rocketmq_outbox WHERE hold = 0") == 0 })
	s.commit(keyed("frozen", "1"), keyed("frozen", "2"))
	s.untilBacklog(outbox.MaxStragglers+2, 1, 0)
	require.Contains(t, s.failures()[0].Cause, "too many sends")
	s.commit(keyed("healthy", "m"))
	s.untilBacklog(outbox.MaxStragglers+2, 1, 0)
	broker.thaw()
	s.untilEmpty()
	require.Equal(t, []string{"1", "1", "2"}, broker.received["frozen"])
}

func TestALinkThatIsSlowForAllKeysMakesNoStragglers(t *testing.T) {
	t.Parallel()
	s := newScene(t, newDatabase(t, outbox.SQLite))
	s.exec("CREATE TABLE was_held (seq INTEGER)")
	s.exec("CREATE TRIGGER note AFTER UPDATE OF hold ON rocketmq_outbox BEGIN INSERT INTO was_held VALUES (new.seq); END")
	s.relay(outcome(func(context.Context, *rocketmq.Message) error {
		time.Sleep(300 * time.Millisecond) // This is the link.
		return nil
	}))
	const pages, keys = 5, 10
	for range pages {
		s.commit(oneEach("k", keys)...)
		s.untilEmpty()
	}
	require.Less(t, s.number("SELECT COUNT(*) FROM was_held"), pages*keys/2, "a busy machine may make a few")
}

func TestAStoppingRelayRecordsItsStragglers(t *testing.T) {
	t.Parallel()
	s := newScene(t, newDatabase(t, outbox.SQLite))
	s.commit(keyed("slow", "m"), keyed("other", "m"))
	ctx, cancel := context.WithCancel(t.Context())
	stop := inBackground(t, func(context.Context) error {
		return s.Relay(ctx, outcome(func(_ context.Context, m *rocketmq.Message) error {
			if m.ShardingKey == "slow" {
				<-ctx.Done()
			}
			return nil
		}))
	})
	s.untilBacklog(1, 0, 0)
	cancel()
	stop()
	require.Zero(t, s.backlog().Messages)
}
