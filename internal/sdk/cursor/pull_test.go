package cursor

import (
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const littleBuffer = 1000

func queueWithLittleBuffer(pulls pullState) *Queue {
	limits := Config{BufferBytes: littleBuffer, BufferMessages: 1024, PullBatch: 256, OffsetSpan: 10_000}
	return &Queue{set: &Set{config: limits}, window: newWindow(0), room: syncx.NewSignal(), pulls: pulls}
}

func TestAPullThatMayOvershootAsksForHalfOfTheBuffer(t *testing.T) {
	t.Parallel()
	require.Equal(t, littleBuffer/2/10, queueWithLittleBuffer(pullState{meanSize: 10, overshot: true}).pullSize())
}

func TestAPullTakesMostOfALittleBufferYetASlowMessageDoesNotStopTheNext(t *testing.T) {
	t.Parallel()
	for size := littleBuffer / 200; size <= littleBuffer/2; size++ {
		q := queueWithLittleBuffer(pullState{meanSize: size})
		pulled := make([]rocketmq.Delivery, q.pullSize())
		for i := range pulled {
			pulled[i].Offset, pulled[i].Body = int64(i), make([]byte, size)
		}
		batch := q.window.add(q, pulled, int64(len(pulled)))
		require.Greater(t, batch.bytes+2*size, littleBuffer*7/8, size)

		q.pulls.starved = q.pullSize() == 0
		for i := range len(pulled) - 1 {
			batch.Done(i)
		}
		require.False(t, q.pulls.starved, size)
		require.Positive(t, q.pullSize(), size)
		require.LessOrEqual(t, q.window.bytes+q.pullSize()*size, littleBuffer, size)
	}
}
