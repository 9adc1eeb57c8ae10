package broker

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// checkAccess signs a request for an account, if one is named, and checks it against the right that its route states.
func checkAccess(t *testing.T, accessKey string, req *remoting.Command) error {
	policy, err := acl.New(acl.Account{AccessKey: "root", SecretKey: "secret", Admin: true}, acl.Account{
		AccessKey: "app", SecretKey: "secret",
		Topics: map[string]acl.Right{"open": acl.Pub | acl.Sub, "in": acl.Sub, "out": acl.Pub},
		Groups: map[string]acl.Right{"mine": acl.Sub, "mine_open": acl.Deny},
	})
	require.NoError(t, err)
	req = req.Clone()
	if accessKey != "" {
		protocol.Sign(req, accessKey, "secret", "")
	}
	_, err = policy.Check(req, new(services).routes()[req.Code].need, netip.MustParseAddr("127.0.0.1"))
	return err
}

func sendTo(code int32, topic string) *remoting.Command {
	req := sendRequest(topic, 0, "body")
	req.Code = code
	return req
}

// naming returns a request that names topic and group in every place where some request does.
func naming(code int32, topic, group string) *remoting.Command {
	req := protocol.NewRequest(code, nil, nil)
	req.Fields.Add("topic", topic)
	for _, key := range strings.Fields("consumerGroup group producerGroup clientID extraInfo recallHandle") {
		req.Fields.Add(key, group)
	}
	for _, key := range strings.Fields(`queueId queueOffset maxMsgNums sysFlag commitOffset offset delayLevel invisibleTime
		tranStateTableOffset commitLogOffset commitOrRollback`) {
		req.Fields.AddInt(key, 1)
	}
	req.Body = []byte(strings.NewReplacer("TOPIC", topic, "GROUP", group).Replace(`{"topic":"TOPIC","group":"GROUP","consumerGroup":"GROUP",
		"subscriptionData":{"topic":"TOPIC"},"mqSet":[{"topic":"TOPIC"}],"acks":[{"c":"GROUP","t":"TOPIC"}],
		"consumerDataSet":[{"groupName":"GROUP","subscriptionDataSet":[{"topic":"%RETRY%GROUP"},{"topic":"TOPIC"}]}]}`))
	return req
}

func TestEveryRequestCodeNeedsItsRights(t *testing.T) {
	t.Parallel()
	needs := make(map[int32]string)
	for rights, codes := range map[string][]int32{
		"pub":        {10, 310, 320, 324, 325, 370},
		"by message": {33, 37}, // which, like 36, TestRequestsThatNameAMessageNeedTheRightOnItsTopic covers
		"sub":        {12, 300},
		"either":     {29, 30, 31, 32, 202, 351},
		"admin": {
			protocol.ReqCreateTopic, protocol.ReqDeleteTopic, protocol.ReqAllTopicConfigs, protocol.ReqBrokerSystemTopics, protocol.ReqTopicUsage,
			protocol.ReqCreateGroup, protocol.ReqDeleteGroup, protocol.ReqAllGroupConfigs, protocol.ReqResetOffsets, protocol.ReqSetRequestMode,
			protocol.ReqProducerConnections, protocol.ReqAllProducers, protocol.ReqRunningInfo, protocol.ReqConsumeDirectly,
			protocol.ReqBrokerRuntime, protocol.ReqStatistics, protocol.ReqBrokerConfig, protocol.ReqUpdateBrokerConfig,
			18, 225, 306, 316, 317, 321, 329, 907,
		},
		"group":     {35, 36, 38, 203, 208, 343, 352},
		"sub group": {11, 361, 14, 15, 34, 41, 42, 46, 223, 303, 400, 200050, 200051, 200053, 200151},
	} {
		for _, code := range codes {
			needs[code] = rights
		}
	}
	for code, route := range new(services).routes() {
		require.NotNil(t, route.need, "request %d has no stated right", code)
		require.Contains(t, needs, code, "list the right that request %d needs", code)
		for _, topic := range []string{"in", "out", "closed"} {
			for _, group := range []string{"mine", "theirs"} {
				want := map[string]bool{
					"pub": topic == "out", "sub": topic == "in", "either": topic != "closed", "by message": true,
					"group": group == "mine", "sub group": topic == "in" && group == "mine",
				}[needs[code]]
				err := checkAccess(t, "app", naming(code, topic, group))
				require.Equal(t, want, err == nil, "request %d on %s as %s: %v", code, topic, group, err)
			}
		}
		req := naming(code, "closed", "theirs")
		require.Error(t, checkAccess(t, "", req))
		require.NoError(t, checkAccess(t, "root", req))
	}
}

func TestDerivedTopics(t *testing.T) {
	t.Parallel()
	bothSpellings := sendTo(protocol.ReqSendV2, "open")
	bothSpellings.Fields.Add("topic", "closed")
	for req, want := range map[*remoting.Command]bool{
		sendTo(protocol.ReqSendV2, "%RETRY%mine"):             true,
		sendTo(protocol.ReqSendV2, "%RETRY%theirs"):           false,
		sendTo(protocol.ReqSendReply, "c_REPLY_TOPIC"):        true,
		sendTo(protocol.ReqSendV2, "c_REPLY_TOPIC"):           false,
		naming(protocol.ReqAck, "%RETRY%mine_in", "mine"):     true,
		naming(protocol.ReqAck, "%RETRY%mine+in", "mine"):     true,
		naming(protocol.ReqAck, "%RETRY%mine_closed", "mine"): false,
		naming(protocol.ReqAck, "%RETRY%mine_open", "mine"):   false,
		naming(protocol.ReqPull, "%RETRY%mine_in", "mine"):    false,
		naming(protocol.ReqPull, "%DLQ%theirs", "mine"):       false,
		bothSpellings: false,
	} {
		err := checkAccess(t, "app", req)
		require.Equal(t, want, err == nil, "request %d on %s: %v", req.Code, req.Fields.Get("topic")+req.Fields.Get("b"), err)
	}
}
