//go:build unix

package remoting

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Builds with and without the race detector use different system calls. These tests hold both to one contract.

// socketPair returns two connected sockets that do not block.
func socketPair(t *testing.T) (near, far *os.File) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	near, far = os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	t.Cleanup(func() { near.Close(); far.Close() })
	require.NoError(t, errors.Join(syscall.SetNonblock(fds[0], true), syscall.SetNonblock(fds[1], true)))
	return near, far
}

func TestSocketCallsCarryEveryByteAcrossShortWrites(t *testing.T) {
	t.Parallel()
	near, far := socketPair(t)
	sent := make([]byte, 3<<20)
	for i := range sent {
		sent[i] = byte(rand.Uint32())
	}
	received := make([]byte, len(sent)+1)
	for written, read := 0, 0; read < len(sent); {
		for written < len(sent) {
			n, err := writeSocket(near.Fd(), sent[written:])
			if err != nil {
				require.ErrorIs(t, err, syscall.EAGAIN)
				break
			}
			written += n
		}
		n, err := readSocket(far.Fd(), received[read:])
		require.NoError(t, err)
		read += n
	}
	require.True(t, bytes.Equal(sent, received[:len(sent)]))
	_, err := readSocket(far.Fd(), received)
	require.ErrorIs(t, err, syscall.EAGAIN)
}

func TestSocketCallsReportAClosedPeer(t *testing.T) {
	t.Parallel()
	near, far := socketPair(t)
	n, err := writeSocket(near.Fd(), nil)
	require.NoError(t, err)
	require.Zero(t, n)

	require.NoError(t, far.Close())
	n, err = readSocket(near.Fd(), make([]byte, 1))
	require.NoError(t, err)
	require.Zero(t, n, "the end of the stream")
	_, err = writeSocket(near.Fd(), []byte("x"))
	require.ErrorIs(t, err, syscall.EPIPE)
}
