package interop

import (
	"context"
	"crypto/x509"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	apachegrpc "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func oursOverGRPC(t *testing.T, bed *testbed.Bed) ours {
	return ours{Client: bed.GRPCClient(t), t: t, bed: bed}
}

// receiveAndAck pops one message as a new group would.
func (o ours) receiveAndAck(group, topic string) *rocketmq.Delivery {
	o.t.Helper()
	pop, err := consumer.NewPop(o.Client, group)
	require.NoError(o.t, err)
	got, err := pop.Receive(o.bed.Context(o.t), topic, rocketmq.All(), 1)
	require.NoError(o.t, err)
	require.NoError(o.t, pop.Ack(o.bed.Context(o.t), got...))
	return got[0]
}

// apacheGRPCConfig is for Apache's gRPC client, which is linked beside ours. It dials only the endpoint, unless that turns its metrics on.
func apacheGRPCConfig(t *testing.T, bed *testbed.Bed) *apachegrpc.Config {
	once(t, "Apache's gRPC client", func(context.Context) (bool, error) {
		apachegrpc.EnableSsl = false
		defer apachegrpc.ResetLogger()
		return true, os.Setenv(apachegrpc.CLIENT_LOG_ROOT, shared.dir)
	})
	return &apachegrpc.Config{Endpoint: bed.GRPC, ConsumerGroup: bed.Group(t), Credentials: new(credentials.SessionCredentials)}
}

func TestApachesGRPCClientReadsOurMessages(t *testing.T) {
	t.Parallel()
	bed := grpcBed(t)
	o, topic := oursOverGRPC(t, bed), bed.Topic(t, 1, "message.type=FIFO")
	sent := rocketmq.Message{
		Topic: topic, Tag: "标签", Keys: []string{"k1", "k2"}, ShardingKey: "order-1",
		Properties: map[string]string{"region": "eu"}, Body: []byte(strings.Repeat("large ", 10_000)),
	}
	result := o.send(o.producer(), sent)

	c, err := apachegrpc.NewSimpleConsumer(apacheGRPCConfig(t, bed), apachegrpc.WithSimpleAwaitDuration(5*time.Second),
		apachegrpc.WithSimpleSubscriptionExpressions(map[string]*apachegrpc.FilterExpression{topic: apachegrpc.NewFilterExpression(sent.Tag)}))
	require.NoError(t, err)
	require.NoError(t, c.Start())
	defer func() { assert.NoError(t, c.GracefulStop()) }()
	var got []*apachegrpc.MessageView
	bed.Eventually(t, "the message", func() bool {
		got, _ = c.Receive(bed.Context(t), 1, time.Minute) // An empty poll is an error there.
		return len(got) > 0
	})
	m := got[0]
	assert.Equal(t, []any{result.ID, sent.Tag, sent.Keys, sent.ShardingKey, "eu", sent.Body},
		[]any{m.GetMessageId(), *m.GetTag(), m.GetKeys(), *m.GetMessageGroup(), m.GetProperties()["region"], m.GetBody()})
}

func TestWeReadTheMessagesOfApachesGRPCClient(t *testing.T) {
	t.Parallel()
	bed := grpcBed(t)
	topic := bed.Topic(t, 1, "message.type=FIFO")
	p, err := apachegrpc.NewProducer(apacheGRPCConfig(t, bed), apachegrpc.WithTopics(topic))
	require.NoError(t, err)
	require.NoError(t, p.Start())
	defer func() { assert.NoError(t, p.GracefulStop()) }()
	m := &apachegrpc.Message{Topic: topic, Body: []byte("theirs")}
	m.SetTag("标签")
	m.SetKeys("k1", "k2")
	m.SetMessageGroup("order-1")
	m.AddProperty("region", "eu")
	receipts, err := p.Send(bed.Context(t), m)
	require.NoError(t, err)

	d := oursOverGRPC(t, bed).receiveAndAck(bed.Group(t), topic)
	assert.Equal(t, receipts[0].MessageID, d.ID)
	assert.Equal(t, rocketmq.Message{
		Topic: topic, Tag: "标签", Keys: []string{"k1", "k2"}, ShardingKey: "order-1", Properties: map[string]string{"region": "eu"}, Body: m.Body,
	}, d.Message)
}

func TestRmqSendsAndConsumesOverGRPC(t *testing.T) {
	t.Parallel()
	bed := grpcBed(t)
	topic, fifo, program := bed.Topic(t, 1), testbed.Name(t), rmqProgram(t)
	require.NoError(t, admin.New(bed.Client(t)).CreateGroup(bed.Context(t), fifo, admin.GroupConfig{Ordered: true}))
	run := func(args ...string) (string, error) {
		out, err := exec.CommandContext(bed.Context(t), program, append(args, "--grpc", "-n", bed.GRPC)...).CombinedOutput()
		return string(out), err
	}
	for _, body := range []string{"first", "second"} {
		out, err := run("send", topic, body)
		require.NoError(t, err, out)
	}
	for group, order := range map[string]string{bed.Group(t): "--ordered=false", fifo: "--ordered"} {
		for _, want := range []string{"first\n", "second\n"} {
			out, err := run("consume", topic, "--group", group, order, "--count", "1")
			require.NoError(t, err, out)
			assert.Equal(t, want, out, group)
		}
	}
	for fix, args := range map[string][]string{"needs --group": nil, "Give --ordered": {"--group", fifo}, "rmq group reset": {"--group", fifo, "--from", "first"}} {
		out, err := run(append([]string{"consume", topic}, args...)...)
		assert.Error(t, err)
		assert.Contains(t, out, fix)
	}
}

func TestLongSDKOverGRPCWithACLAndTLS(t *testing.T) {
	testbed.Long(t)
	cluster := startApache(t, apache.Config{
		Version: apache.V5, Proxies: 1, TLS: &apache.TLS{Certs: certs(t)}, ACL: accounts, ProxyAccessKey: "administrator", ProxySecretKey: "admin-secret",
	})
	bed := asAdministrator(t, bedOf(cluster), certs(t).Client())
	bed.GRPC = cluster.Proxies[0].GRPCAddr
	trySend := func(bed *testbed.Bed, topic string) error {
		_, err := oursOverGRPC(t, bed).producer(producer.WithRetries(0)).Send(bed.Context(t), &rocketmq.Message{Topic: topic, Body: []byte("signed")})
		return err
	}
	application := withKeys(bed, "application", "app-secret")
	o := oursOverGRPC(t, application)
	require.NoError(t, o.Ping(bed.Context(t)))
	require.NoError(t, trySend(application, "open"))
	assert.Equal(t, "signed", bodyOf(o.receiveAndAck(bed.Group(t), "open")))

	for name, send := range refusedSends() {
		err := trySend(withKeys(bed, send.accessKey, send.secretKey), send.topic)
		assert.ErrorIs(t, err, rocketmq.ErrPermissionDenied, name)
		assert.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown, name)
	}
	assert.ErrorIs(t, withKeys(bed, "application", "not-the-secret").GRPCClient(t).Ping(bed.Context(t)), rocketmq.ErrPermissionDenied)
	assert.ErrorAs(t, trySend(withTLS(application, strangers(t).Client()), "open"), new(x509.UnknownAuthorityError))
}
