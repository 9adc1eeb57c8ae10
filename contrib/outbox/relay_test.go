package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// tinyBodies makes a producer refuse a body such as "too large".
var tinyBodies = producer.WithMaxBodySize(5)

func TestCommittedMessagesAreSentInOrderAndOthersNever(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		cluster := startCluster(t)
		a, wantA := numbered("a", 0, 600) // more than a page
		b, wantB := numbered("b", 0, 20)
		s.commit(a...)
		require.NoError(t, s.begin(keyed("a", "rolled back")).Rollback())
		require.EqualValues(t, 600, s.backlog().Messages)

		s.db.SetMaxOpenConns(1) // The relay must never need two.
		s.relay(newProducer(t, cluster.Client()))
		for _, m := range b {
			s.commit(m)
		}
		s.untilEmpty()
		require.Len(t, cluster.Messages(topic), 620)
		require.Equal(t, map[string][]string{"a": wantA, "b": wantB}, bodiesByKey(cluster.Messages(topic)))
		require.Equal(t, outbox.Backlog{}, s.backlog())
	})
}

func TestOpenTransactionsHoldUpNothingAndAreNotPassedOver(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		if s.Dialect == outbox.SQLite {
			t.Skip("SQLite has one writer")
		}
		cluster := startCluster(t)
		var open []*sql.Tx
		var want []string
		for i := range 3 { // Uncommitted rows lie before, between and after the committed ones.
			open = append(open, s.begin(keyed(fmt.Sprint("late", i), "m")))
			messages, bodies := numbered("k", 20*i, 20)
			s.commit(append(messages, keyed("parked", "too large"))...)
			want = append(want, bodies...)
		}
		open = append(open, s.begin(keyed("late3", "m")))
		s.relay(newProducer(t, cluster.Client(), tinyBodies))
		s.untilBacklog(3, 1, 1)
		require.Equal(t, map[string][]string{"k": want}, bodiesByKey(cluster.Messages(topic)))

		for _, tx := range open {
			require.NoError(t, tx.Commit())
		}
		require.Len(t, bodiesByKey(cluster.WaitForMessages(topic, 64)), 5)
	})
}

func TestARefusedMessageIsParkedAndHoldsUpOnlyItsKey(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		strict := startCluster(t, rmqtest.WithSetting("maxMessageSize", "1024"))
		large := strings.Repeat("x", 2000)
		behind, wantBehind := numbered("retried", 0, 600)
		s.commit(slices.Concat([]*rocketmq.Message{keyed("retried", "first"), keyed("retried", large), keyed("discarded", large)}, behind)...)
		s.commit(keyed("discarded", "next"), keyed("", large), keyed("", "no key"), keyed("other", "m"))

		var tries atomic.Int64
		p := newProducer(t, strict.Client())
		stop := s.relay(sendFunc(func(ctx context.Context, m *rocketmq.Message, options ...producer.SendOption) (producer.Result, error) {
			tries.Add(1)
			return p.Send(ctx, m, options...)
		}))
		s.untilBacklog(604, 3, 3)
		require.Equal(t, map[string][]string{"retried": {"first"}, "": {"no key"}, "other": {"m"}}, bodiesByKey(strict.Messages(topic)))
		failures := s.failures()
		require.Len(t, failures, 3)
		require.Equal(t, keyed("retried", large), failures[0].Message)
		require.Contains(t, failures[0].Cause, "maxMessageSize is 1024")
		require.True(t, failures[0].Parked)
		require.WithinDuration(t, time.Now(), failures[0].StoredAt, patience)
		require.Positive(t, s.backlog().Age)

		require.ErrorIs(t, s.Discard(t.Context(), failures[1].Seq+1), outbox.ErrNoFailure, "that message only waits")
		require.NoError(t, s.Discard(t.Context(), failures[1].Seq))
		require.ErrorIs(t, s.Retry(t.Context(), failures[1].Seq), outbox.ErrNoFailure)
		s.untilBacklog(602, 2, 2)
		require.Equal(t, []string{"next"}, bodiesByKey(strict.Messages(topic))["discarded"])
		require.EqualValues(t, 7, tries.Load(), "a parked message was tried again")
		stop()

		mended := startCluster(t)
		s.relay(newProducer(t, mended.Client()))
		require.NoError(t, s.Retry(t.Context(), failures[0].Seq))
		s.commit(keyed("retried", "last"))
		s.untilBacklog(1, 1, 1)
		stored := mended.Messages(topic)
		require.Equal(t, map[string][]string{"retried": slices.Concat([]string{large}, wantBehind, []string{"last"})}, bodiesByKey(stored))
		require.Equal(t, failures[0].ID, stored[0].ID)
	})
}

func TestAMissingTopicIsListedAndTriedUntilItExists(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		cluster := startCluster(t, rmqtest.WithSetting("autoCreateTopicEnable", "false"))
		var messages []*rocketmq.Message
		want := map[string][]string{}
		for i := range 80 {
			m := &rocketmq.Message{Topic: "missing", ShardingKey: fmt.Sprint(i % 40), Body: fmt.Append(nil, i)}
			messages, want[m.ShardingKey] = append(messages, m), append(want[m.ShardingKey], string(m.Body))
		}
		s.commit(append(messages, keyed("0", "the same key in another topic"))...)
		s.relay(newProducer(t, cluster.Client()))
		s.untilBacklog(80, 40, 0)
		failures := s.failures()
		require.Len(t, failures, 40)
		require.Contains(t, failures[39].Cause, "missing")

		cluster.CreateTopic("missing", 2)
		s.untilEmpty()
		require.Equal(t, want, bodiesByKey(cluster.Messages("missing")))
	})
}

func TestARowThatCannotBeReadIsParked(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.commit(keyed("k", "m"))
		s.exec("UPDATE rocketmq_outbox SET header = ''")
		s.relay(sendFunc(nil))
		s.untilBacklog(1, 1, 1)
		require.Contains(t, s.failures()[0].Cause, "header cannot be read")
	})
}

func TestWhatIsNotSurelyStoredIsSentAgainUnderItsID(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		cluster := startCluster(t)
		p := newProducer(t, cluster.Client())
		outcomes := make(chan error, 3)
		outcomes <- rocketmq.ErrNotDurable
		outcomes <- fmt.Errorf("%w: \x00\xff%s", rocketmq.ErrOutcomeUnknown, strings.Repeat("é", 1<<16))
		close(outcomes)
		s.commit(keyed("k", "1"), keyed("k", "2"))
		s.relay(sendFunc(func(ctx context.Context, m *rocketmq.Message, options ...producer.SendOption) (producer.Result, error) {
			result, err := p.Send(ctx, m, options...)
			return result, errors.Join(err, <-outcomes)
		}))
		s.untilEmpty()
		require.Len(t, cluster.Messages(topic), 4)
		require.Equal(t, map[string][]string{"k": {"1", "2"}}, bodiesByKey(cluster.Messages(topic)))
	})
}

func TestABrokerThatCrashesOrHangsLosesNothing(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		cluster := startCluster(t, rmqtest.WithSyncFlush())
		s.relay(newProducer(t, cluster.Client(), producer.WithTimeout(500*time.Millisecond)))
		messages, want := numbered("k", 0, 30)
		s.commit(messages[:10]...)
		s.untilEmpty()

		cluster.Broker(0).Crash()
		s.commit(messages[10:20]...)
		s.untilBacklog(10, 1, 0)
		cluster.Broker(0).Restart()
		s.untilEmpty()

		hang := cluster.On(rmqtest.Send).Hang()
		s.commit(messages[20:]...)
		s.untilBacklog(10, 1, 0)
		hang.Clear()
		s.untilEmpty()
		require.Equal(t, map[string][]string{"k": want}, bodiesByKey(cluster.Messages(topic)))
	})
}

func TestAKeyThatHangsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := newScene(t, newDatabase(t, outbox.SQLite))
	hanging := make(chan struct{}, 10)
	s.relay(sendFunc(func(ctx context.Context, m *rocketmq.Message, _ ...producer.SendOption) (producer.Result, error) {
		if m.ShardingKey == "hangs" {
			hanging <- struct{}{}
			select {
			case <-ctx.Done():
			case <-t.Context().Done():
			}
		}
		return producer.Result{}, ctx.Err()
	}))
	s.commit(keyed("hangs", "m"))
	for range 2 { // during its first try, and during a later one
		<-hanging
		s.commit(keyed("other", "m"))
		s.untilBacklog(1, 1, 0)
	}
}

func TestOneRelayWorksAndHandsOverWithoutDuplicates(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		cluster := startCluster(t)
		p := newProducer(t, cluster.Client())
		messages, want := numbered("k", 0, 200)
		s.commit(messages...)

		halfWay, goOn := make(chan struct{}), make(chan struct{})
		ctx, stopFirst := context.WithCancel(t.Context())
		inBackground(t, func(context.Context) error {
			// Only a lease that is freed can pass within the test.
			return s.another(outbox.WithLeaseTime(29*time.Second)).Relay(ctx, sendFunc(func(ctx context.Context, m *rocketmq.Message, options ...producer.SendOption) (producer.Result, error) {
				if string(m.Body) == "1" {
					close(halfWay)
					<-goOn
				}
				return p.Send(ctx, m, options...)
			}))
		})
		<-halfWay
		began := time.Now()
		runRelay(t, s.another(outbox.WithLeaseTime(2*time.Second)), p)
		stopFirst()
		close(goOn)
		s.untilEmpty()
		require.Less(t, time.Since(began), 20*time.Second)
		require.Len(t, cluster.Messages(topic), len(want))
	})
}

func TestARelayThatIsCutOffGivesWay(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		cluster := startCluster(t)
		client := cluster.Client()
		cluster.CutOff(client)
		runRelay(t, s.another(outbox.WithLeaseTime(time.Second)), newProducer(t, client, producer.WithTimeout(100*time.Millisecond)))
		s.commit(keyed("k", "m"))
		s.untilBacklog(1, 1, 0)
		runRelay(t, s.another(outbox.WithLeaseTime(time.Second)), newProducer(t, cluster.Client()))
		cluster.WaitForMessages(topic, 1)
	})
}

func TestALeaseFromTheFutureIsIgnored(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.exec(fmt.Sprintf("UPDATE rocketmq_outbox_relay SET owner = 'gone', expires_at = %d", time.Now().Add(time.Hour).UnixMilli()))
		s.commit(keyed("k", "m"))
		s.capture(1)
	})
}

func TestRelayEndsWhenItsSenderIsClosed(t *testing.T) {
	t.Parallel()
	s, p := newScene(t, newDatabase(t, outbox.SQLite)), newProducer(t, startCluster(t).Client())
	require.NoError(t, p.Close(t.Context()))
	s.commit(keyed("k", "m"))
	require.ErrorIs(t, s.Relay(t.Context(), p), rocketmq.ErrClosed)
	require.ErrorContains(t, s.Relay(t.Context(), nil), "needs a sender")
	s.capture(1)
}

// A database that fails over can lose its last rows and give their numbers to new ones.
func TestANewRowWithAnOldNumberIsNotDeleted(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.commit(keyed("k", "old"))
		sent := make(chan string, 2)
		s.relay(sendFunc(func(ctx context.Context, m *rocketmq.Message, _ ...producer.SendOption) (_ producer.Result, err error) {
			if sent <- string(m.Body); string(m.Body) == "old" {
				_, err = s.db.ExecContext(ctx, "UPDATE rocketmq_outbox SET body = 'new', created_at = created_at + 1000")
			}
			return producer.Result{}, err
		}))
		s.untilEmpty()
		require.Len(t, sent, 2)
	})
}

func TestARowThatGoesMissingIsNeitherSentNorOvertaken(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		cluster := startCluster(t)
		s.commit(keyed("a", "1"), keyed("a", "2"), keyed("a", "3"), keyed("b", "4"))
		require.NoError(t, s.SendPageAfter(t.Context(), newProducer(t, cluster.Client()), func() {
			s.exec("DELETE FROM rocketmq_outbox WHERE seq IN (2, 4)")
		}))
		require.Equal(t, map[string][]string{"a": {"1"}}, bodiesByKey(cluster.Messages(topic)))
		require.Equal(t, "3", string(s.capture(1)[0].Body))
	})
}
