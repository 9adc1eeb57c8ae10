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

func check(policy *acl.Policy, req *remoting.Command, from string) error {
	_, err := policy.Check(req, acl.Send, netip.MustParseAddr(from))
	return err
}

func TestSignatures(t *testing.T) {
	policy, req := parse(t), send(protocol.ReqSendV2, "open")
	altered := signed(req, "app", "hunter2-secret")
	altered.Body = []byte("other")
	for _, bad := range []*remoting.Command{altered, signed(req, "app", "wrong"), signed(req, "nobody", "")} {
		require.ErrorContains(t, check(policy, bad, "127.0.0.1"), "the access key is unknown or the secret key is wrong")
	}
	unsignedToken := signed(req, "app", "hunter2-secret")
	unsignedToken.Fields.Add(protocol.FieldSecurityToken, "as rocketmq-client-go sends it")
	require.NoError(t, check(policy, unsignedToken, "127.0.0.1"))
	require.NoError(t, check(nil, req, "127.0.0.1"))
}

func TestTrustedAddresses(t *testing.T) {
	policy := parse(t)
	require.True(t, policy.TrustsAddresses())
	for from, want := range map[string]bool{
		"10.10.103.9": true, "::ffff:10.10.103.9": true, "10.10.104.9": false, "10.1.3.7": true, "10.1.4.7": false,
		"10.2.0.2": true, "10.2.0.3": false, "fd12::1": true, "::1": false, "192.168.0.1": false,
	} {
		require.Equal(t, want, check(policy, send(protocol.ReqSendV2, "closed"), from) == nil, from)
	}
	require.NoError(t, check(policy, signed(send(protocol.ReqSendV2, "open"), "app", "wrong"), "192.168.0.2"))
	require.ErrorContains(t, check(policy, signed(send(protocol.ReqSendV2, "in"), "app", "wrong"), "192.168.0.2"), `needs PUB on the topic "in"`)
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
		{"accounts:", "```yaml\naccounts:"}:          ": line 7 is a Markdown fence",
		{"hunter2-secret", "hunter2\u00a0"}:          ": line 12 holds a non-breaking space",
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
