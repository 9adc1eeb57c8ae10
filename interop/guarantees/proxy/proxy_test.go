package proxy_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/proxy"
)

func receive(conn net.Conn, patience time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

func TestModes(t *testing.T) {
	const long, short = time.Minute, 50 * time.Millisecond
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	target := listener.Addr().String()
	set, err := proxy.StartSet([]string{target})
	require.NoError(t, err)
	defer set.Close()
	dialer := &proxy.Dialer{Addrs: set.Addrs()}
	connect := func() (client, server net.Conn) {
		client, err := dialer.Dial(t.Context(), "tcp", target)
		require.NoError(t, err)
		server, err = listener.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { server.Close() })
		return client, server
	}
	send := func(conn net.Conn) {
		_, err := conn.Write([]byte{1})
		require.NoError(t, err)
	}
	client, server := connect()

	set.Set(proxy.BlackHole)
	send(client)
	send(server)
	assert.ErrorIs(t, receive(server, short), os.ErrDeadlineExceeded)
	set.Set(proxy.HoldReplies)
	assert.NoError(t, receive(server, long))
	assert.ErrorIs(t, receive(client, short), os.ErrDeadlineExceeded)
	set.Set(proxy.Pass)
	assert.NoError(t, receive(client, long))

	set.Set(proxy.Cut)
	assert.ErrorIs(t, receive(client, long), io.EOF)
	assert.ErrorIs(t, receive(server, long), io.EOF)
	set.Set(proxy.Pass)
	second, server := connect()
	send(second)
	assert.NoError(t, receive(server, long))

	client.Close()
	client.Close()
	assert.Equal(t, 1, dialer.Open())
	second.Close()
	_, err = dialer.Dial(t.Context(), "tcp", set[target].Addr())
	assert.ErrorContains(t, err, "no proxy leads to")
}
