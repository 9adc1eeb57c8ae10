package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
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
		workload(t, withKeys(bed, "application", "app-secret"), bed, "open")
		manageAccess(t, bed)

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
		workload(t, bed, bed, topic)

		foreignCert := strangers(t).MutualClient()
		foreignCert.RootCAs = certs(t).Roots
		assert.Error(t, trySend(t, withTLS(bed, foreignCert), topic), "a certificate of another authority")
		assert.Error(t, trySend(t, withTLS(bed, certs(t).Client()), topic), "no certificate")
	})
}

// workload makes the requests of an application's day. Each is signed over different fields, and Apache 5
// asks a different right for each. The topic must be empty and have one queue. admin creates the groups.
func workload(t *testing.T, bed, admin *testbed.Bed, topic string) {
	o := oursOn(t, bed)
	p := o.producer()
	o.send(p, rocketmq.Message{Topic: topic, Tag: "标签", Keys: []string{"k"}, Body: []byte("retried")})
	_, err := p.SendBatch(bed.Context(t), []*rocketmq.Message{{Topic: topic, Body: []byte("a")}, {Topic: topic, Body: []byte("b")}})
	require.NoError(t, err)

	group := admin.Group(t)
	concurrent := o.join(group, topic, func(_ context.Context, d *rocketmq.Delivery) error {
		// A hand-back that times out is retried from memory, so fail until one has gone through the broker.
		if bodyOf(d) == "retried" && d.Queue.Topic == topic {
			return errors.New("not yet")
		}
		return nil
	})
	bed.Eventually(t, "a retry through the broker, and the offset to pass all three", func() bool {
		retried := slices.ContainsFunc(concurrent.got(), func(d *rocketmq.Delivery) bool { return d.Queue.Topic != topic })
		return retried && admin.Committed(t, group, topic) == 3
	})
	concurrent.stop()
	assert.Equal(t, []string{"a", "b", "retried"}, slices.Compact(slices.Sorted(slices.Values(mapped(concurrent.got(), bodyOf)))))

	o.send(p, rocketmq.Message{Topic: topic, Body: []byte("locked")})
	ordered := o.join(group, topic, nil, consumer.WithOrdered())
	bed.Eventually(t, "the ordered member's message", func() bool { return slices.Contains(mapped(ordered.got(), bodyOf), "locked") })

	o.pollATransaction(admin.Group(t), topic)
	if bed.Has(testbed.Pop) {
		o.popTwice(admin.Group(t), topic)
	}
}

// pollATransaction starts a poller at the end of topic, and reads a message that a check-back commits.
func (o ours) pollATransaction(group, topic string) {
	t, ctx := o.t, o.bed.Context(o.t)
	poller, err := consumer.NewPoller(o.Client, group)
	require.NoError(t, err)
	require.NoError(t, poller.Subscribe(topic, rocketmq.Tags("checked")))
	require.NoError(t, poller.WaitReady(ctx))

	_, err = o.committer(testbed.Name(t), topic).Send(ctx, &rocketmq.Message{Topic: topic, Tag: "checked", Body: []byte("half")},
		func(context.Context, producer.Result) (producer.State, error) { return producer.Unknown, nil })
	require.NoError(t, err)
	got, err := poller.Poll(ctx, 1)
	require.NoError(t, err)
	assert.Equal(t, []string{"half"}, mapped(got, bodyOf))
	require.NoError(t, poller.Commit(ctx))
}

// popTwice hands a popped message back, and acknowledges it when it returns through the retry topic.
func (o ours) popTwice(group, topic string) {
	t, ctx := o.t, o.bed.Context(o.t)
	pop, err := consumer.NewPop(o.Client, group, consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	receive := func(attempt int) *rocketmq.Delivery {
		for {
			got, err := pop.Receive(ctx, topic, rocketmq.Tags("标签"), 1)
			require.NoError(t, err)
			if len(got) > 0 {
				assert.Equal(t, attempt, got[0].Attempt)
				return got[0]
			}
		}
	}
	require.NoError(t, pop.Nack(ctx, receive(1), time.Second))
	again := receive(2)
	require.NoError(t, pop.Extend(ctx, again, time.Minute))
	require.NoError(t, pop.Ack(ctx, again))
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
