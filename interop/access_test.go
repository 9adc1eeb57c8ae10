package interop

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

const accounts = `accounts:
- {accessKey: administrator, secretKey: admin-secret, admin: true}
- accessKey: application
  secretKey: app-secret
  defaultTopicPerm: DENY
  defaultGroupPerm: SUB
  topicPerms: [open=PUB|SUB, closed=DENY]
`

// asAdministrator equips bed for a cluster that has the accounts above, and creates their topics.
func asAdministrator(t *testing.T, bed *testbed.Bed, config *tls.Config) *testbed.Bed {
	bed.AccessKey, bed.SecretKey, bed.TLS = "administrator", "admin-secret", config
	for _, topic := range []string{"open", "closed", "unlisted"} {
		bed.CreateTopic(t, topic, 1)
	}
	return bed
}

// refusedSend is a send that the accounts above do not allow.
type refusedSend struct{ accessKey, secretKey, topic string }

func refusedSends() map[string]refusedSend {
	return map[string]refusedSend{
		"a denied topic":    {"application", "app-secret", "closed"},
		"an unlisted topic": {"application", "app-secret", "unlisted"},
		"a wrong secret":    {"application", "not-the-secret", "open"},
		"an unknown key":    {"stranger", "app-secret", "open"},
		"no keys":           {"", "", "open"},
	}
}

// accessControl needs a cluster of its own, from asAdministrator.
func accessControl(t *testing.T, f foreign) {
	for name, send := range refusedSends() {
		f.conn.AccessKey, f.conn.SecretKey = send.accessKey, send.secretKey
		_, err := f.producer(peer.ProducerConfig{}).Send(f.bed.Context(t), peer.Send{Mode: peer.Sync, Messages: messagesOf(send.topic, name)})
		if assert.Error(t, err, name) {
			assert.Regexp(t, `(?i)code: ?16|AclException`, err.Error(), name)
		}
	}

	// Sending, pulling and handing back are each signed differently.
	f.conn.AccessKey, f.conn.SecretKey = "application", "app-secret"
	f.send(messagesOf("open", "allowed")...)
	got := f.await(f.consumer(peer.ConsumerConfig{Topic: "open", Failures: 1}), 2)
	assert.Equal(t, []string{"allowed", "allowed"}, bodiesOf(got))
}

// The control for the bundled broker's access control.
func TestLongForeignClientsWithKeysOnApache(t *testing.T) {
	testbed.Long(t)
	eachVersion(t, func(t *testing.T, v apache.Version) {
		cluster := startApache(t, apache.Config{Version: v, ACL: accounts, TLS: &apache.TLS{Certs: certs(t), Mutual: true}})
		accessControl(t, foreignOn(t, asAdministrator(t, bedOf(cluster), certs(t).MutualClient()), v))
	})
}
