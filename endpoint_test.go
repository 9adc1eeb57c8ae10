package rocketmq_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestAURLConfiguresAClient(t *testing.T) {
	const secret = "s/c+r@t:=?, x"
	cluster := rmqtest.Start(t, rmqtest.WithTLS(), rmqtest.WithTopic("shop%orders", 1),
		rmqtest.WithACL(rmqtest.Account{AccessKey: "application", SecretKey: secret, Publish: []string{"shop%orders"}}))
	trust := rocketmq.WithTLS(cluster.TLSConfig())
	urlWith := func(secret string) string {
		return fmt.Sprintf("rocketmq+tls://application:%s@%s,%[2]s/shop", secret, cluster.NameServer())
	}
	require.NoError(t, send(t, newClient(t, urlWith(secret), trust)))
	require.NoError(t, send(t, newClient(t, "\u200b "+urlWith(strings.ReplaceAll(secret, "@", "%40"))+"/?namespaceV2=v2\r\n", trust)))
	require.ErrorIs(t, send(t, newClient(t, urlWith("wrong-secret"), trust)), rocketmq.ErrPermissionDenied)
	require.NoError(t, send(t, newClient(t, urlWith("wrong-secret"), trust, rocketmq.WithCredentials("application", secret))))
	require.ErrorContains(t, newClient(t, urlWith(secret)).Ping(t.Context()), "failed to verify certificate")

	t.Setenv("NAMESRV_ADDR", urlWith(secret))
	require.NoError(t, send(t, newClient(t, "", trust)))
}

func TestNoErrorQuotesAURL(t *testing.T) {
	for url, cause := range map[string]string{
		"rocketmq://key:hush":                         "not host:port",
		"rocketmq://key:hush@":                        "not host:port",
		"rocketmq://key:hush@ns":                      "not host:port",
		"rocketmq://hush@ns:9876":                     "both a key and a secret",
		"rocketmq://key:hush%zz@ns:9876":              "%25",
		"rocketmq://key:1/hush+":                      "namespace",
		"rocketmq://ns:9876?secret=hush":              "parameter",
		"rocketmq://k:hush@a:1;rocketmq://k:hush@b:2": "a second one",
		"rocketmqs://key:hush@ns:9876":                "rocketmq+tls://",
		"https://key:hush":                            "rocketmq+tls://",
		"key:hush,more@ns:9876":                       "rocketmq://",
		"ns1:9876;rocketmq://key:hush @ ns2:9876":     "rocketmq://",
	} {
		t.Setenv("NAMESRV_ADDR", url)
		_, given := rocketmq.NewClient(url)
		_, fromEnv := rocketmq.NewClient("")
		_, resolved := rocketmq.EnvResolver()(t.Context())
		require.ErrorContains(t, given, cause, url)
		require.ErrorContains(t, fromEnv, "NAMESRV_ADDR", url)
		require.Error(t, resolved, url)
		require.NotContains(t, fmt.Sprint(given, fromEnv, resolved), "hush")
	}
}

func TestAHostedEndpointNamesItsNamespace(t *testing.T) {
	t.Parallel()
	asked := make(chan *remoting.Command, 100)
	ns := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		asked <- request.Clone()
		return protocol.Refusal(protocol.TopicNotExist, "none")
	})
	local := rocketmq.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != "MQ_INST_1_a.example.test:80" {
			return nil, fmt.Errorf("dialled %s", address)
		}
		return new(net.Dialer).DialContext(ctx, network, ns.Addr)
	})
	client := newClient(t, " http://MQ_INST_1_a.example.test:80/\u00a0", local, rocketmq.WithNamespaceV2("v2"))
	require.ErrorIs(t, send(t, client), rocketmq.ErrTopicNotFound)
	fields := (<-asked).Fields
	require.Equal(t, []string{"MQ_INST_1_a%orders", "v2", "true"}, []string{fields.Get("topic"), fields.Get("ns"), fields.Get("nsd")})
}

func TestABrokersAddressSaysWhatToUse(t *testing.T) {
	t.Parallel()
	client := newClient(t, rmqtest.Start(t).Broker(0).Addr())
	require.ErrorContains(t, client.Ping(t.Context()), "is a broker; give the address of its NameServer")
	require.ErrorContains(t, send(t, client), "is a broker; give the address of its NameServer")
}
