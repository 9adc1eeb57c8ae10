package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// effect makes a handler that adds a row to the table effects, and then returns what after does.
func (s *scene) effect(box *outbox.Box, name string, after func() error) consumer.Handler {
	s.exec("CREATE TABLE IF NOT EXISTS effects (n INTEGER)")
	return box.Once(name, func(ctx context.Context, tx *sql.Tx, _ *rocketmq.Delivery) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES (1)")
		return errors.Join(err, after())
	})
}

func (s *scene) effects() int { return s.number("SELECT COUNT(*) FROM effects") }

func succeed() error { return nil }

func delivery(id, body string) *rocketmq.Delivery {
	return &rocketmq.Delivery{ID: id, Message: *keyed("k", body)}
}

func TestOnceRemembersOnlySuccess(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		failure := errors.New("failed")
		require.ErrorIs(t, s.effect(s.Box, "a", func() error { return failure })(t.Context(), delivery("1", "m")), failure)
		require.Panics(t, func() { _ = s.effect(s.Box, "a", func() error { panic("oops") })(t.Context(), delivery("1", "m")) })
		require.Zero(t, s.effects())

		traced := delivery("1", "m")
		traced.Properties = map[string]string{"traceparent": "of another send"}
		for _, step := range []struct {
			name    string
			d       *rocketmq.Delivery
			effects int
		}{
			{"a", delivery("1", "m"), 1}, {"a", delivery("1", "m"), 1}, {"a", traced, 1},
			{"A", delivery("1", "m"), 2}, {"a", delivery("2", "m"), 3}, {"a", delivery("1", "of the same Java batch"), 4},
		} {
			require.NoError(t, s.effect(s.Box, step.name, succeed)(t.Context(), step.d))
			require.Equal(t, step.effects, s.effects())
		}
		require.ErrorContains(t, s.effect(s.Box, "a", succeed)(t.Context(), delivery("", "m")), "no ID")
		require.Nil(t, s.Once("a", nil))
	})
}

func TestMembersThatRaceHaveOneEffect(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		var calls atomic.Int64
		handle := s.effect(s.Box, "a", func() error {
			if calls.Add(1)%2 == 1 { // Each message's first call fails while the others wait for it.
				return errors.New("failed")
			}
			return nil
		})
		for i := range 20 {
			var members sync.WaitGroup
			for range 4 {
				members.Go(func() {
					for tries := 0; handle(t.Context(), delivery(fmt.Sprint(i), "m")) != nil && assert.Less(t, tries, 10); {
						tries++
					}
				})
			}
			members.Wait()
			require.Equal(t, i+1, s.effects())
		}
	})
}

func TestOnceWithEachKindOfConsumerAndARedrive(t *testing.T) {
	first := consumer.WithStart(consumer.FromFirst())
	push := func(options ...consumer.PushOption) func(*rocketmq.Client) (consumer.Subscriber, error) {
		return func(c *rocketmq.Client) (consumer.Subscriber, error) {
			return consumer.NewPush(c, "billing", append(options, first)...)
		}
	}
	pop := func(options ...consumer.PopOption) func(*rocketmq.Client) (consumer.Subscriber, error) {
		return func(c *rocketmq.Client) (consumer.Subscriber, error) {
			return consumer.NewPop(c, "billing", append(options, first)...)
		}
	}
	for kind, newConsumer := range map[string]func(*rocketmq.Client) (consumer.Subscriber, error){
		"push": push(), "ordered": push(consumer.WithOrdered()), "pop": pop(), "ordered pop": pop(consumer.WithOrdered()),
		"by key": push(consumer.WithOrderedByKey()), "pop by key": pop(consumer.WithOrderedByKey()),
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, cluster := newScene(t, newDatabase(t, outbox.SQLite)), startCluster(t)
			var mended atomic.Bool
			var acknowledged atomic.Int64
			handle := s.effect(s.Box, "billing", func() error {
				if !mended.Load() {
					return consumer.DeadLetter(errors.New("failed"))
				}
				return nil
			})
			c, err := newConsumer(cluster.Client())
			require.NoError(t, err)
			require.NoError(t, c.Subscribe(topic, rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
				err := handle(ctx, d)
				if err == nil {
					acknowledged.Add(1)
				}
				return err
			}))
			inBackground(t, c.Run)

			p, id := newProducer(t, cluster.Client()), producer.NewID()
			send := func() {
				_, err := p.Send(t.Context(), keyed("k", "m"), producer.WithID(id))
				require.NoError(t, err)
			}
			send()
			letter := cluster.WaitForDeadLetters("billing", 1)[0]
			require.Zero(t, s.effects())

			mended.Store(true)
			_, err = admin.New(cluster.Client()).Redrive(t.Context(), "billing", letter, letter)
			require.NoError(t, err)
			cluster.AdvanceUntil(time.Second, func() bool { return acknowledged.Load() >= 2 })
			require.Equal(t, 1, s.effects())
			before := acknowledged.Load()
			send()
			s.until("the repeat", func() bool { return acknowledged.Load() > before })
			require.Equal(t, 1, s.effects())
		})
	}
}

func TestOldInboxRowsAreRemoved(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		rows := func() int { return s.number("SELECT COUNT(*) FROM rocketmq_inbox") }
		add := func(count int, age time.Duration) {
			values := ""
			for range count {
				values += fmt.Sprintf(",('%s', %d)", producer.NewID(), time.Now().Add(-age).UnixMilli())
			}
			s.exec("INSERT INTO rocketmq_inbox (digest, handled_at) VALUES " + values[1:])
		}
		add(1, 13*24*time.Hour)
		add(600, 15*24*time.Hour)
		handle := s.effect(s.another(), "a", succeed)
		for range 2 {
			require.NoError(t, handle(t.Context(), delivery("1", "m")))
		}
		require.Equal(t, 2, rows(), "handlers alone remove them")

		add(600, 2*time.Hour)
		if s.Dialect != outbox.SQLite { // A handler that takes long does not hold that up.
			running, finish := make(chan struct{}), make(chan struct{})
			defer close(finish)
			slow := s.effect(s.Box, "a", func() error { close(running); <-finish; return nil })
			inBackground(t, func(ctx context.Context) error { return slow(context.WithoutCancel(ctx), delivery("2", "m")) })
			<-running
		}
		runRelay(t, s.another(outbox.WithRetention(time.Hour)), sendFunc(nil))
		s.until("a relay to remove them", func() bool { return rows() == 1 })
	})
}
