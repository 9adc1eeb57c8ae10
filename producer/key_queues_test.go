package producer

import (
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestAFailurePassesTheKeyToTheNextSynchronousSend(t *testing.T) {
	var q keyQueues
	key, other := topicKey{"t", "k"}, topicKey{"u", "k"}
	require.Nil(t, q.join(key, true))
	require.Nil(t, q.join(other, true))
	before, synchronous, behind, unrelated := q.join(key, true), q.join(key, false), q.join(key, true), q.join(other, true)

	q.release(key, rocketmq.ErrEarlierSendFailed)
	for _, waiter := range []*keyWaiter{before, synchronous, behind} {
		<-waiter.ready
		require.Equal(t, waiter.async, waiter.err != nil)
	}
	require.NoError(t, unrelated.err)
	q.release(key, nil)
	require.NotContains(t, q.waiting, key)
}
