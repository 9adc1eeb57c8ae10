package producer

import (
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestAFailurePassesTheKeyToTheNextSynchronousSend(t *testing.T) {
	var q keyQueues
	key, other := topicKey{topic: "t", key: "k"}, topicKey{topic: "u", key: "k"}
	require.Nil(t, q.join(key, new(outgoing)))
	require.Nil(t, q.join(other, new(outgoing)))
	before, synchronous, behind, unrelated := q.join(key, new(outgoing)), q.join(key, nil), q.join(key, new(outgoing)), q.join(other, new(outgoing))

	q.release(key, keyTurn{failure: rocketmq.ErrEarlierSendFailed})
	for _, waiter := range []*keyWaiter{before, synchronous, behind} {
		<-waiter.ready
		require.Equal(t, waiter.async != nil, waiter.err != nil)
	}
	require.NoError(t, unrelated.err)
	q.release(key, keyTurn{})
	require.NotContains(t, q.waiting, key)
}

func TestABatchEndsAtASynchronousSendOrItsRoom(t *testing.T) {
	var q keyQueues
	key, sized := topicKey{topic: "t", key: "k"}, new(outgoing)
	sized.Size = 10
	for _, send := range []*outgoing{sized, sized, sized, nil, sized} {
		q.join(key, send)
	}
	require.Len(t, q.nextAsync(key, 100), 2)
	require.Len(t, q.nextAsync(key, 19), 1)
}
