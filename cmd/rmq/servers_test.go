//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// application uses the topic "orders" as a user's program would.
type application struct {
	t        *testing.T
	client   *rocketmq.Client
	producer *producer.DefaultProducer
}

func newApplication(t *testing.T, nameServers string, options ...rocketmq.Option) *application {
	options = append(options, rocketmq.WithLogger(listener.Silent()), rocketmq.WithRequestTimeout(processPatience))
	client, err := rocketmq.NewClient(nameServers, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close(context.Background()) }) // its servers may be dead
	p, err := producer.New(client)
	require.NoError(t, err)
	return &application{t, client, p}
}

func (a *application) send(ctx context.Context, body string) error {
	_, err := a.producer.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte(body)})
	return err
}

// stored counts each body in the topic.
func (a *application) stored() map[string]int {
	reader, err := consumer.NewPull(a.client, "audit")
	require.NoError(a.t, err)
	queues, err := reader.Queues(a.t.Context(), "orders")
	require.NoError(a.t, err)
	bodies := make(map[string]int)
	for _, queue := range queues {
		for offset, end := int64(0), int64(1); offset < end; {
			got, err := reader.Pull(a.t.Context(), queue, rocketmq.All(), offset, 512)
			require.NoError(a.t, err)
			for _, m := range got.Messages {
				bodies[string(m.Body)]++
			}
			offset, end = got.NextOffset, got.MaxOffset
		}
	}
	return bodies
}

func writeBeside(t testing.TB, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestDevStopsCleanlyAndKeepsItsData(t *testing.T) {
	t.Parallel()
	first := spawn(t, devArgs()...).ready()
	data := first.printed["Data"]
	require.Equal(t, filepath.Join(first.home, ".rmq", "dev"), data)
	require.NoError(t, newApplication(t, first.printed["NameServer"]).send(t.Context(), "kept"))
	require.Zero(t, first.end(syscall.SIGINT))
	require.Empty(t, first.stderr())

	second := spawn(t, devArgs("--data", data)...).ready()
	require.Equal(t, map[string]int{"kept": 1}, newApplication(t, second.printed["NameServer"]).stored())
	require.Zero(t, second.end(syscall.SIGTERM))
}

func TestDevWithoutAUsableHomeSaysThatItsDataIsTemporary(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	writeBeside(t, home, ".rmq", "in the way")
	p := spawnAt(t, home, devArgs()...).ready()
	require.NoError(t, newApplication(t, p.printed["NameServer"]).send(t.Context(), "passing"))
	require.Zero(t, p.end(syscall.SIGTERM))
	require.Contains(t, p.stderr(), "the data is temporary")
	require.NoDirExists(t, p.printed["Data"])
}

func TestAcknowledgedMessagesSurviveKill(t *testing.T) {
	t.Parallel()
	const senders, perRound, rounds = 32, 1500, 3
	for _, flush := range []string{"async", "sync"} {
		t.Run(flush, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			// Small files make the kill fall near the start of a new one too.
			config := writeBeside(t, dir, "broker.conf", "mappedFileSizeCommitLog=262144\nmappedFileSizeConsumeQueue=6000\n")
			args := devArgs("--data", filepath.Join(dir, "data"), "--flush", flush, "--config", config)
			var acknowledged sync.Map
			var sequence, total atomic.Int64
			for round := range int64(rounds) {
				p := spawn(t, args...).ready()
				app := newApplication(t, p.printed["NameServer"])
				ctx, stop := context.WithCancel(t.Context())
				var load sync.WaitGroup
				for range senders {
					load.Go(func() {
						for ctx.Err() == nil {
							if body := fmt.Sprintf("%0200d", sequence.Inc()); app.send(ctx, body) == nil {
								acknowledged.Store(body, true)
								total.Inc()
							}
						}
					})
				}
				require.Eventually(t, func() bool { return total.Load() > (round+1)*perRound }, processPatience, time.Millisecond)
				require.Equal(t, -1, p.end(syscall.SIGKILL))
				stop()
				load.Wait()
			}
			stored := newApplication(t, spawn(t, args...).ready().printed["NameServer"]).stored()
			for body := range acknowledged.Range {
				require.NotZero(t, stored[body.(string)], "lost one of %d acknowledged messages", total.Load())
			}
		})
	}
}

func TestFailedStartsSayWhy(t *testing.T) {
	t.Parallel()
	running, dir := spawn(t, devArgs()...).ready(), t.TempDir()
	file := writeBeside(t, dir, "file", "")
	for name, c := range map[string]struct{ args, want []string }{
		"taken NameServer port": {devArgs("--namesrv-listen", running.printed["NameServer"]), []string{"NameServer: cannot listen on " + running.printed["NameServer"], "already in use"}},
		"taken broker port":     {devArgs("--broker-listen", running.printed["Broker"]), []string{"broker: cannot listen on " + running.printed["Broker"]}},
		"locked directory":      {devArgs("--data", running.printed["Data"]), []string{running.printed["Data"], "in use"}},
		"directory is a file":   {devArgs("--data", file), []string{file, "not a directory"}},
		"bad value":             {devArgs("--config", writeBeside(t, dir, "bad.conf", "\nlistenPort=x")), []string{"bad.conf:2: listenPort"}},
		"no accounts":           {devArgs("--config", writeBeside(t, dir, "acl.conf", "aclEnable=true")), []string{filepath.Join(dir, "plain_acl.yml")}},
		"a lone slave":          {devArgs("--config", writeBeside(t, dir, "slave.conf", "brokerRole=SLAVE")), []string{"brokerRole=SLAVE"}},
		"bad flush":             {devArgs("--flush", "fast"), []string{"use async or sync"}},
		"no port":               {devArgs("--broker-listen", "localhost"), []string{"write host:port"}},
	} {
		t.Run(name, func(t *testing.T) { spawn(t, c.args...).requireRefusal(c.want...) })
	}
	t.Run("unwritable directory", func(t *testing.T) {
		readOnly := filepath.Join(dir, "read-only")
		require.NoError(t, os.Mkdir(readOnly, 0o500))
		if os.WriteFile(filepath.Join(readOnly, "probe"), nil, 0o600) == nil {
			t.Skip("this user can write anywhere")
		}
		spawn(t, devArgs("--data", readOnly)...).requireRefusal(readOnly, "permission denied")
	})
	require.NoError(t, newApplication(t, running.printed["NameServer"]).send(t.Context(), "undisturbed"))
}

func TestLosingANameServerDisturbsNoClient(t *testing.T) {
	t.Parallel()
	var nameServers []*process
	for range 2 {
		nameServers = append(nameServers, spawn(t, "namesrv", "--listen", "127.0.0.1:0").ready())
	}
	list := nameServers[0].printed["NameServer"] + ";" + nameServers[1].printed["NameServer"]
	for _, name := range []string{"east", "west"} {
		config := writeBeside(t, t.TempDir(), "broker.conf", "listenPort=0\nbrokerName="+name+"\nnamesrvAddr="+list)
		spawn(t, "broker", "--config", config).ready()
	}
	apps := []*application{newApplication(t, list, rocketmq.WithRouteInterval(100*time.Millisecond))}
	for i := range 32 {
		require.NoError(t, apps[0].send(t.Context(), strconv.Itoa(i)))
	}
	// A client stays with the NameServer that it has, so several make sure that some lose theirs.
	for range 8 {
		apps = append(apps, newApplication(t, list))
		require.NoError(t, apps[len(apps)-1].client.Ping(t.Context()))
	}
	nameServers[0].end(syscall.SIGKILL)
	for i, app := range apps {
		require.NoError(t, app.send(t.Context(), strconv.Itoa(32+i)))
	}
	require.Eventually(t, func() bool { return len(newApplication(t, list).stored()) == 32+len(apps) }, processPatience, 10*time.Millisecond)
}

func TestAdvertisedAddressLeadsThroughAForwarder(t *testing.T) {
	t.Parallel()
	forwarder, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer forwarder.Close()
	config := fmt.Sprintf("brokerIP1=127.0.0.1\nadvertisedPort=%d\n", forwarder.Addr().(*net.TCPAddr).Port)
	p := spawn(t, devArgs("--config", writeBeside(t, t.TempDir(), "broker.conf", config))...).ready()
	require.Equal(t, forwarder.Addr().String(), p.printed["Advertised"])

	var forwarded atomic.Int64
	go func() {
		for {
			outer, err := forwarder.Accept()
			if err != nil {
				return
			}
			inner, err := net.Dial("tcp", p.printed["Broker"])
			if err != nil {
				outer.Close()
				continue
			}
			forwarded.Inc()
			pipe := func(to, from net.Conn) { _, _ = io.Copy(to, from); to.Close() }
			go pipe(inner, outer)
			go pipe(outer, inner)
		}
	}()
	app := newApplication(t, p.printed["NameServer"])
	require.NoError(t, app.send(t.Context(), "forwarded"))
	require.Equal(t, map[string]int{"forwarded": 1}, app.stored())
	require.Positive(t, forwarded.Load())
}

func TestAccessControlOverMutualTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	certs, err := testcert.New(dir)
	require.NoError(t, err)
	writeBeside(t, dir, "plain_acl.yml", `accounts:
- {accessKey: root, secretKey: root-secret, admin: true}
- {accessKey: writer, secretKey: writer-secret, topicPerms: [orders=PUB]}
- {accessKey: reader, secretKey: reader-secret, topicPerms: [orders=SUB], groupPerms: [audit=SUB]}`)
	config := writeBeside(t, dir, "broker.conf", fmt.Sprintf(`aclEnable=true
flushDisktype=SYNC_FLUSH
tls.server.mode=enforcing
tls.server.need.client.auth=require
tls.server.certPath=%s
tls.server.keyPath=%s
tls.server.trustCertPath=%s`, certs.CertFile, certs.KeyFile, certs.CAFile))
	p := spawn(t, devArgs("--config", config, "--log-level", "debug")...).ready()
	as := func(accessKey, secretKey string) *application {
		return newApplication(t, p.printed["NameServer"], rocketmq.WithTLS(certs.MutualClient()), rocketmq.WithCredentials(accessKey, secretKey))
	}

	require.NoError(t, as("writer", "writer-secret").send(t.Context(), "allowed"))
	require.ErrorIs(t, as("reader", "reader-secret").send(t.Context(), "no right"), rocketmq.ErrPermissionDenied)
	require.ErrorIs(t, as("writer", "guess").send(t.Context(), "wrong secret"), rocketmq.ErrPermissionDenied)
	require.Error(t, newApplication(t, p.printed["NameServer"]).client.Ping(t.Context()))
	require.Error(t, newApplication(t, p.printed["NameServer"], rocketmq.WithTLS(certs.Client())).client.Ping(t.Context()))
	require.Equal(t, map[string]int{"allowed": 1}, as("reader", "reader-secret").stored())

	conn, err := remoting.Dial(t.Context(), p.printed["Broker"], remoting.Config{TLS: certs.MutualClient()})
	require.NoError(t, err)
	defer conn.Close()
	call := func(account string, code int32, body string) *remoting.Command {
		request := protocol.NewRequest(code, nil, []byte(body))
		protocol.Sign(request, account, account+"-secret", "")
		response, err := conn.Call(t.Context(), request, processPatience)
		require.NoError(t, err)
		return response
	}
	require.Equal(t, protocol.NoPermission, call("writer", protocol.ReqBrokerConfig, "").Code)
	for _, change := range []string{"aclEnable=false", "storePathRootDir=" + dir, "tls.server.mode=disabled"} {
		require.Equal(t, protocol.NoPermission, call("root", protocol.ReqUpdateBrokerConfig, change).Code, change)
	}
	shown := string(call("root", protocol.ReqBrokerConfig, "").Body)
	require.Contains(t, shown, "aclEnable=true")
	require.Zero(t, p.end(syscall.SIGTERM))
	require.Contains(t, p.stderr(), "broker.conf:2: flushDisktype: unknown, and ignored: did you mean flushDiskType?")
	require.NotContains(t, shown+p.stderr(), "-secret")
	require.NotContains(t, shown, certs.KeyFile)
}
