package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

func TestForeignClientsOnRmqDev(t *testing.T) {
	eachClient(t, func(t *testing.T, _ apache.Version) *testbed.Bed { return rmqDev(t, "") }, func(t *testing.T, f foreign) {
		newTopic(t, f)
		roundTrip(t, f)
	})
}

func TestForeignClientsOnRmqDevWithACLAndTLS(t *testing.T) {
	eachClient(t, func(t *testing.T, _ apache.Version) *testbed.Bed {
		return asAdministrator(t, rmqDev(t, tlsSettings(t)+"aclEnable=true\nmessageDelayLevel=1s 1s 1s\n"), certs(t).Client())
	}, accessControl)
}

func TestForeignClientsOnRmqDevWithMutualTLS(t *testing.T) {
	eachClient(t, func(t *testing.T, _ apache.Version) *testbed.Bed {
		mutual := "tls.server.need.client.auth=require\ntls.server.trustCertPath=" + filepath.ToSlash(certs(t).CAFile)
		return withTLS(rmqDev(t, tlsSettings(t)+mutual), certs(t).MutualClient())
	}, func(t *testing.T, f foreign) {
		f.only(f.isJava(), "client certificates")
		roundTrip(t, f)
	})
}

func TestApacheBrokersRegisterWithOurNameServer(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v apache.Version) {
		addr := freeAddr(t)
		rmq(t, "", "namesrv", "--listen", addr)
		cluster := startApache(t, apache.Config{Version: v, Join: addr})
		checkRegistration(t, foreignOn(t, bedOf(cluster), v), cluster.Masters[0].Addr, cluster.Masters[0].Kill)
	})
}

func TestOurBrokerRegistersWithApacheNameServers(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v apache.Version) {
		cluster, addr := startApache(t, apache.Config{Version: v, NoBrokers: true}), freeAddr(t)
		broker := rmq(t, "", "broker", "--listen", addr, "--namesrv", cluster.NameServer())
		checkRegistration(t, foreignOn(t, testbed.At(cluster.NameServer(), testbed.Bundled), v), addr, broker.Kill)
	})
}

// checkRegistration follows a broker from its first registration, through new topics, to its death.
func checkRegistration(t *testing.T, f foreign, brokerAddr string, kill func()) {
	require.Equal(t, []string{brokerAddr}, f.bed.Masters(t))
	newTopic(t, f)

	o, topic := oursOn(t, f.bed), f.bed.Topic(t, 3)
	o.send(o.producer(), rocketmq.Message{Topic: topic, Body: []byte("routed")})
	c := f.consumer(peer.ConsumerConfig{Topic: topic})
	assert.Equal(t, []string{"routed"}, bodiesOf(f.await(c, 1)))
	assert.Len(t, c.Queues(), 3)
	require.NoError(t, c.Close(f.bed.Context(t)))

	kill()
	f.bed.Eventually(t, "the broker to leave the routes", func() bool { return !f.bed.HasRoute(t, topic) })
}

func tlsSettings(t *testing.T) string {
	return fmt.Sprintf("tls.server.mode=enforcing\ntls.server.certPath=%s\ntls.server.keyPath=%s\n",
		filepath.ToSlash(certs(t).CertFile), filepath.ToSlash(certs(t).KeyFile))
}

func rmqDev(t *testing.T, config string) *testbed.Bed {
	addr := freeAddr(t)
	rmq(t, config, "dev", "--namesrv-listen", addr, "--broker-listen", freeAddr(t), "--console-listen", "off", "--grpc-listen", "off")
	return testbed.At(addr, testbed.Bundled)
}

// rmq runs one of the program's servers until the test ends. config, if any, is the text of its broker.conf.
func rmq(t *testing.T, config string, args ...string) *process.Process {
	t.Helper()
	dir := t.TempDir()
	args = append(args, "--data", filepath.Join(dir, "data"))
	if config != "" {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "broker.conf"), []byte(config), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "plain_acl.yml"), []byte(accounts), 0o600))
		args = append(args, "--config", filepath.Join(dir, "broker.conf"))
	}
	p, err := process.Start(exec.Command(rmqProgram(t), args...), filepath.Join(dir, "output.log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("rmq %s printed:\n%s", args[0], p.LogTail())
		}
	})
	require.NoError(t, p.AwaitOutput(t.Context(), "Ready"))
	return p
}

func rmqProgram(t *testing.T) string {
	return once(t, "rmq", func(ctx context.Context) (string, error) {
		program := filepath.Join(shared.dir, "rmq.exe")
		return program, process.BuildRmq(ctx, program)
	})
}

func freeAddr(t *testing.T) string {
	port, err := process.ClaimPort()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return port.Addr()
}
