package rmqgrpc_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestTLSVerifiesTheProxy(t *testing.T) {
	t.Parallel()
	certs, err := testcert.New(t.TempDir())
	require.NoError(t, err)
	p := startProxy(t, grpc.Creds(credentials.NewTLS(certs.Server())))
	require.NoError(t, newClient(t, p.addr, rocketmq.WithTLS(certs.MutualClient())).Ping(t.Context()))
	require.ErrorAs(t, newClient(t, p.addr, rocketmq.WithTLS(nil)).Ping(t.Context()), new(*tls.CertificateVerificationError))
	require.ErrorContains(t, newClient(t, p.addr).Ping(t.Context()), "use WithTLS")

	otherName, panicking := certs.MutualClient(), certs.MutualClient()
	otherName.ServerName = "other.invalid"
	panicking.VerifyConnection = func(tls.ConnectionState) error { panic("in a callback") }
	require.ErrorContains(t, newClient(t, p.addr, rocketmq.WithTLS(otherName)).Ping(t.Context()), "other.invalid")
	require.ErrorContains(t, newClient(t, p.addr, rocketmq.WithTLS(panicking)).Ping(t.Context()), "in a callback")
}

func TestEachCallIsSignedWithTheKeysOfThatMoment(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	var asked atomic.Int64
	client := newClient(t, p.addr, rocketmq.WithSilenceTimeout(time.Hour), rocketmq.WithClientID("hôte"),
		rocketmq.WithCredentialsProvider(func(context.Context) (rocketmq.Credentials, error) {
			n := strconv.FormatInt(asked.Inc(), 10)
			return rocketmq.Credentials{AccessKey: "key" + n, SecretKey: "secret" + n, SecurityToken: "token" + n}, nil
		}))
	ofAnotherService := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer x")
	for _, n := range []string{"1", "2"} {
		require.NoError(t, client.Ping(ofAnotherService))
		call := p.calls.Last(1)[0]
		mac := hmac.New(sha1.New, []byte("secret"+n))
		mac.Write([]byte(call.Get("x-mq-date-time")[0]))
		want := "MQv2-HMAC-SHA1 Credential=key" + n + ", SignedHeaders=x-mq-date-time, Signature=" + strings.ToUpper(hex.EncodeToString(mac.Sum(nil)))
		require.Equal(t, []string{want}, call.Get("authorization"))
		require.Equal(t, []string{"token" + n}, call.Get("x-mq-session-token"))
	}
}

func TestAURLGivesCredentialsAndBothKindsOfNamespace(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	client := newClient(t, "rocketmq://key:secret@"+p.addr+"/shop?namespaceV2=instance")
	require.NoError(t, client.Ping(t.Context()))
	call := p.calls.All()[0]
	require.Contains(t, call.Get("authorization")[0], "Credential=key,")
	require.Equal(t, []string{"instance"}, call.Get("x-mq-namespace"))
	_, err := newProducer(t, client).Send(t.Context(), message())
	require.NoError(t, err)
	topic := p.sent.All()[0].Messages[0].Topic
	require.Equal(t, []string{"instance", "shop%orders"}, []string{topic.ResourceNamespace, topic.Name})
}

func TestSendsMoveToTheNextProxyWithoutFailing(t *testing.T) {
	t.Parallel()
	proxies := []*fakeProxy{startProxy(t), startProxy(t)}
	p := newProducer(t, newClient(t, proxies[0].addr+";"+proxies[1].addr), producer.WithRetries(0))
	_, err := p.Send(t.Context(), message())
	require.NoError(t, err)
	if proxies[1].sent.Len() > 0 {
		slices.Reverse(proxies)
	}
	proxies[0].server.GracefulStop()
	_, err = p.Send(t.Context(), message())
	require.NoError(t, err)
	require.Equal(t, 1, proxies[1].sent.Len())

	proxies[1].server.GracefulStop()
	_, err = p.Send(t.Context(), message())
	require.ErrorContains(t, err, "connection refused")
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
}

// deafConn drops what arrives once it is told to.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
}

func (c deafConn) Read(p []byte) (n int, err error) {
	for n, err = c.Conn.Read(p); err == nil && c.deaf.Load(); {
		n, err = c.Conn.Read(p)
	}
	return n, err
}

func TestASilentConnectionIsReplacedAndReported(t *testing.T) {
	t.Parallel()
	var events stage.Log[rocketmq.EventKind]
	var sockets stage.Log[*atomic.Bool]
	client := newClient(t, startProxy(t).addr, rocketmq.WithSilenceTimeout(400*time.Millisecond), rocketmq.WithRequestTimeout(time.Hour),
		rocketmq.WithEventHandler(func(e rocketmq.Event) { events.Add(e.Kind) }),
		rocketmq.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			deaf := new(atomic.Bool)
			sockets.Add(deaf)
			return deafConn{conn, deaf}, err
		}))
	require.NoError(t, client.Ping(t.Context()))
	sockets.Last(1)[0].Store(true)
	require.Error(t, client.Ping(t.Context()))
	await(t, "a new connection", func() bool { return client.Ping(t.Context()) == nil })
	require.Subset(t, events.All(), []rocketmq.EventKind{rocketmq.EventBrokerUnreachable, rocketmq.EventBrokerRecovered})
}

func TestANameServersAddressSaysWhatToUse(t *testing.T) {
	t.Parallel()
	require.ErrorContains(t, newClient(t, rmqtest.Start(t).NameServer()).Ping(t.Context()), "use rocketmq.NewClient")
}

func TestChecksArriveAgainAfterTheProxyRestarts(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	commit := func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Commit, nil }
	transactional, err := producer.NewTransactional(newClient(t, p.addr), "g", []string{"orders"}, commit)
	require.NoError(t, err)
	go transactional.Run(context.Background()) //nolint:errcheck // Closing the client ends it.
	await(t, "the first settings", func() bool { return p.settings.Len() > 0 })
	p.restart()
	p.commands <- &rmqpb.TelemetryCommand{Command: &rmqpb.TelemetryCommand_RecoverOrphanedTransactionCommand{
		RecoverOrphanedTransactionCommand: &rmqpb.RecoverOrphanedTransactionCommand{TransactionId: "tx", Message: &rmqpb.Message{Topic: &rmqpb.Resource{Name: "orders"}}},
	}}
	await(t, "the answer", func() bool { return p.ended.Len() > 0 })
	end := p.ended.All()[0]
	require.Equal(t, []any{"orders", "tx", rmqpb.TransactionResolution_COMMIT, rmqpb.TransactionSource_SOURCE_SERVER_CHECK},
		[]any{end.Topic.Name, end.TransactionId, end.Resolution, end.Source})
	require.Equal(t, "orders", p.settings.Last(1)[0].GetPublishing().Topics[0].Name)
}

func receive(t *testing.T, c *consumer.PopConsumer) *rocketmq.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	got, err := c.Receive(ctx, "orders", rocketmq.All(), 1)
	require.NoError(t, err)
	require.NoError(t, c.Ack(ctx, got...))
	return got[0]
}

func TestAConsumerGoesOnWhenTheProxyRestartsOrForgetsIt(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	c, err := consumer.NewPop(newClient(t, p.addr), "g")
	require.NoError(t, err)
	for _, fault := range []func(){func() {}, p.restart, p.known.Clear} {
		fault()
		p.messages <- &rmqpb.Message{Body: []byte("x")}
		receive(t, c)
	}
}

func TestAGzippedBodyArrivesInflated(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte("plain"))
	require.NoError(t, errors.Join(err, w.Close()))
	p := startProxy(t)
	p.messages <- &rmqpb.Message{Body: packed.Bytes(), SystemProperties: &rmqpb.SystemProperties{BodyEncoding: rmqpb.Encoding_GZIP}}
	c, err := consumer.NewPop(newClient(t, p.addr), "g")
	require.NoError(t, err)
	require.Equal(t, "plain", string(receive(t, c).Body))
}

func TestEachBrokerIsReachedThroughItsOwnProxyInLocalMode(t *testing.T) {
	t.Parallel()
	first, second := startProxy(t), startProxy(t)
	first.route = append(first.route, queueAt("broker-b", strings.Replace(second.addr, "127.0.0.1", "localhost", 1)))
	client := newClient(t, first.addr)
	p := newProducer(t, client)
	for range 2 {
		_, err := p.Send(t.Context(), message())
		require.NoError(t, err)
	}
	require.Equal(t, []int{1, 1}, []int{first.sent.Len(), second.sent.Len()})

	second.messages <- &rmqpb.Message{Body: []byte("x")}
	c, err := consumer.NewPop(client, "g")
	require.NoError(t, err)
	require.Equal(t, "broker-b", receive(t, c).Queue.Broker)
}
