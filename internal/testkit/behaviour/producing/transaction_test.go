package producing

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// transactional runs a producer on a client of its own, in a group named after the topic.
func (s *scene) transactional(check producer.CheckFunc, options ...rocketmq.Option) (*producer.TransactionalProducer, *rocketmq.Client) {
	client := s.Client(s.t, options...)
	tx, err := producer.NewTransactional(client, s.topic, []string{s.topic}, check)
	require.NoError(s.t, err)
	stopped := make(chan error)
	go func() { stopped <- tx.Run(s.t.Context()) }()
	s.t.Cleanup(func() { assert.NoError(s.t, <-stopped) })
	return tx, client
}

func ending(state producer.State) producer.LocalFunc {
	return func(context.Context, producer.Result) (producer.State, error) { return state, nil }
}

func answering(state producer.State) producer.CheckFunc {
	return func(context.Context, *rocketmq.Delivery) (producer.State, error) { return state, nil }
}

func TestOnlyCommittedMessagesArrive(t *testing.T) {
	s := newScene(t)
	tx, _ := s.transactional(answering(producer.Unknown))
	result, err := tx.Send(s.ctx, s.message("rolled back"), ending(producer.Rollback))
	require.NoError(t, err)
	require.True(t, result.Settled)

	result, err = tx.Send(s.ctx, s.message("committed"), func(context.Context, producer.Result) (producer.State, error) {
		s.stored(0)
		return producer.Commit, nil
	})
	require.NoError(t, err)
	require.Equal(t, producer.Commit, result.State)
	require.True(t, result.Settled)
	d := s.stored(1)[0]
	require.Equal(t, result.ID, d.ID)

	s.send(&d.Message)
	require.Equal(t, []string{"committed", "committed"}, bodies(s.stored(2)), "a forwarded copy is no half message")
}

func TestAnErrorOrAPanicIsLeftToTheCheck(t *testing.T) {
	s := newScene(t)
	s.CreateTopic(t, "ns%"+s.topic, 4)
	s.client = s.Client(t, rocketmq.WithNamespace("ns"))
	tx, _ := s.transactional(func(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
		assert.Equal(t, s.topic, half.Topic)
		return producer.Commit, nil
	}, rocketmq.WithNamespace("ns"))

	lost := errors.New("lost the database")
	result, err := tx.Send(s.ctx, s.message("failed"), func(context.Context, producer.Result) (producer.State, error) { return producer.Rollback, lost })
	require.ErrorIs(t, err, lost)
	require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.Equal(t, producer.Unknown, result.State)
	_, err = tx.Send(s.ctx, s.message("panicked"), func(context.Context, producer.Result) (producer.State, error) { panic("boom") })
	require.ErrorContains(t, err, "boom")

	require.ElementsMatch(t, []string{"failed", "panicked"}, bodies(s.stored(2)))
}

func TestAnIdleReplacementIsAskedAboutOpenTransactions(t *testing.T) {
	s := newScene(t)
	first, client := s.transactional(answering(producer.Unknown))
	result, err := first.Send(s.ctx, s.message("orphan"), ending(producer.Unknown))
	require.NoError(t, err)
	require.False(t, result.Settled)
	require.NoError(t, client.Close(s.ctx))

	s.transactional(func(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
		assert.Equal(t, result.ID, half.ID)
		assert.Equal(t, "orphan", string(half.Body))
		return producer.Commit, nil
	})
	require.Equal(t, result.ID, s.stored(1)[0].ID)
}

func TestACheckDuringASlowLocalTransactionCommitsOnce(t *testing.T) {
	s := newScene(t)
	var tx *producer.TransactionalProducer
	asked := make(chan string, 100)
	tx, _ = s.transactional(func(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
		asked <- string(half.Body)
		if string(half.Body) == "slow" {
			return producer.Commit, nil
		}
		return producer.Rollback, nil
	})
	// Brokers check in order, so once a later transaction is asked about, an open earlier one has been too.
	awaitRound := func(marker string) {
		_, err := tx.Send(s.ctx, s.message(marker), ending(producer.Unknown))
		require.NoError(t, err)
		s.Eventually(t, "a check of "+marker, func() bool { return len(asked) > 0 && <-asked == marker })
	}
	_, err := tx.Send(s.ctx, s.message("slow"), func(context.Context, producer.Result) (producer.State, error) {
		awaitRound("during")
		s.stored(0)
		return producer.Commit, nil
	})
	require.NoError(t, err)
	awaitRound("after")
	require.Equal(t, []string{"slow"}, bodies(s.stored(1)))
}
