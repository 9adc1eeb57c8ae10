package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// panickingLog panics at the first line with a text, and so inside the server that logs it.
type panickingLog struct {
	text string
	once sync.Once
}

func (p *panickingLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), p.text) {
		p.once.Do(func() { panic("planted") })
	}
	return len(line), nil
}

func TestABrokerThatPanicsInItsStoreEndsTheCommandWithTheCause(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := filepath.Join(dir, "broker.conf")
	require.NoError(t, os.WriteFile(config, []byte("minFreeDiskBytes=9000000000000000000"), 0o600))
	printed, stdout := io.Pipe()
	command := newDevCommand()
	command.SetArgs([]string{
		"--data", dir, "--config", config, "--namesrv-listen", "127.0.0.1:0", "--broker-listen", "127.0.0.1:0", "--console-listen", "127.0.0.1:0", "--grpc-listen", "off",
	})
	command.SetOut(stdout)
	command.SetErr(&panickingLog{text: "refusing messages"})
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(command.ExecuteContext(t.Context()), stdout.Close()) }()
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if addr, found := strings.CutPrefix(lines.Text(), "Broker "); found {
			conn, err := remoting.Dial(t.Context(), strings.TrimSpace(addr), remoting.Config{})
			require.NoError(t, err)
			t.Cleanup(func() { conn.Close() })
			require.NoError(t, conn.Oneway(t.Context(), protocol.NewRequest(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{Topic: "orders", Perm: 6}, nil)))
		}
	}
	require.ErrorContains(t, <-ended, "the broker has stopped itself: panic: planted")
}
