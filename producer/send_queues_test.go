package producer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// queueScene is the queues of one topic, whose requests never end by themselves.
type queueScene struct {
	sendQueues
	topic   topic
	started chan sendTurn
}

func inQueueScene(t *testing.T, test func(*testing.T, *queueScene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &queueScene{started: make(chan sendTurn, 1000)}
		s.topic.batchLimit.Store(maxBatchSize)
		s.send, s.queues = func(turn sendTurn) { s.started <- turn }, map[topicKey]sendQueue{}
		test(t, s)
	})
}

func (s *queueScene) queue(key string, count, size int) {
	for range count {
		message := &outgoing{topic: &s.topic, batchable: true}
		message.Message.ShardingKey, message.Size = key, size
		s.add(message)
	}
}

// expect returns one of the turns that have begun since the last call. want counts them by their number of messages.
func (s *queueScene) expect(t *testing.T, want map[int]int) (turn sendTurn) {
	t.Helper()
	synctest.Wait()
	got := map[int]int{}
	for len(s.started) > 0 {
		turn = <-s.started
		got[len(turn.messages)]++
	}
	require.Equal(t, want, got)
	return turn
}

func TestAFailurePassesTheKeyToTheNextSynchronousSend(t *testing.T) {
	inQueueScene(t, func(t *testing.T, s *queueScene) {
		s.queue("other", 2, 10)
		s.expect(t, map[int]int{1: 1})
		s.queue("k", 2, 10)
		turn := s.expect(t, map[int]int{1: 1})
		synchronous := s.join(turn.key)
		s.queue("k", 1, 10)

		require.Len(t, s.end(turn, turnOutcome{failed: true}), 2)
		require.True(t, syncx.IsClosed(synchronous))
		s.release(turn.key)
		s.expect(t, map[int]int{})
		require.NotContains(t, s.queues, turn.key)
		require.Len(t, s.queues[topicKey{key: "other"}].waiting, 1)
	})
}

func TestAKeysBatchEndsAtItsRoomOrASynchronousSend(t *testing.T) {
	inQueueScene(t, func(t *testing.T, s *queueScene) {
		s.queue("k", 6, 10)
		turn := s.expect(t, map[int]int{1: 1})
		synchronous := s.join(turn.key)
		s.queue("k", 1, 10)

		s.end(turn, turnOutcome{room: 29})
		turn = s.expect(t, map[int]int{2: 1})
		s.end(turn, turnOutcome{room: 1000})
		turn = s.expect(t, map[int]int{3: 1})
		require.False(t, syncx.IsClosed(synchronous))
		s.end(turn, turnOutcome{room: 1000})
		s.expect(t, map[int]int{})
		require.True(t, syncx.IsClosed(synchronous))
	})
}

func TestSendsWithoutAKeyFillTheLinkAsFarAsItHasProvedItself(t *testing.T) {
	inQueueScene(t, func(t *testing.T, s *queueScene) {
		const size, waiting = 1 << 10, 10
		s.queue("", promptRequests, size)
		single := s.expect(t, map[int]int{1: promptRequests})
		s.queue("", keylessBatch-1, size)
		s.expect(t, map[int]int{})
		s.queue("", 1+waiting*keylessBatch+leastRoom/size-promptRequests-keylessBatch, size)
		s.expect(t, map[int]int{keylessBatch: (leastRoom/size - promptRequests) / keylessBatch})

		s.end(single, turnOutcome{room: 1 << 30})
		s.expect(t, map[int]int{keylessBatch: waiting})
	})
}

func TestLargeSendsWithoutAKeyDoNotWaitForABatchThatCannotHoldThem(t *testing.T) {
	inQueueScene(t, func(t *testing.T, s *queueScene) {
		s.queue("", promptRequests+7, maxBatchSize/2)
		single := s.expect(t, map[int]int{1: promptRequests})
		s.end(single, turnOutcome{room: 1 << 30})
		s.expect(t, map[int]int{2: 3})
	})
}

func TestTheRoomIsWhatTheLinkCarriesInTime(t *testing.T) {
	var p DefaultProducer
	p.settings, _ = newSettings(nil)
	require.Equal(t, 50_000, p.roomAfter(1000, 20*time.Millisecond))
	require.Equal(t, 25_000, p.roomAfter(50_000, 2*time.Second))
	require.Greater(t, p.roomAfter(1000, 0), maxBatchSize)
}
