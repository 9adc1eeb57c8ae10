package acl_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const accounts = `
globalWhiteRemoteAddresses:
  - 10.10.103.*
  - 10.1.1-3.7
  - 10.2.0.{1, 2}
  - fd00::/8
accounts:
  - accessKey: root
    secretKey: 0012345678
    admin: true
  - accessKey: app
    secretKey: hunter2-secret
    whiteRemoteAddress: 192.168.0.1,192.168.0.2
    admin: false
    defaultTopicPerm: DENY
    defaultGroupPerm:
    topicPerms: [open=PUB|SUB, in = SUB, out=PUB]
    groupPerms:
      - mine=SUB
      - mine_open=DENY
`

func parse(t *testing.T) *acl.Policy {
	policy, err := acl.Parse(acl.FileName, []byte(accounts))
	require.NoError(t, err)
	return policy
}

func signed(req *remoting.Command, accessKey, secretKey string) *remoting.Command {
	req = req.Clone()
	protocol.Sign(req, accessKey, secretKey, "")
	return req
}

func send(code int32, topic string) *remoting.Command {
	req := protocol.NewRequest(code, nil, []byte("body"))
	(&protocol.SendRequest{Topic: []byte(topic)}).Encode(&req.Fields)
	return req
}

func check(policy *acl.Policy, req *remoting.Command, from, storedTopic string) error {
	return policy.Check(req, netip.MustParseAddr(from), func(int64) string { return storedTopic })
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
	policy := parse(t)
	needs := make(map[int32]string)
	for rights, codes := range map[string][]int32{
		"pub":       {10, 310, 320, 324, 325, 370, 37},
		"sub":       {12, 33, 300},
		"either":    {29, 30, 31, 32, 202, 351},
		"group":     {35, 38, 203, 208, 343, 352},
		"sub group": {11, 361, 14, 15, 34, 36, 41, 42, 46, 223, 303, 400, 200050, 200051, 200053, 200151},
	} {
		for _, code := range codes {
			needs[code] = rights
		}
	}
	codes := []int32{200050, 200051, 200052, 200053, 200151}
	for code := range int32(410) {
		codes = append(codes, code)
	}
	for _, code := range codes {
		for _, topic := range []string{"in", "out", "closed"} {
			for _, group := range []string{"mine", "theirs"} {
				want := map[string]bool{
					"pub": topic == "out", "sub": topic == "in", "either": topic != "closed",
					"group": group == "mine", "sub group": topic == "in" && group == "mine",
				}[needs[code]]
				err := check(policy, signed(naming(code, topic, group), "app", "hunter2-secret"), "127.0.0.1", topic)
				require.Equal(t, want, err == nil, "request %d on %s as %s: %v", code, topic, group, err)
			}
		}
		req := naming(code, "closed", "theirs")
		require.Error(t, check(policy, req, "127.0.0.1", ""))
		require.NoError(t, check(policy, signed(req, "root", "0012345678"), "127.0.0.1", "closed"))
	}
}

func TestDerivedTopics(t *testing.T) {
	policy := parse(t)
	bothSpellings := send(protocol.ReqSendV2, "open")
	bothSpellings.Fields.Add("topic", "closed")
	for req, want := range map[*remoting.Command]bool{
		send(protocol.ReqSendV2, "%RETRY%mine"):               true,
		send(protocol.ReqSendV2, "%RETRY%theirs"):             false,
		send(protocol.ReqSendReply, "c_REPLY_TOPIC"):          true,
		send(protocol.ReqSendV2, "c_REPLY_TOPIC"):             false,
		naming(protocol.ReqAck, "%RETRY%mine_in", "mine"):     true,
		naming(protocol.ReqAck, "%RETRY%mine+in", "mine"):     true,
		naming(protocol.ReqAck, "%RETRY%mine_closed", "mine"): false,
		naming(protocol.ReqAck, "%RETRY%mine_open", "mine"):   false,
		naming(protocol.ReqPull, "%RETRY%mine_in", "mine"):    false,
		naming(protocol.ReqPull, "%DLQ%theirs", "mine"):       false,
		bothSpellings: false,
	} {
		err := check(policy, signed(req, "app", "hunter2-secret"), "127.0.0.1", "")
		require.Equal(t, want, err == nil, "request %d on %s: %v", req.Code, req.Fields.Get("topic")+req.Fields.Get("b"), err)
	}
}

func TestSignatures(t *testing.T) {
	policy, req := parse(t), send(protocol.ReqSendV2, "open")
	altered := signed(req, "app", "hunter2-secret")
	altered.Body = []byte("other")
	for _, bad := range []*remoting.Command{altered, signed(req, "app", "wrong"), signed(req, "nobody", "")} {
		require.ErrorContains(t, check(policy, bad, "127.0.0.1", ""), "the access key is unknown or the secret key is wrong")
	}
	unsignedToken := signed(req, "app", "hunter2-secret")
	unsignedToken.Fields.Add(protocol.FieldSecurityToken, "as rocketmq-client-go sends it")
	require.NoError(t, check(policy, unsignedToken, "127.0.0.1", ""))
	require.NoError(t, check(nil, req, "127.0.0.1", ""))
}

func TestTrustedAddresses(t *testing.T) {
	policy := parse(t)
	require.True(t, policy.TrustsAddresses())
	for from, want := range map[string]bool{
		"10.10.103.9": true, "::ffff:10.10.103.9": true, "10.10.104.9": false, "10.1.3.7": true, "10.1.4.7": false,
		"10.2.0.2": true, "10.2.0.3": false, "fd12::1": true, "::1": false, "192.168.0.1": false,
	} {
		require.Equal(t, want, check(policy, send(protocol.ReqSendV2, "closed"), from, "") == nil, from)
	}
	require.NoError(t, check(policy, signed(send(protocol.ReqSendV2, "open"), "app", "wrong"), "192.168.0.2", ""))
	require.ErrorContains(t, check(policy, signed(send(protocol.ReqSendV2, "in"), "app", "wrong"), "192.168.0.2", ""), `needs PUB on the topic "in"`)
}

func TestMistakesInTheFileNameTheLineAndNoSecret(t *testing.T) {
	for change, want := range map[[2]string]string{
		{"topicPerms", "topicPerm"}:                  ":17: unknown key",
		{"out=PUB", "out=PUBLISH"}:                   ":17: a right is",
		{"out=PUB", "out*=PUB"}:                      ":17: expected one whole name",
		{"out=PUB", "open=DENY"}:                     `:17: "open" is listed twice`,
		{"admin: false", "admin: hunter2"}:           ":14: admin is true or false",
		{"accessKey: app", "accessKey: root"}:        `:11: the access key "root" belongs to two accounts`,
		{"  - accessKey: app", "    accessKey: app"}: ":11: accessKey appears twice",
		{"hunter2-secret", ""}:                       ":11: an account needs both",
		{"hunter2-secret", "[hunter2]"}:              ":12: expected a single value",
		{"hunter2-secret", "*hunter2"}:               ": a value starts with *",
		{"secretKey: hunter2", "secretKey:hunter2"}:  ": yaml: line",
		{"10.10.103.*", "10.10.300.*"}:               `:3: "10.10.300.*" is not an address`,
		{accounts, "# nothing yet"}:                  ": no accounts",
		{"accounts:", "---\naccounts:"}:              ": more than one YAML document",
	} {
		_, err := acl.Parse(acl.FileName, []byte(strings.Replace(accounts, change[0], change[1], 1)))
		require.ErrorContains(t, err, acl.FileName+want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(accounts)
	f.Add("accounts: &a [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := acl.Parse(acl.FileName, []byte(text))
		require.NotEqual(t, policy == nil, err == nil)
	})
}
