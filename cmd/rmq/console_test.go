//go:build unix

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
)

// visit returns the status and body of a request to the process's console. With a body it is a POST.
func (p *process) visit(path, password, body string) string {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.printed["Console"]+path, strings.NewReader(body))
	require.NoError(p.t, err)
	request.Header.Set("Content-Type", "application/json")
	if password != "" {
		request.SetBasicAuth("anyone", password)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(p.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(p.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func TestBothConsolesShowTheCluster(t *testing.T) {
	t.Parallel()
	const create = `{"topic":"orders","queues":2}`
	dev := spawn(t, devArgs()...).ready()
	assert.Regexp(t, "^200", dev.visit("/api/topic/create", "", create))
	assert.Regexp(t, "(?s)^200.*rocketmq_", dev.visit("/metrics", "", ""))
	assert.Equal(t, "200 ok\n", dev.visit("/healthz", "", ""))

	asPowerShellWritesIt, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("open sesame\r\n")
	require.NoError(t, err)
	password := writeBeside(t, t.TempDir(), "password", asPowerShellWritesIt)
	alone := spawn(t, "console", "-n", dev.printed["NameServer"], "--listen", "127.0.0.1:0", "--password-file", password, "--read-only").ready()
	assert.Regexp(t, "^401", alone.visit("/api/topics", "", ""))
	assert.Regexp(t, `^200.*"orders"`, alone.visit("/api/topics", "open sesame", ""))
	assert.Regexp(t, "(?s)^200.*topics:.*orders", alone.visit("/api/layout", "open sesame", ""))
	assert.Regexp(t, "^403.*read-only", alone.visit("/api/topic/create", "open sesame", create))
	assert.Zero(t, alone.end(syscall.SIGTERM))
	assert.Zero(t, dev.end(syscall.SIGTERM))
}

func TestConsoleAddresses(t *testing.T) {
	t.Parallel()
	spawn(t, "console", "--listen", ":0").requireRefusal("needs a password", consolePasswordVariable)
	spawn(t, devArgs("--console-listen", "0.0.0.0:0")...).requireRefusal("needs a password", "--console-password-file")
	assert.NotContains(t, spawn(t, devArgs("--console-listen", "off")...).ready().printed, "Console")

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	spawn(t, devArgs("--console-listen", taken.Addr().String())...).requireRefusal("console", taken.Addr().String())

	if usual, err := net.Listen("tcp", defaultConsoleAddr); err == nil {
		defer usual.Close()
		p := spawn(t, "dev", "--namesrv-listen", "127.0.0.1:0", "--broker-listen", "127.0.0.1:0", "--grpc-listen", "off").ready()
		assert.Contains(t, p.stderr(), "going on without it")
	}
}

func TestDevConsoleOnAGuardedBroker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	certs, err := testcert.New(dir)
	require.NoError(t, err)
	writeBeside(t, dir, "plain_acl.yml", "accounts: [{accessKey: root, secretKey: root-secret, admin: true}]")
	args := devArgs("--config", writeBeside(t, dir, "broker.conf", fmt.Sprintf(`aclEnable=true
tls.server.mode=enforcing
tls.server.need.client.auth=require
tls.server.certPath=%s
tls.server.keyPath=%s
tls.server.trustCertPath=%s`, certs.CertFile, certs.KeyFile, certs.CAFile)))

	p := spawn(t, args...).ready()
	assert.Regexp(t, "^503.*has no password", p.visit("/api/topics", "", ""))
	assert.Contains(t, p.stderr(), "has no password")

	args = append(args, "--console-password-file", writeBeside(t, dir, "password", "open sesame"))
	assert.Regexp(t, "^503.*needs an admin account", spawn(t, args...).ready().visit("/api/topics", "open sesame", ""))

	args = append(args, "--console-credentials", writeBeside(t, dir, "keys.yml", "accessKey: root\nsecretKey: root-secret"))
	assert.Regexp(t, "^200", spawn(t, args...).ready().visit("/api/topic/create", "open sesame", `{"topic":"orders","queues":2}`))
}
