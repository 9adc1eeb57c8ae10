package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func halfRequest(topic string, queue int32, body string) *remoting.Command {
	return sendRequest(topic, queue, body, protocol.PropHalfMessage, "true", protocol.PropProducerGroup, "producers")
}

func TestChecksGoOnlyToThoseWhoMaySendToTheTopic(t *testing.T) {
	t.Parallel()
	policy, err := acl.Parse("accounts", []byte(`
globalWhiteRemoteAddresses: [127.0.0.1]
accounts:
- {accessKey: shop, secretKey: secret, topicPerms: [orders=PUB]}
- {accessKey: other, secretKey: secret, topicPerms: [news=PUB]}`))
	require.NoError(t, err)
	r := newRig(t, "aclEnable=true transactionTimeOut=1", func(r *rig) { r.env.ACL = policy })
	join := func(account string) *peer {
		p := r.dial()
		heartbeat := bodyRequest(protocol.ReqHeartbeat, protocol.Heartbeat{ClientID: account, Producers: []protocol.ProducerData{{Group: "producers"}}})
		protocol.Sign(heartbeat, account, "secret", acl.RelayToken) // as a gateway does, whose address gives no rights
		p.expect(protocol.Success, heartbeat)
		return p
	}
	other := join("other")
	r.sent(as("shop", halfRequest("orders", 0, "private")))
	r.sent(as("other", halfRequest("news", 0, "its own")))
	require.Equal(t, "its own", bodiesOf(t, other.nextAsked(protocol.ReqCheckTransaction)))
	require.Equal(t, "private", bodiesOf(t, join("shop").nextAsked(protocol.ReqCheckTransaction)))
	require.Empty(t, other.asked)
}

func TestHeldMessagesOutliveTheirQueue(t *testing.T) {
	t.Parallel()
	var testClock clock.Adjustable
	r := newRig(t, "", func(r *rig) { r.env.Clock = &testClock })
	r.createTopic("orders", 4)
	r.send("orders", 3, "delayed", protocol.PropTimerDelaySec, "3600")
	half := logOffsetOf(t, r.sent(halfRequest("orders", 2, "half")).OffsetIDs)
	r.createTopic("orders", 1)

	r.ok(protocol.ReqEndTransaction, &protocol.EndTransactionRequest{ProducerGroup: "producers", LogOffset: half, Outcome: protocol.SysFlagCommit})
	testClock.Advance(2 * time.Hour)
	require.Equal(t, "half delayed", r.pull(pullHeader("orders", 0, 0)).bodies)
}
