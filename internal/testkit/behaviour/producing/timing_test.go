package producing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
)

func TestADelayLevelHoldsTheMessageAndForwardingDoesNot(t *testing.T) {
	s := newScene(t)
	message := s.message("later")
	message.DelayLevel = 1
	result := s.send(message)
	d := s.stored(1)[0]
	require.Equal(t, result.ID, d.ID)
	require.Equal(t, result.Queue, d.Queue)
	require.GreaterOrEqual(t, d.StoredAt.Sub(d.BornAt), time.Second)

	forwarded := s.send(&d.Message)
	for _, d := range s.stored(2) {
		require.Equal(t, d.ID == forwarded.ID, d.SystemProperty("REAL_TOPIC") == "")
	}
}

func TestTimersNeverFireEarly(t *testing.T) {
	s := newScene(t)
	s.Require(t, testbed.Timers)
	const delay = 700 * time.Millisecond
	due := time.Now().Add(delay)
	s.send(&rocketmq.Message{Topic: s.topic, Body: []byte("at"), DeliverAt: due})
	s.send(&rocketmq.Message{Topic: s.topic, Body: []byte("in"), Delay: delay})
	for _, d := range s.stored(2) {
		require.False(t, d.StoredAt.Before(due.Truncate(time.Millisecond)), "%s came %v early", d.Body, due.Sub(d.StoredAt))
	}
}

func TestAnOldBrokerIsNotSentWhatItWouldIgnore(t *testing.T) {
	s := newScene(t)
	s.RequireLack(t, testbed.Timers)
	for _, message := range []rocketmq.Message{{Delay: time.Hour}, {DeliverAt: time.Now().Add(time.Hour)}, {Priority: 2}} {
		message.Topic, message.Body = s.topic, []byte("m")
		_, err := s.producer.Send(s.ctx, &message)
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
		require.ErrorContains(t, err, "V4_9_7")
	}
	s.send(s.message("plain"))
	s.stored(1)
}

func TestRecall(t *testing.T) {
	s := newScene(t)
	s.Require(t, testbed.Recall)
	due := time.Now().Add(3 * time.Second)
	recalled := s.send(&rocketmq.Message{Topic: s.topic, Body: []byte("recalled"), DeliverAt: due})
	require.NoError(t, s.producer.Recall(s.ctx, recalled.RecallHandle))
	kept := s.send(&rocketmq.Message{Topic: s.topic, Body: []byte("kept"), DeliverAt: due.Add(200 * time.Millisecond)})

	require.Equal(t, []string{"kept"}, bodies(s.stored(1)))
	require.ErrorIs(t, s.producer.Recall(s.ctx, kept.RecallHandle), &rocketmq.ResponseError{Code: 604}, "it is too late")
	require.ErrorContains(t, s.producer.Recall(s.ctx, ""), "not a recall handle")
}

func TestPriorityPicksTheQueue(t *testing.T) {
	s := newScene(t)
	s.Require(t, testbed.Priority)
	queueOf := map[int]int{rocketmq.PriorityLowest: 0, 1: 1, 3: 3, 9: 3}
	for priority, queue := range queueOf {
		require.Equal(t, queue, s.send(&rocketmq.Message{Topic: s.topic, Body: []byte("m"), Priority: priority}).Queue.ID)
	}
	for _, d := range s.stored(len(queueOf)) {
		require.Contains(t, queueOf, d.Priority)
		require.Equal(t, queueOf[d.Priority], d.Queue.ID)
	}
}
