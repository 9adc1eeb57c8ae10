package workload_test

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

func TestAClientLeftOpenIsALeak(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	addr := silent.Addr().String()
	client, dialer, err := workload.Env{NameServers: addr, Proxies: map[string]string{addr: addr}}.Connect(io.Discard)
	require.NoError(t, err)
	pinged := make(chan struct{})
	go func() {
		defer close(pinged)
		for err := error(nil); !errors.Is(err, rocketmq.ErrClosed); {
			err = client.Ping(t.Context()) // keeps a connection open
		}
	}()

	var stacks strings.Builder
	require.Eventually(t, func() bool { return dialer.Open() > 0 }, time.Minute, time.Millisecond)
	leak := workload.FindLeak(dialer, &stacks)
	assert.Positive(t, leak.Goroutines)
	assert.Positive(t, leak.Sockets)
	assert.Contains(t, stacks.String(), "rocketmq-go/remoting")

	require.NoError(t, client.Close(t.Context()))
	<-pinged
	assert.Zero(t, workload.FindLeak(dialer, io.Discard))
}
