package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/testcert"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestSDKOnApacheWithACLAndTLS(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v apache.Version) {
		cluster := startApache(t, apache.Config{Version: v, ACL: accounts, TLS: &apache.TLS{Certs: certs(t)}})
		bed := asAdministrator(t, bedOf(cluster), certs(t).Client())

		for name, send := range refusedSends() {
			err := trySend(t, withKeys(bed, send.accessKey, send.secretKey), send.topic)
			assert.ErrorIs(t, err, rocketmq.ErrPermissionDenied, name)
			assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown, name)
		}
		workload(t, withKeys(bed, "application", "app-secret"), bed.Group(t), "open")

		var unknown x509.UnknownAuthorityError
		assert.ErrorAs(t, trySend(t, withTLS(bed, strangers(t).Client()), "open"), &unknown)
		assert.Error(t, trySend(t, withTLS(bed, nil), "open"), "plain text")
	})
}

func TestSDKOnApacheWithMutualTLS(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v apache.Version) {
		cluster := startApache(t, apache.Config{Version: v, TLS: &apache.TLS{Certs: certs(t), Mutual: true}})
		bed := withTLS(bedOf(cluster), certs(t).MutualClient())
		topic := bed.Topic(t, 1)
		workload(t, bed, bed.Group(t), topic)

		foreignCert := strangers(t).MutualClient()
		foreignCert.RootCAs = certs(t).Roots
		assert.Error(t, trySend(t, withTLS(bed, foreignCert), topic), "a certificate of another authority")
		assert.Error(t, trySend(t, withTLS(bed, certs(t).Client()), topic), "no certificate")
	})
}

// workload makes the requests of an application's day, each of which is signed over different fields.
// The topic must be empty and have one queue.
func workload(t *testing.T, bed *testbed.Bed, group, topic string) {
	o := oursOn(t, bed)
	p := o.producer()
	o.send(p, rocketmq.Message{Topic: topic, Tag: "标签", Keys: []string{"k"}, Body: []byte("retried")})
	_, err := p.SendBatch(bed.Context(t), []*rocketmq.Message{{Topic: topic, Body: []byte("a")}, {Topic: topic, Body: []byte("b")}})
	require.NoError(t, err)

	concurrent := o.join(group, topic, func(_ context.Context, d *rocketmq.Delivery) error {
		if bodyOf(d) == "retried" && d.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	})
	assert.ElementsMatch(t, []string{"retried", "a", "b", "retried"}, mapped(o.await(concurrent, 4), bodyOf))
	assert.NotEqual(t, topic, concurrent.got()[3].Queue.Topic, "the retry came through the broker")
	concurrent.stop()

	o.send(p, rocketmq.Message{Topic: topic, Body: []byte("locked")})
	assert.Equal(t, []string{"locked"}, mapped(o.await(o.join(group, topic, nil, consumer.WithOrdered()), 1), bodyOf))
}

func trySend(t *testing.T, bed *testbed.Bed, topic string) error {
	p, err := producer.New(bed.Client(t))
	require.NoError(t, err)
	_, err = p.Send(bed.Context(t), &rocketmq.Message{Topic: topic, Body: []byte("refused")})
	return err
}

func withKeys(bed *testbed.Bed, accessKey, secretKey string) *testbed.Bed {
	changed := *bed
	changed.AccessKey, changed.SecretKey = accessKey, secretKey
	return &changed
}

func withTLS(bed *testbed.Bed, config *tls.Config) *testbed.Bed {
	changed := *bed
	changed.TLS = config
	return &changed
}

// strangers returns certificates that no server here trusts.
func strangers(t *testing.T) *testcert.Set {
	set, err := testcert.New(t.TempDir())
	require.NoError(t, err)
	return set
}
