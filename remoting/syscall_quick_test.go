//go:build linux && (amd64 || arm64) && !race && !msan && !asan

package remoting

import (
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A raw call holds its thread without the scheduler knowing, so it must neither wait nor copy for long.

func TestRawCallsDoNotWaitOnABlockingSocket(t *testing.T) {
	t.Parallel()
	near, _ := socketPair(t)
	fd := int(near.Fd())
	require.NoError(t, syscall.SetNonblock(fd, false))
	// If a call does wait, this ends it.
	limit := syscall.NsecToTimeval((5 * time.Second).Nanoseconds())
	require.NoError(t, syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &limit))
	began := time.Now()
	_, err := readSocket(near.Fd(), make([]byte, 1))
	require.ErrorIs(t, err, syscall.EAGAIN)
	require.Less(t, time.Since(began), 4*time.Second)
}

func TestARawWriteCopiesABoundedAmount(t *testing.T) {
	t.Parallel()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer ln.Close()
	socket, err := net.Dial("tcp", ln.Addr().String())
	require.NoError(t, err)
	defer socket.Close()
	n, err := newDirectWriter(socket).write(make([]byte, 8*maxQuickBytes))
	require.NoError(t, err)
	require.Positive(t, n)
	require.LessOrEqual(t, n, maxQuickBytes)
}
