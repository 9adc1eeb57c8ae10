package remoting

import (
	"bufio"
	"crypto/rand"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// overTCP returns a connection on a real socket, which a lone caller writes to itself.
func overTCP(t *testing.T) (*Conn, *peer) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	conn, err := Dial(t.Context(), listener.Addr().String(), Config{})
	require.NoError(t, err)
	far, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() {
		conn.Close()
		far.Close()
	})
	return conn, &peer{far, bufio.NewReader(far)}
}

func TestALoneCallersFramesArriveWholeIfTheSocketTakesOnlyAPart(t *testing.T) {
	t.Parallel()
	conn, far := overTCP(t)
	go echo(far)
	for _, size := range []int{10, 12 << 20, 10, 30 << 10} {
		body := make([]byte, size)
		_, _ = rand.Read(body)
		response, err := conn.Call(t.Context(), &Command{Body: body}, time.Minute)
		require.NoError(t, err)
		assert.True(t, string(body) == string(response.Body), "a body of %d bytes came back changed", size)
	}
	assert.NoError(t, conn.Flush(t.Context()))
}

func TestALoneCallerTimesOutOnAFullSocket(t *testing.T) {
	t.Parallel()
	conn, _ := overTCP(t)
	_, err := conn.Call(t.Context(), &Command{Body: make([]byte, 12<<20)}, time.Millisecond)
	assert.ErrorIs(t, err, ErrTimeout)
}

func TestALoneCallersWrittenRequestIsNotReportedUnsent(t *testing.T) {
	t.Parallel()
	conn, far := overTCP(t)
	go func() {
		far.read()
		far.Close()
	}()
	_, err := conn.Call(t.Context(), &Command{}, time.Minute)
	require.ErrorIs(t, err, ErrClosed)
	assert.NotErrorIs(t, err, ErrNotSent)
}

// A burst that is written by its callers, in parts, must still tell the requests that left from those that did not.
func TestEveryRequestOfABurstThatThePeerGotHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	conn, far := overTCP(t)
	require.NoError(t, conn.socket.(*net.TCPConn).SetWriteBuffer(4<<10))
	const requests = 2000
	outcomes := make([]chan error, requests)
	for i := range outcomes {
		outcomes[i] = make(chan error, 1)
		require.NoError(t, conn.Go(t.Context(), &Command{Code: int32(i), Body: make([]byte, 1000)}, 0, func(_ *Command, err error) { outcomes[i] <- err }))
	}
	const arrived = 50
	for i := range arrived {
		require.EqualValues(t, i, far.read().Code)
	}
	conn.Close()
	got := arrived
	for cmd := new(Command); readCommand(far.in, cmd) == nil; got++ {
		require.EqualValues(t, got, cmd.Code)
	}
	for i, outcome := range outcomes {
		if err := <-outcome; i < got {
			require.NotErrorIs(t, err, ErrNotSent, "request %d", i)
		}
	}
}
