package rocketmq_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func newClient(t *testing.T, nameServers string, options ...rocketmq.Option) *rocketmq.Client {
	client, err := rocketmq.NewClient(nameServers, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close(context.Background())) })
	return client
}

func send(t *testing.T, client *rocketmq.Client) error {
	p, err := producer.New(client, producer.WithRetries(0))
	require.NoError(t, err)
	_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("m")})
	return err
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Setenv("NAMESRV_ADDR", "")
	_, err := rocketmq.NewClient("")
	require.ErrorContains(t, err, "NAMESRV_ADDR")
	_, err = rocketmq.NewClient("localhost")
	require.ErrorContains(t, err, `"localhost" is not host:port`)
	for text, option := range map[string]rocketmq.Option{
		"WithCredentials": rocketmq.WithCredentials("key", ""), "namespace": rocketmq.WithNamespace("a%b"),
		"WithSocketBuffers": rocketmq.WithSocketBuffers(-1, 0), "not both": rocketmq.WithResolver(rocketmq.EnvResolver()),
		"WithClientID": rocketmq.WithClientID(""), "WithRequestTimeout": rocketmq.WithRequestTimeout(0),
		"WithRouteInterval": rocketmq.WithRouteInterval(0), "WithHeartbeatInterval": rocketmq.WithHeartbeatInterval(time.Hour),
		"WithSilenceTimeout": rocketmq.WithSilenceTimeout(0), "WithCredentialsProvider": rocketmq.WithCredentialsProvider(nil),
		"an option is nil": nil,
	} {
		_, err := rocketmq.NewClient("localhost:9876", option)
		require.ErrorContains(t, err, text)
	}
}

func TestWaysToNameANameServer(t *testing.T) {
	ns := scripted.Start(t, scripted.Accept)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/":
			fmt.Fprintf(w, "%s;\r\n", ns.Addr)
		case "/huge":
			fmt.Fprint(w, strings.Repeat(" ", 1<<17))
		default:
			http.Redirect(w, r, "/", http.StatusFound)
		}
	}))
	defer web.Close()
	t.Setenv("NAMESRV_ADDR", ns.Addr)

	require.NoError(t, newClient(t, "").Ping(t.Context()))
	require.NoError(t, newClient(t, strings.Replace(ns.Addr, "127.0.0.1", "localhost", 1), rocketmq.WithSocketBuffers(1<<16, 1<<16)).Ping(t.Context()))
	viaWeb := func(path string) error {
		return newClient(t, "", rocketmq.WithResolver(rocketmq.HTTPResolver(web.URL+path, nil))).Ping(t.Context())
	}
	require.NoError(t, viaWeb("/"))
	require.ErrorContains(t, viaWeb("/huge"), "over 65536 bytes")
	require.ErrorContains(t, viaWeb("/moved"), "302")

	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6 loopback")
	}
	require.NoError(t, newClient(t, scripted.Serve(t, listener, scripted.Accept).Addr).Ping(t.Context()))
}

func TestANameThatMovesIsResolvedAgain(t *testing.T) {
	t.Parallel()
	old, moved := scripted.Start(t, scripted.Accept), scripted.Start(t, scripted.Accept)
	current := atomic.NewString(old.Addr)
	client := newClient(t, "ns.test:9876", rocketmq.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		assert.Equal(t, "ns.test:9876", addr)
		return new(net.Dialer).DialContext(ctx, network, current.Load())
	}))
	require.NoError(t, client.Ping(t.Context()))
	current.Store(moved.Addr)
	old.HangUp()
	require.Eventually(t, func() bool { return client.Ping(t.Context()) == nil && moved.Connections() == 1 }, time.Minute, time.Millisecond)
}

func TestLosingANameServerDisturbsNothing(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithNameServers(2), rmqtest.WithTopic("orders", 1))
	client := cluster.Client()
	for i := range 2 {
		cluster.NameServerAt(i).Crash()
		require.NoError(t, client.Ping(t.Context()))
		require.NoError(t, send(t, cluster.Client()))
		cluster.NameServerAt(i).Restart()
	}
}

func TestTLSVerifiesTheServer(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTLS())
	require.NoError(t, send(t, cluster.Client()))
	require.ErrorContains(t, cluster.Client(rocketmq.WithTLS(nil)).Ping(t.Context()), "failed to verify certificate")
	wrongName := cluster.TLSConfig().Clone()
	wrongName.ServerName = "other.test"
	require.ErrorContains(t, cluster.Client(rocketmq.WithTLS(wrongName)).Ping(t.Context()), "other.test")
}

func TestCredentialsRotate(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1), rmqtest.WithACL(rmqtest.Account{AccessKey: "application", SecretKey: "new-secret", Publish: []string{"orders"}}))
	secret, vaultDown := atomic.NewString("old-secret"), errors.New("the vault is down")
	client := cluster.Client(rocketmq.WithCredentialsProvider(func(context.Context) (rocketmq.Credentials, error) {
		if secret.Load() == "" {
			return rocketmq.Credentials{}, vaultDown
		}
		return rocketmq.Credentials{AccessKey: "application", SecretKey: secret.Load(), SecurityToken: "token"}, nil
	}))
	require.ErrorIs(t, send(t, client), rocketmq.ErrPermissionDenied)
	secret.Store("new-secret")
	require.NoError(t, send(t, client))
	secret.Store("")
	err := send(t, client)
	require.ErrorIs(t, err, vaultDown)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
}

func TestABadAdvertisedAddressIsExplainedInTheSuppliedLogOnly(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Chdir(home)
	ns := scripted.NameServer(t, scripted.Route(1, "container.test:10911"))
	var output bytes.Buffer
	events := make(chan rocketmq.Event, 10)
	client := newClient(t, ns.Addr, rocketmq.WithSlog(slog.New(slog.NewTextHandler(&output, nil))),
		rocketmq.WithEventHandler(func(e rocketmq.Event) { events <- e }),
		rocketmq.WithEventHandler(func(rocketmq.Event) { panic("a careless hook") }),
		rocketmq.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != ns.Addr {
				return nil, errors.New("no route to host")
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}))
	err := send(t, client)
	require.ErrorContains(t, err, "container.test:10911")
	require.ErrorContains(t, err, "brokerIP1")
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.Equal(t, rocketmq.EventBrokerUnreachable, (<-events).Kind)
	require.NoError(t, client.Close(t.Context()))

	require.Regexp(t, `level=WARN .* address=container.test:10911 client=\S+ .*event=broker-unreachable`, output.String())
	require.Contains(t, output.String(), "a careless hook")
	files, err := os.ReadDir(home)
	require.NoError(t, err)
	require.Empty(t, files)
}

func TestHooksNest(t *testing.T) {
	t.Parallel()
	var calls []string
	hooks := func(name string) rocketmq.Option {
		return rocketmq.WithHooks(rocketmq.Hooks{
			BeforeSend: func(ctx context.Context, _ *rocketmq.SendInfo) context.Context {
				calls = append(calls, "before "+name)
				return ctx
			},
			AfterSend: func(context.Context, *rocketmq.SendInfo, rocketmq.SendOutcome) { calls = append(calls, "after "+name) },
		})
	}
	require.NoError(t, send(t, rmqtest.Start(t).Client(hooks("outer"), rocketmq.WithHooks(rocketmq.Hooks{}), hooks("inner"))))
	require.Equal(t, []string{"before outer", "before inner", "after inner", "after outer"}, calls)
}
