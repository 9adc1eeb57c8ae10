package consumer

import (
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/window"
)

const littleBuffer = 1000

func sessionWithLittleBuffer(t *testing.T, pulls pullState) *session {
	limits := settings{bufferBytes: littleBuffer, bufferMessages: 1024, pullBatch: 256, offsetSpan: 10_000}
	queues := &ownedQueues{runner: &runner{core: &core{settings: limits}}}
	return &session{
		ownedQueue: &ownedQueue{ownedQueues: queues, sub: new(subscription)},
		window:     window.New(0), active: t.Context(), room: syncx.NewSignal(), pulls: pulls,
	}
}

func TestAPullThatMayOvershootAsksForHalfOfTheBuffer(t *testing.T) {
	t.Parallel()
	require.Equal(t, littleBuffer/2/10, sessionWithLittleBuffer(t, pullState{meanSize: 10, overshot: true}).pullSize())
}

func TestAPullTakesMostOfALittleBufferYetASlowMessageDoesNotStopTheNext(t *testing.T) {
	t.Parallel()
	for size := littleBuffer / 200; size <= littleBuffer/2; size++ {
		s := sessionWithLittleBuffer(t, pullState{meanSize: size})
		pulled := make([]rocketmq.Delivery, s.pullSize())
		for i := range pulled {
			pulled[i].Offset, pulled[i].Body = int64(i), make([]byte, size)
		}
		require.Greater(t, s.window.Add(pulled, int64(len(pulled)))+2*size, littleBuffer*7/8, size)

		s.pulls.starved = s.pullSize() == 0
		for range len(pulled) - 1 {
			quick, _ := s.take(nil, 1)
			s.finish(quick...)
		}
		slow, _ := s.take(nil, 1)
		require.Len(t, slow, 1)
		require.False(t, s.pulls.starved, size)
		require.Positive(t, s.pullSize(), size)
		require.LessOrEqual(t, s.window.Bytes()+s.pullSize()*size, littleBuffer, size)
	}
}
