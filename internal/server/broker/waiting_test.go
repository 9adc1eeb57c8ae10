package broker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestOnlyAnAdminFindsDelayedMessagesAndNoUncommittedOnes(t *testing.T) {
	t.Parallel()
	r, _ := guardedRig(t)
	r.sendAs("shop", labelled("orders", "timed", protocol.PropTimerDelaySec, "60"))
	r.sendAs("shop", labelled("orders", "half", protocol.PropHalfMessage, "true", protocol.PropProducerGroup, "producers"))
	search := func(topic string) *remoting.Command {
		return protocol.NewRequest(protocol.ReqQueryByKey, &protocol.QueryByKeyRequest{Topic: topic, Key: "k", MaxMessages: 8}, nil)
	}
	found := recordsOf(t, r.expect(protocol.Success, as("root", search(protocol.TimerTopic))))
	require.Len(t, found, 1)
	require.Equal(t, "timed", string(found[0].Body))

	r.refused(protocol.NoPermission, "not yet due", as("shop", search(protocol.TimerTopic)))
	for _, topic := range []string{"", "orders"} { // the store lists parked messages under the empty topic
		require.Empty(t, receive(t, r.begin(as("shop", search(topic)))).Body, topic)
	}
}
